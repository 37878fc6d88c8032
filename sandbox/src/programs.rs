//! Finds etcd and the Kubernetes programs, and installs them into the user's cache if it must.

use std::{
    env::{self, consts},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{download::Releases, with_progress};

/// The version of Kubernetes, unless another is asked for.
pub const DEFAULT_VERSION: &str = "1.34.3";
/// The variable that names a folder which has the programs already.
pub const FOLDER_VARIABLE: &str = "FENCEPOST_SANDBOX_BIN";
const OTHER_WAY: &str = "The other way is a cluster from kind: `kind create cluster`, and then `fencepost run --local`";

/// Programs that are installed together.
#[derive(Clone, Copy)]
pub enum Bundle {
    /// etcd, kube-apiserver and kube-controller-manager.
    ControlPlane,
    /// kubectl.
    Kubectl,
}

impl Bundle {
    fn programs(self) -> &'static [&'static str] {
        match self {
            Self::ControlPlane => &["etcd", "kube-apiserver", "kube-controller-manager"],
            Self::Kubectl => &["kubectl"],
        }
    }

    /// Gives the folder in the user's cache that has the programs, after installing them there if it lacks them.
    pub fn installed(self, version: &str) -> Result<PathBuf> {
        let is_version = version.split('.').count() == 3 && version.split('.').all(|part| part.parse::<u16>().is_ok());
        ensure!(is_version, "{version:?} is no version of Kubernetes: write one such as {DEFAULT_VERSION}");
        ensure!(consts::OS == "linux", "Kubernetes releases its control plane for Linux only. {OTHER_WAY}");
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = cache.context("there is no cache for etcd and Kubernetes: set HOME or XDG_CACHE_HOME")?;
        let installed =
            self.cached(&cache.join("fencepost"), version, &["micromamba", "mamba", "conda"], &Releases::official());
        installed.map_err(|why| {
            let programs = self.programs().join(", ");
            anyhow::anyhow!(
                "cannot get {programs}:\n{why:#}\nPut them in a folder, and name it in {FOLDER_VARIABLE}. {OTHER_WAY}"
            )
        })
    }

    /// If the cache lacks the programs, they come from the first of `installers` that works, or else from `releases`.
    fn cached(self, cache: &Path, version: &str, installers: &[&str], releases: &Releases) -> Result<PathBuf> {
        let (name, packages) = match self {
            Self::ControlPlane => ("kubernetes", format!("etcd kubernetes-server={version}")),
            Self::Kubectl => ("kubectl", format!("kubernetes-client={version}")),
        };
        let prefix = cache.join(format!("{name}-{version}"));
        let folder = prefix.join("bin");
        let complete = prefix.join("complete");
        if complete.exists() {
            return Ok(folder);
        }
        let lock = fs::create_dir_all(cache).and_then(|()| fs::File::create(cache.join("lock")));
        let lock = lock.with_context(|| format!("cannot write to {}", cache.display()))?;
        lock.lock()?;
        // Another run may have held the lock.
        if complete.exists() {
            return Ok(folder);
        }
        eprintln!("Installing {} into {}, once.", self.programs().join(", "), prefix.display());
        let download = || self.programs().iter().try_for_each(|name| releases.download(version, name, &folder));
        let mut failures = Vec::new();
        for installer in installers.iter().filter(|name| on_path(name).is_some()).map(Some).chain([None]) {
            fs::remove_dir_all(&prefix).ok();
            match installer.map_or_else(download, |name| conda(name, &packages, &prefix)) {
                Ok(()) => return Ok(fs::write(&complete, "").map(|()| folder)?),
                Err(why) => failures.push(format!("{}: {why:#}", installer.unwrap_or(&"download"))),
            }
        }
        bail!(failures.join("\n"))
    }
}

/// Gives the folder with the control plane: the one in [`FOLDER_VARIABLE`], or else that of this version in the cache.
pub fn control_plane(version: &str) -> Result<PathBuf> {
    let Some(folder) = env::var_os(FOLDER_VARIABLE) else { return Bundle::ControlPlane.installed(version) };
    let folder = std::path::absolute(folder)?;
    if let Some(missing) = Bundle::ControlPlane.programs().iter().find(|name| !folder.join(name).is_file()) {
        bail!("{FOLDER_VARIABLE} is {}, which lacks {missing}", folder.display());
    }
    Ok(folder)
}

/// The installer checks each package against its checksum.
fn conda(installer: &str, packages: &str, prefix: &Path) -> Result<()> {
    let mut command = Command::new(installer);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix).args(packages.split(' '));
    let output = with_progress(&format!("Downloading {packages} from conda-forge"), || command.output())?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// Finds a program on the PATH.
pub fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// These run against a local server that is laid out as the official ones are, not against those.
#[cfg(test)]
mod tests {
    use std::{
        collections::HashMap,
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        os::unix::fs::PermissionsExt,
    };

    use super::*;
    use crate::download::{ETCD, architecture, sha256};

    fn serve(tampered: &'static str) -> Releases {
        let os = "linux";
        let arch = architecture();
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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
                let body = &files[head[0].split(' ').nth(1).unwrap()];
                write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(body).unwrap();
            }
        });
        Releases { kubernetes: url.clone(), etcd: url }
    }

    #[test]
    fn without_an_installer_the_releases_are_downloaded_once() {
        let cache = tempfile::tempdir().unwrap();
        let folder =
            Bundle::ControlPlane.cached(cache.path(), "1.0.0", &["no-such-installer"], &serve("nothing")).unwrap();
        for name in Bundle::ControlPlane.programs() {
            assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), *name);
            assert_ne!(fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o100, 0);
        }
        assert_eq!(Bundle::ControlPlane.cached(cache.path(), "1.0.0", &[], &serve("kube-apiserver")).unwrap(), folder);
        let folder = Bundle::Kubectl.cached(cache.path(), "1.0.0", &[], &serve("nothing")).unwrap();
        assert_eq!(fs::read_to_string(folder.join("kubectl")).unwrap(), "kubectl");
    }

    #[test]
    fn a_download_that_does_not_match_its_checksum_is_never_used() {
        let cache = tempfile::tempdir().unwrap();
        for tampered in ["kube-controller-manager", ".tar.gz"] {
            let error =
                Bundle::ControlPlane.cached(cache.path(), "1.0.0", &[], &serve(tampered)).unwrap_err().to_string();
            assert!(error.ends_with(&format!("{tampered} does not match its checksum")), "{error}");
        }
    }
}
