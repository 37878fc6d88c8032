//! Child processes and folders that never outlive the tests, however those end.
//!
//! A static is never dropped, and a killed process runs no destructor. So each has a watchdog: a shell that waits for
//! the end of a pipe that only this process holds open, and then cleans up.

use std::{
    ffi::OsStr,
    fs,
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

struct Watchdog(Child);

impl Watchdog {
    fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new("sh");
        // In a process group of its own, Ctrl-C does not reach it.
        command.arg("-c").arg(format!("read -r _ || {{ {script}; }}")).arg("watchdog").arg(argument).process_group(0);
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.stdin.take().map(|mut pipe| pipe.write_all(b"stand down\n"));
        self.0.wait().ok();
    }
}

pub struct Folder {
    folder: tempfile::TempDir,
    _watchdog: Watchdog,
}

impl Folder {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("fencepost-test-").tempdir().unwrap();
        // The processes that write here are being killed at the same moment.
        Self { _watchdog: Watchdog::new(r#"rm -rf "$1"; sleep 1; rm -rf "$1""#, folder.path()), folder }
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

pub struct Process {
    child: Child,
    log: PathBuf,
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Appends all that the command prints to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = fs::File::options().create(true).append(true).open(log).unwrap();
        let spawned = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        let child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { watchdog: Some(Watchdog::new(r#"kill -9 "$1""#, child.id().to_string())), child, log: log.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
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
        self.child.try_wait().unwrap().inspect(|_| self.watchdog = None)
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert!(self.exited().is_none(), "a process has exited:\n{}", self.log());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
