//! `fencepost provoke` without samples: faults by the clock, while someone else edits the operator's objects.

use std::{
    ffi::OsString,
    path::Path,
    process::{ExitCode, ExitStatus},
    time::Duration,
};

use anyhow::{Result, bail};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{operator::Operator, proxy::Proxy, run::Run};
use crate::ui::{
    output::{self, Output},
    progress::Progress,
};

/// How to start the operator, and when to stop.
pub(super) struct Supervisor<'a> {
    pub(super) command: &'a [OsString],
    pub(super) temporary: Option<&'a Path>,
    pub(super) stop: &'a CancellationToken,
}

impl Supervisor<'_> {
    pub(super) async fn run(&self, run: &Run, proxy: Proxy, output: &Output) -> Result<ExitCode> {
        let seed = run.schedule.seed;
        eprintln!("Provoking with --seed {seed}. Edit the operator's objects meanwhile. Ctrl-C ends the run.");
        let ended = self.supervise(run, &proxy).await?;
        drop(proxy);
        let mut state = run.state();
        drop(state.recorder.take());
        let is_clean = state.report.print(seed, output)?;
        if let Some(error) = state.failure.take() {
            return Err(error);
        }
        if let Some(status) = ended.filter(|status| is_clean && !status.success()) {
            bail!("COMMAND ended early, with {status}");
        }
        if let Some(why) = state.report.blindness().filter(|_| is_clean) {
            bail!("{why}");
        }
        Ok(output::exit(is_clean))
    }

    /// Runs and restarts the operator until the run is over. Returns its exit status if it ended by itself.
    async fn supervise(&self, run: &Run, proxy: &Proxy) -> Result<Option<ExitStatus>> {
        let mut progress = Progress::start();
        let mut end =
            std::pin::pin!(self.stop.run_until_cancelled(sleep(run.schedule.duration.unwrap_or(Duration::MAX))));
        for nth in 0.. {
            let is_rewound = run.state().rewind.is_some();
            let mut command = Operator::command(self.command, proxy, is_rewound)?;
            command.envs(self.temporary.map(|folder| ("TMPDIR", folder)));
            let mut operator = Operator::start(command, None)?;
            // An operator may take long to start, or to get its Lease.
            let mut restart = std::pin::pin!(async {
                run.wrote.notified().await;
                sleep(run.schedule.life(nth)).await;
            });
            let outcome = loop {
                tokio::select! {
                    _ = &mut end => break Some(None),
                    status = operator.wait() => break Some(Some(status)),
                    () = &mut restart => break None,
                    () = progress.due() => progress.report(|| run.state().report.totals()),
                }
            };
            operator.stop().await;
            match outcome {
                Some(ended) => return Ok(ended),
                None => eprintln!("{}", run.prepare_restart(nth)),
            }
        }
        Ok(None)
    }
}
