//! The official releases of etcd and Kubernetes, checked against their checksums.

use std::{env::consts, fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

pub(crate) const ETCD: &str = "v3.5.21";

/// Where the releases are.
pub(crate) struct Releases {
    pub(crate) kubernetes: String,
    pub(crate) etcd: String,
}

impl Releases {
    pub(crate) fn official() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
        }
    }

    /// Downloads one program into `folder`. `version` is that of Kubernetes.
    pub(crate) fn download(&self, version: &str, name: &str, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        let path = folder.join(name);
        if name == "etcd" {
            let release = format!("{}/{ETCD}", self.etcd);
            let archive = verified(
                &format!("{release}/etcd-{ETCD}-linux-{}.tar.gz", architecture()),
                &format!("{release}/SHA256SUMS"),
            )?;
            let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice()));
            let etcd = archive.entries()?.flatten().find(|entry| entry.path().is_ok_and(|path| path.ends_with("etcd")));
            etcd.context("the archive holds no etcd")?.unpack(&path)?;
        } else {
            let url = format!("{}/v{version}/bin/linux/{}/{name}", self.kubernetes, architecture());
            fs::write(&path, verified(&url, &format!("{url}.sha256"))?)?;
        }
        Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
    }
}

pub(crate) fn architecture() -> &'static str {
    if consts::ARCH == "aarch64" { "arm64" } else { "amd64" }
}

/// `sums` holds one checksum, or lines of a checksum and a file name.
fn verified(url: &str, sums: &str) -> Result<Vec<u8>> {
    eprintln!("Downloading {url}");
    let bytes = fetch(url)?;
    let sums = String::from_utf8(fetch(sums)?)?;
    let mut lines = sums.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let expected = lines.find(|words| words.get(1).is_none_or(|name| url.ends_with(name)));
    ensure!(
        expected.is_some_and(|words| words.first() == Some(&sha256(&bytes).as_str())),
        "{url} does not match its checksum"
    );
    Ok(bytes)
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(&Sha256::digest(bytes))
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(fencepost_certs::provider()).build();
    let connect_timeout = Some(std::time::Duration::from_secs(10));
    let agent = ureq::Agent::config_builder().tls_config(tls).timeout_connect(connect_timeout).build().new_agent();
    let body = agent.get(url).call().and_then(|response| response.into_body().into_with_config().read_to_vec());
    body.with_context(|| url.to_owned())
}
