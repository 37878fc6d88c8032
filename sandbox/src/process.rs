//! A child process, and all that it starts. None of them outlives this process, however that ends.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::watchdog::Watchdog;

/// How many lines of its log an error shows.
const LAST_LINES: usize = 8;

/// Dropping it kills its process group.
pub struct Process {
    child: Child,
    name: String,
    log: Option<PathBuf>,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts the command, and appends all that it prints to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = fs::File::options().create(true).append(true).open(log);
        let file = file.with_context(|| format!("cannot write {}", log.display()))?;
        let mut process = Self::spawn(command.stdout(file.try_clone()?).stderr(file))?;
        process.log = Some(log.to_owned());
        Ok(process)
    }

    /// Starts the command, and leaves its output where the command says.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let child =
            command.stdin(Stdio::null()).process_group(0).spawn().with_context(|| format!("cannot start {name}"))?;
        let watchdog = Watchdog::new(r#"kill -s KILL -- "-$1""#, child.id().to_string())?;
        Ok(Self { child, name, log: None, _watchdog: watchdog })
    }

    /// The process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed to its log so far.
    pub fn log(&self) -> String {
        let bytes = self.log.as_ref().and_then(|log| fs::read(log).ok()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Sends a signal to its process group. Returns whether any process of that was left.
    pub fn signal_group(&self, signal: Signal) -> bool {
        kill_process_group(Pid::from_child(&self.child), signal).is_ok()
    }

    /// Gives its exit status, if it has ended.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Fails, with the end of its log, if it has ended.
    pub fn check_running(&mut self) -> Result<()> {
        let Some(status) = self.exited() else { return Ok(()) };
        bail!("{} has ended, with {status}{}", self.name, self.last_words())
    }

    /// The end of its log, to follow the last sentence of an error.
    pub fn last_words(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
        if end.is_empty() { end } else { format!(". It last printed:\n{end}") }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal_group(Signal::KILL);
        self.child.wait().ok();
    }
}
