//! The last resort for finding the control plane: the official releases, checked against their checksums.

use std::{env::consts, fs, os::unix::fs::PermissionsExt, path::Path};

use sha2::{Digest, Sha256};

const ETCD: &str = "v3.5.21";

pub struct Releases {
    kubernetes: String,
    etcd: String,
}

impl Releases {
    pub fn official() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
        }
    }
}

fn platform() -> (&'static str, &'static str) {
    (consts::OS, if consts::ARCH == "aarch64" { "arm64" } else { "amd64" })
}

/// Downloads one of Kubernetes' own programs.
pub fn kubernetes_program(releases: &Releases, version: &str, name: &str, folder: &Path) -> Result<(), String> {
    let (os, arch) = platform();
    if os != "linux" {
        return Err("Kubernetes releases its control plane for Linux only".to_owned());
    }
    fs::create_dir_all(folder).unwrap();
    let url = format!("{}/v{version}/bin/{os}/{arch}/{name}", releases.kubernetes);
    fs::write(folder.join(name), verified(&url, &format!("{url}.sha256"))?).unwrap();
    fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755)).map_err(|error| error.to_string())
}

pub fn control_plane(releases: &Releases, version: &str, folder: &Path) -> Result<(), String> {
    let (os, arch) = platform();
    for name in ["kube-apiserver", "kube-controller-manager"] {
        kubernetes_program(releases, version, name, folder)?;
    }
    let release = format!("{}/{ETCD}", releases.etcd);
    let archive = verified(&format!("{release}/etcd-{ETCD}-{os}-{arch}.tar.gz"), &format!("{release}/SHA256SUMS"))?;
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice()));
    let mut entries = archive.entries().unwrap().flatten();
    let mut etcd = entries
        .find(|entry| entry.path().is_ok_and(|path| path.ends_with("etcd")))
        .ok_or("the archive holds no etcd")?;
    etcd.unpack(folder.join("etcd")).map(drop).map_err(|error| error.to_string())
}

/// `sums` holds one checksum, or lines of a checksum and a file name.
fn verified(url: &str, sums: &str) -> Result<Vec<u8>, String> {
    let bytes = fetch(url)?;
    let sums = String::from_utf8_lossy(&fetch(sums)?).into_owned();
    let mut lines = sums.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let expected = lines
        .find(|words| words.get(1).is_none_or(|name| url.ends_with(name)))
        .and_then(|words| words.first().copied());
    if expected == Some(&sha256(&bytes)) { Ok(bytes) } else { Err(format!("{url} does not match its checksum")) }
}

fn sha256(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(&Sha256::digest(bytes))
}

fn fetch(url: &str) -> Result<Vec<u8>, String> {
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(fencepost_certs::provider()).build();
    let body = ureq::Agent::config_builder()
        .tls_config(tls)
        .build()
        .new_agent()
        .get(url)
        .call()
        .and_then(|response| response.into_body().into_with_config().read_to_vec());
    body.map_err(|error| format!("{url}: {error}"))
}

/// These run against a local server that is laid out as the official ones are, not against those.
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::harness::{
        block_on,
        programs::{self, Bundle},
    };

    fn serve(tampered: &'static str) -> Releases {
        let (os, arch) = platform();
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        let mut header = tar::Header::new_gnu();
        header.set_size(4);
        header.set_mode(0o755);
        archive.append_data(&mut header, format!("etcd-{ETCD}-{os}-{arch}/etcd"), &b"etcd"[..]).unwrap();
        let archive = archive.into_inner().unwrap().finish().unwrap();
        let name = format!("etcd-{ETCD}-{os}-{arch}.tar.gz");
        let sums = format!("{}  etcd-{ETCD}-other.tar.gz\n{}  {name}\n", sha256(b""), sha256(&archive));
        let mut files =
            HashMap::from([(format!("/{ETCD}/SHA256SUMS"), sums.into_bytes()), (format!("/{ETCD}/{name}"), archive)]);
        for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
            files.insert(format!("/v1.0.0/bin/{os}/{arch}/{name}"), name.into());
            files.insert(format!("/v1.0.0/bin/{os}/{arch}/{name}.sha256"), sha256(name.as_bytes()).into_bytes());
        }
        files.iter_mut().filter(|(path, _)| path.ends_with(tampered)).for_each(|(_, bytes)| bytes.push(0));
        let router = axum::Router::new()
            .fallback(async move |uri: http::Uri| files.get(uri.path()).cloned().ok_or(http::StatusCode::NOT_FOUND));
        block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            let server =
                fencepost_webhook::Server { listener, tls: None, router, shutdown_delay: std::time::Duration::ZERO };
            tokio::spawn(server.serve(tokio_util::sync::CancellationToken::new(), futures::stream::empty()));
            Releases { kubernetes: url.clone(), etcd: url }
        })
    }

    #[test]
    fn without_an_installer_the_releases_are_downloaded_once() {
        let cache = tempfile::tempdir().unwrap();
        let folder =
            programs::cached(cache.path(), Bundle::ControlPlane, "1.0.0", &["no-such-installer"], &serve("nothing"))
                .unwrap();
        for name in programs::CONTROL_PLANE {
            assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), name);
            assert_ne!(fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o100, 0);
        }
        assert_eq!(
            programs::cached(cache.path(), Bundle::ControlPlane, "1.0.0", &[], &serve("kube-apiserver")),
            Ok(folder)
        );
        let folder = programs::cached(cache.path(), Bundle::Kubectl, "1.0.0", &[], &serve("nothing")).unwrap();
        assert_eq!(fs::read_to_string(folder.join("kubectl")).unwrap(), "kubectl");
    }

    #[test]
    fn a_download_that_does_not_match_its_checksum_is_never_used() {
        let cache = tempfile::tempdir().unwrap();
        for tampered in ["kube-controller-manager", ".tar.gz"] {
            let error =
                programs::cached(cache.path(), Bundle::ControlPlane, "1.0.0", &[], &serve(tampered)).unwrap_err();
            assert!(error.ends_with(&format!("{tampered} does not match its checksum")), "{error}");
        }
    }
}
