//! `fencepost sandbox`, as a user starts it.

use std::{path::PathBuf, process::Command};

use fencepost_sandbox::Folder;

use super::{Cluster, Process, eventually};

pub struct Sandbox {
    pub cluster: Cluster,
    pub process: Process,
    _folder: Folder,
}

impl Sandbox {
    pub fn start() -> Self {
        Self::start_with(Command::new(env!("CARGO_BIN_EXE_fencepost")).arg("sandbox"))
    }

    pub fn start_with(command: &mut Command) -> Self {
        let folder = Folder::new().unwrap();
        let mut process = Process::start(command, &folder.join("log"));
        let kubeconfig = eventually("the sandbox is ready", || {
            process.assert_running();
            process.log().lines().find(|line| line.ends_with("/kubeconfig")).map(PathBuf::from)
        });
        Self { cluster: Cluster::existing(kubeconfig), process, _folder: folder }
    }
}
