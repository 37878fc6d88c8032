//! The programs that the tests run.

use std::{env, path::PathBuf, process::Command, sync::LazyLock};

use fencepost_sandbox::programs::{Bundle, DEFAULT_VERSION, control_plane, on_path};

fn version() -> String {
    env::var("FENCEPOST_KUBERNETES").unwrap_or_else(|_| DEFAULT_VERSION.to_owned())
}

/// The folder that holds the control plane.
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| control_plane(&version()).unwrap());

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
    on_path("kubectl").unwrap_or_else(|| Bundle::Kubectl.installed(&version()).unwrap().join("kubectl"))
});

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
