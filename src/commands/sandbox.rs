//! `fencepost sandbox`

use std::{ffi::OsString, os::unix::process::ExitStatusExt, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

use crate::{
    sandbox::{self, Version},
    ui::output,
};

/// Start a throwaway cluster with Fencepost in it, as any user and without Docker
///
/// It has a real etcd, API server and controller manager, and a simulated node on which no container runs.
/// Without COMMAND it prints the path of its kubeconfig, and runs until Ctrl-C. It leaves nothing behind.
#[derive(Args)]
pub(crate) struct Sandbox {
    #[command(flatten)]
    version: Version,
    /// Run this with $KUBECONFIG set, and exit with its code
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Sandbox {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let mut sandbox = sandbox::Sandbox::start(&self.version).await?;
        sandbox.start_fencepost().await?;
        sandbox.start_controllers()?;

        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let work = async {
            let Some((program, arguments)) = self.command.split_first() else {
                eprintln!("The sandbox is ready, and Ctrl-C ends it. In another terminal, set KUBECONFIG to:");
                output::print(&format!("{}\n", sandbox.plane.kubeconfig.display()))?;
                while tokio::time::timeout(Duration::from_secs(1), interrupt.recv()).await.is_err() {
                    sandbox.check_running()?;
                }
                return Ok(ExitCode::SUCCESS);
            };
            // The terminal sends Ctrl-C to COMMAND too, which may be a shell that goes on.
            let mut command = Command::new(program);
            command.args(arguments).env("KUBECONFIG", &sandbox.plane.kubeconfig).kill_on_drop(true);
            let status = command.status().await.with_context(|| format!("cannot start {}", program.display()))?;
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
        };
        tokio::select! {
            ended = work => ended,
            _ = terminate.recv() => Ok(ExitCode::from(143)),
            _ = hangup.recv() => Ok(ExitCode::from(129)),
        }
    }
}
