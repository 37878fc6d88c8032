//! `fencepost provoke`

mod children;
mod lag;
mod operator;
mod protobuf;
mod proxy;
mod report;
mod run;
mod writes;

use std::{
    ffi::OsString,
    path::PathBuf,
    process::{ExitCode, ExitStatus},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use clap::Args;
use fencepost_analysis::provoke::Schedule;
use tokio::time::sleep;

use self::{operator::Operator, proxy::Proxy, run::Run};
use crate::{
    connection::Connection,
    files::{self, recordings::Recorder},
    shutdown,
    ui::{duration::duration, output::Output, progress::Progress, show_values::ShowValues},
};

/// Run an operator behind a proxy that makes it stale, and report what it then gets wrong
///
/// The proxy delays watch events and status writes, and restarts COMMAND on an older list of the cluster. Meanwhile, edit the
/// operator's objects as its users would. The stale writes really land, so this needs a cluster on this machine or an
/// explicit --context. Exits with 1 for a finding, and with 2 if COMMAND fails, or if no write or not every write could be judged.
#[derive(Args)]
pub(crate) struct Provoke {
    /// The seed of the delays and restarts [default: a random one, which is printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Stop after this long [default: at Ctrl-C, or when COMMAND ends]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    duration: Option<Duration>,
    /// The StatusGuards and ChildGuards to judge by: a file, a folder, or - [default: those that `audit` uses]
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also write a recording of the kinds with a status that COMMAND watches or writes. It holds whole objects
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    values: ShowValues,
    /// The operator and its arguments. It must take its cluster from $KUBECONFIG. Its output goes to standard error
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Provoke {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let guards = files::read(&self.files)?;
        let (cluster, user) = connection.open_for_experiment().await?;
        let schedule =
            Schedule { seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()), duration: self.duration };
        let namespace = connection.namespace(&cluster);
        let run = Arc::new(Run::prepare(cluster, user, &guards, schedule).await?);
        run.state().trial.marker = self.values.marker()?;
        if let Some(file) = &self.record {
            run.state().recorder = Some(Recorder::create(file)?);
        }
        let proxy = Proxy::start(run.clone(), &namespace).await?;
        eprintln!(
            "Provoking with --seed {}. Edit the operator's objects meanwhile. Ctrl-C ends the run.",
            schedule.seed
        );

        let ended = self.supervise(&run, &proxy).await?;
        drop(proxy);
        let mut state = run.state();
        drop(state.recorder.take());
        let is_clean = state.report.print(schedule.seed, output)?;
        if let Some(error) = state.failure.take() {
            return Err(error);
        }
        if let Some(status) = ended.filter(|status| is_clean && !status.success()) {
            bail!("COMMAND ended early, with {status}");
        }
        if let Some(why) = state.report.blindness().filter(|_| is_clean) {
            bail!("{why}");
        }
        Ok(crate::ui::output::exit(is_clean))
    }

    /// Runs and restarts the operator until the run is over. Returns its exit status if it ended by itself.
    async fn supervise(&self, run: &Run, proxy: &Proxy) -> Result<Option<ExitStatus>> {
        let stop = shutdown::on_signal()?;
        let mut progress = Progress::start();
        let mut end = std::pin::pin!(stop.run_until_cancelled(sleep(self.duration.unwrap_or(Duration::MAX))));
        for nth in 0.. {
            let is_rewound = run.state().rewind.is_some();
            let mut operator = Operator::start(&self.command, proxy, is_rewound)?;
            // An operator may take long to start, or to get its Lease.
            let mut restart = std::pin::pin!(async {
                run.wrote.notified().await;
                sleep(run.schedule.life(nth)).await;
            });
            let outcome = loop {
                tokio::select! {
                    _ = &mut end => break Some(None),
                    status = operator.wait() => break Some(Some(status?)),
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
