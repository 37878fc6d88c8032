//! Cleans up after this process, however it ends.
//!
//! A killed process runs no destructor. So a shell waits for the end of a pipe that only this process holds open.

use std::{
    ffi::OsStr,
    io::Write,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};

pub(crate) struct Watchdog(Child);

impl Watchdog {
    /// Runs `script` with `argument` as `$1` if this process ends before the watchdog is dropped.
    pub(crate) fn new(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read -r _ || {{ {script}; }}"))
            .arg("watchdog")
            .arg(argument);
        // In a process group of its own, a signal to this process's group does not reach it.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Self).context("cannot start /bin/sh")
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.stdin.take().map(|mut pipe| pipe.write_all(b"stand down\n"));
        self.0.wait().ok();
    }
}
