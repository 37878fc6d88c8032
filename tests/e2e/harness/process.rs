//! A process of a test. It does not outlive the tests.

use std::{
    fs,
    path::Path,
    process::{Command, ExitStatus},
};

pub struct Process(fencepost_sandbox::Process);

impl Process {
    /// Appends all that the command prints to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        Self(fencepost_sandbox::Process::start(command, log).unwrap())
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn log(&self) -> String {
        self.0.log()
    }

    /// A figure from its `/proc` status, in KiB.
    pub fn memory(&self, field: &str) -> u32 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap().success());
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.0.exited()
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert!(self.exited().is_none(), "a process has exited:\n{}", self.log());
    }
}
