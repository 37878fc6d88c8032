//! Finds etcd and the Kubernetes programs, and installs them into a cache if it must.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use super::{
    download::{self, Releases},
    with_progress,
};

pub const CONTROL_PLANE: [&str; 3] = ["etcd", "kube-apiserver", "kube-controller-manager"];
const DEFAULT_VERSION: &str = "1.34.3";

/// Programs that are installed together.
#[derive(Clone, Copy)]
pub enum Bundle {
    ControlPlane,
    Kubectl,
}

/// The folder that holds [`CONTROL_PLANE`].
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(folder) = env::var_os("FENCEPOST_TEST_BIN").map(PathBuf::from) {
        let missing: Vec<_> = CONTROL_PLANE.iter().filter(|name| !folder.join(name).is_file()).collect();
        assert!(missing.is_empty(), "FENCEPOST_TEST_BIN is {}, which lacks {missing:?}", folder.display());
        return folder;
    }
    installed(Bundle::ControlPlane).unwrap_or_else(|why| {
        panic!("cannot get {CONTROL_PLANE:?}; put them in a folder and set FENCEPOST_TEST_BIN:\n{why}")
    })
});

/// Whether the control plane is of this minor version of Kubernetes, or of a later one.
pub fn is_at_least(minor: u32) -> bool {
    static MINOR: LazyLock<u32> = LazyLock::new(|| {
        let printed = Command::new(FOLDER.join("kube-apiserver")).arg("--version").output().unwrap().stdout;
        String::from_utf8(printed).unwrap().split('.').nth(1).unwrap().parse().unwrap()
    });
    *MINOR >= minor
}

/// The kubectl on the PATH, or else one in the cache.
pub static KUBECTL: LazyLock<PathBuf> = LazyLock::new(|| {
    let install =
        || installed(Bundle::Kubectl).unwrap_or_else(|why| panic!("cannot get kubectl; put it on the PATH:\n{why}"));
    on_path("kubectl").unwrap_or_else(|| install().join("kubectl"))
});

fn installed(bundle: Bundle) -> Result<PathBuf, String> {
    let version = env::var("FENCEPOST_TEST_KUBERNETES").unwrap_or_else(|_| DEFAULT_VERSION.to_owned());
    let home = || PathBuf::from(env::var_os("HOME").expect("set HOME or XDG_CACHE_HOME")).join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("fencepost");
    cached(&cache, bundle, &version, &["micromamba", "mamba", "conda"], &Releases::official())
}

/// The cached programs. If there are none: those of the first of `installers` that works, or else of `releases`.
pub fn cached(
    cache: &Path,
    bundle: Bundle,
    version: &str,
    installers: &[&str],
    releases: &Releases,
) -> Result<PathBuf, String> {
    let (name, title, packages) = match bundle {
        Bundle::ControlPlane => ("kubernetes", "etcd and Kubernetes", format!("etcd kubernetes-server={version}")),
        Bundle::Kubectl => ("kubectl", "kubectl", format!("kubernetes-client={version}")),
    };
    let prefix = cache.join(format!("{name}-{version}"));
    let folder = prefix.join("bin");
    let complete = prefix.join("complete");
    let lock = fs::create_dir_all(cache).and_then(|()| fs::File::create(cache.join("lock")));
    let lock = lock.map_err(|error| format!("cannot write to {}: {error}", cache.display()))?;
    lock.lock().unwrap();
    if complete.exists() {
        return Ok(folder);
    }
    let download = || match bundle {
        Bundle::ControlPlane => download::control_plane(releases, version, &folder),
        Bundle::Kubectl => download::kubernetes_program(releases, version, "kubectl", &folder),
    };
    with_progress(&format!("Downloading {title} {version}, once"), || {
        let mut failures = Vec::new();
        for installer in installers.iter().map(Some).chain([None]) {
            fs::remove_dir_all(&prefix).ok();
            match installer.map_or_else(download, |name| conda(name, &packages, &prefix)) {
                Ok(()) => return fs::write(&complete, "").map_err(|error| error.to_string()),
                Err(why) => failures.push(format!("{}: {why}", installer.unwrap_or(&"download"))),
            }
        }
        Err(failures.join("\n"))
    })?;
    Ok(folder)
}

fn conda(installer: &str, packages: &str, prefix: &Path) -> Result<(), String> {
    let mut command = Command::new(installer);
    command
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix);
    let output = command.args(packages.split(' ')).output().map_err(|error| error.to_string())?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// A program that `make test-all` puts on the PATH.
pub fn tool(name: &str) -> Command {
    let found = on_path(name);
    Command::new(found.unwrap_or_else(|| panic!("this test needs {name} on the PATH: run it through `make test-all`")))
}

/// Runs a command to its end, and returns what it printed. Fails the test if it fails.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success(), "{command:?} failed:\n{out}{err}");
    out
}
