//! `fencepost provoke`
//!
//! The operator runs behind a [`proxy`]. With samples, the [`search`] edits them and chooses each fault. Without, the
//! faults go [`by_clock`].

mod answer;
mod by_clock;
mod children;
mod lag;
mod operator;
mod proxy;
mod report;
mod run;
mod search;
mod stage;
mod staged;
mod writes;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use fencepost_analysis::provoke::Schedule;
use fencepost_cluster::Cluster;
use fencepost_protocol::User;
use tokio_util::sync::CancellationToken;

use self::{
    by_clock::Supervisor,
    proxy::Proxy,
    run::Run,
    search::{
        explore::Explorer,
        inputs::{Given, Samples},
        install::Installed,
        pace::Pace,
        player::Player,
        results::Results,
        trial_file::TrialFile,
    },
    stage::Stage,
};
use crate::{
    connection::Connection,
    files::{self, Document, recordings::Recorder},
    sandbox::{Sandbox, Version},
    shutdown,
    ui::{
        duration::duration,
        output::{self, Output},
        show_values::ShowValues,
    },
};

const SEARCH_TIME: Duration = Duration::from_mins(10);
/// The kinds through which a change to a workload reaches its pods. An operator has not settled while they change.
const ALWAYS_MIRRORED: [&str; 5] =
    ["pods", "persistentvolumeclaims", "jobs.batch", "replicasets.apps", "statefulsets.apps"];

/// Find an operator's races: run it behind a proxy that makes it stale, crashes it and overtakes it
///
/// With --sample it makes workloads from the samples, plays each with one fault at a time, and reports what differs from the
/// runs with no fault. In a sandbox it then proves a guard for each finding. Without --sample, it delays by the clock while you edit the operator's objects. The stale writes really land, so
/// this needs --sandbox, a cluster on this machine or an explicit --context. Exits with 1 for a finding, and with 2 if COMMAND
/// fails or nothing could be judged.
#[derive(Args)]
#[command(group = ArgGroup::new("search").args(["sample", "replay"]).conflicts_with_all(["seed", "record"]))]
pub(crate) struct Provoke {
    /// Run on a throwaway control plane, as `fencepost sandbox` starts it
    #[arg(long)]
    sandbox: bool,
    #[command(flatten)]
    version: Version,
    /// Create these first, such as the CRDs: files or folders. Webhooks are pointed at loopback, with a certificate in
    /// $TMPDIR/k8s-webhook-server/serving-certs
    #[arg(long, num_args = 1.., value_name = "FILE")]
    apply: Vec<PathBuf>,
    /// The port at which COMMAND serves its webhooks
    #[arg(long, default_value = "9443", value_name = "PORT")]
    webhook_port: u16,
    /// The objects to work on: files or folders. Several of one name are successive edits
    #[arg(long, num_args = 1.., value_name = "FILE")]
    sample: Vec<PathBuf>,
    /// Play the one trial in this trial.yaml, and exit with 1 if its finding is there
    #[arg(long, value_name = "TRIAL")]
    replay: Option<PathBuf>,
    /// The file to which your mock appends a line for each action outside the cluster. It is emptied before each trial
    #[arg(long, requires = "search", value_name = "FILE")]
    effects: Option<PathBuf>,
    /// Write junit.xml, COMMAND's logs and a folder for each finding here [default: a temporary folder, kept if needed]
    #[arg(long, requires = "search", value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stop at the first finding
    #[arg(long, requires = "search")]
    fail_fast: bool,
    /// Stop the search after this long. The proofs of guards follow [default: 10m with --sample, and otherwise at Ctrl-C or when COMMAND ends]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    duration: Option<Duration>,
    /// The guards to judge by: a file, a folder, or - [default: without --sample, those that `audit` uses]
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Let the guards refuse and repair, as they would in a cluster. COMMAND counts as one of their writers
    #[arg(long, requires = "files")]
    enforce: bool,
    /// Give COMMAND the rights of this user, and not yours
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// Without --sample, the seed of the delays and restarts [default: a random one, which is printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Without --sample, also write a recording of the kinds with a status that COMMAND uses. It holds whole objects
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    values: ShowValues,
    /// The operator and its arguments. It must take its cluster from $KUBECONFIG
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// The user's files. They are read before anything starts, so that a fault in one shows at once.
struct Inputs {
    guards: Vec<Document>,
    applied: Vec<Given>,
    samples: Vec<Given>,
    trial: Option<TrialFile>,
}

/// The cluster that the operator runs on.
struct Ground {
    cluster: Cluster,
    user: User,
    namespace: String,
    installed: Installed,
    sandbox: Option<Sandbox>,
}

impl Provoke {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let began = Instant::now();
        let inputs = self.read()?;
        let sandbox = if self.sandbox { Some(Sandbox::start(&self.version).await?) } else { None };
        let to_sandbox = sandbox.as_ref().map(|sandbox| Connection::to(&sandbox.plane.kubeconfig));
        let (cluster, user) = to_sandbox.as_ref().unwrap_or(connection).open_for_experiment().await?;
        let namespace = connection.namespace(&cluster);
        let installed = Installed::new(&cluster, &namespace);
        let mut ground = Ground { cluster, user, namespace, installed, sandbox };
        let ended = Box::pin(self.provoke(inputs, &mut ground, began, output)).await;
        if ground.sandbox.is_none() {
            ground.installed.remove().await;
        }
        ended
    }

    fn read(&self) -> Result<Inputs> {
        let objects = |paths| files::read_objects(paths)?.iter().map(Given::of).collect::<Result<Vec<_>>>();
        let (trial, samples) = match self.replay.as_deref().map(TrialFile::read).transpose()? {
            Some((trial, samples)) => (Some(trial), samples),
            None => (None, objects(&self.sample)?),
        };
        ensure!(self.sample.is_empty() || !samples.is_empty(), "there is no object in the files of --sample");
        Ok(Inputs { guards: files::read(&self.files)?, applied: objects(&self.apply)?, samples, trial })
    }

    async fn provoke(
        &self,
        mut inputs: Inputs,
        ground: &mut Ground,
        began: Instant,
        output: &Output,
    ) -> Result<ExitCode> {
        let stop = shutdown::on_signal()?;
        ground.installed.apply(std::mem::take(&mut inputs.applied), self.webhook_port).await?;
        for sample in &mut inputs.samples {
            ground.installed.resolve(sample).await?;
            ground
                .installed
                .create_namespace(sample.object["metadata"]["namespace"].as_str().unwrap_or_default())
                .await?;
        }
        if let Some(sandbox) = &mut ground.sandbox {
            if self.enforce {
                sandbox.start_fencepost().await?;
            }
            sandbox.start_controllers()?;
        }

        let mut operator = ground.user.clone();
        if let Some(user) = &self.user {
            operator = User { username: user.clone(), ..User::default() };
        }
        let schedule =
            Schedule { seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()), duration: self.duration };
        let mut run =
            Run::prepare(ground.cluster.clone(), operator.clone(), &inputs.guards, self.enforce, schedule).await?;
        run.is_impersonating = self.user.is_some();
        run.state().witness.marker = self.values.marker()?;
        for guard in inputs.guards.iter().filter(|guard| self.enforce && !guard.is_foreign()) {
            ground.installed.enforce(Given::of(guard)?, &operator.username).await?;
        }
        let temporary = ground.installed.temporary.as_ref().map(|folder| folder.join(""));
        if !inputs.samples.is_empty() {
            let stage = Arc::new(Stage::new(ground.cluster.clone(), self.effects.clone()));
            run.stage = Some(stage.clone());
            let run = Arc::new(run);
            let proxy = Proxy::start(run.clone(), &ground.namespace).await?;
            let samples = Samples::resolve(inputs.samples, &stage, &ground.namespace).await?;
            let player =
                Player { run, stage, proxy, command: self.command.clone(), temporary, samples, pace: Pace::default() };
            return self.search(player, inputs.trial, ground.sandbox.as_mut(), (began, &stop), output).await;
        }

        run.state().recorder = self.record.as_deref().map(Recorder::create).transpose()?;
        if let Some(sandbox) = &ground.sandbox {
            eprintln!("The sandbox's kubeconfig is {}", sandbox.plane.kubeconfig.display());
        }
        let run = Arc::new(run);
        let proxy = Proxy::start(run.clone(), &ground.namespace).await?;
        Supervisor { command: &self.command, temporary: temporary.as_deref(), stop: &stop }
            .run(&run, proxy, output)
            .await
    }

    async fn search(
        &self,
        mut player: Player,
        trial: Option<TrialFile>,
        sandbox: Option<&mut Sandbox>,
        (began, stop): (Instant, &CancellationToken),
        output: &Output,
    ) -> Result<ExitCode> {
        for resource in ALWAYS_MIRRORED {
            player.stage.mirror(resource, "v1").await?;
        }
        let folder = match &self.out {
            Some(folder) => folder.clone(),
            None => tempfile::Builder::new()
                .prefix("fencepost-provoke-")
                .tempdir()
                .context("cannot make a temporary folder")?
                .keep(),
        };
        let mut results = Results::new(folder, self.values.marker()?, began)?;
        results.add_words(&player);
        if let Some(file) = &trial {
            player.pace = file.pace;
            player.stage.scene().mask = file.mask.clone();
        }
        let mut explorer = Explorer::new(&mut player, &mut results);
        let searched = stop.run_until_cancelled(async {
            if let Some(file) = trial {
                return explorer.replay(file.trial, &file.finding).await;
            }
            explorer.search(began + self.duration.unwrap_or(SEARCH_TIME), self.fail_fast).await?;
            match sandbox {
                _ if !explorer.has_findings() => {}
                Some(sandbox) => {
                    sandbox.start_fencepost().await?;
                    explorer.prove_guards().await?;
                }
                // A proof enforces guards that nobody has read, in all namespaces.
                None => eprintln!("Run this with --sandbox to get a proven guard for each finding."),
            }
            Ok(())
        });
        let searched = Box::pin(searched).await.unwrap_or(Ok(()));
        let cleared = if self.sandbox { Ok(()) } else { player.clear().await };
        let is_clean = results.findings.is_empty();
        if results.has_judged() || !is_clean || searched.is_ok() {
            results.conclude(&player, |trial| self.replay_command(trial), output)?;
        }
        searched.and(cleared)?;
        if is_clean && !results.has_judged() {
            bail!(
                "no trial has come to a verdict on a write, so this proves nothing. COMMAND's output is in {}",
                results.folder.join("logs").display()
            );
        }
        if is_clean && self.out.is_none() {
            std::fs::remove_dir_all(&results.folder).ok();
        }
        Ok(output::exit(is_clean))
    }

    /// The command line that replays a trial, for a shell.
    fn replay_command(&self, trial: &Path) -> String {
        let mut words: Vec<OsString> = vec!["fencepost".into(), "provoke".into()];
        words.extend(self.sandbox.then(|| "--sandbox".into()));
        let paths = (self.apply.iter().map(|path| ("--apply", path.as_path())))
            .chain(self.effects.iter().map(|path| ("--effects", path.as_path())))
            .chain(self.files.iter().map(|path| ("-f", path.as_path())))
            .chain([("--replay", trial)]);
        words.extend(paths.flat_map(|(flag, path)| [flag.into(), path.into()]));
        words.extend(self.enforce.then(|| "--enforce".into()));
        words.extend(self.user.iter().flat_map(|user| ["--as".into(), user.into()]));
        words.extend((self.webhook_port != 9443).then(|| format!("--webhook-port={}", self.webhook_port).into()));
        words.push("--".into());
        let words: Vec<_> = words.iter().chain(&self.command).map(|word| word.to_string_lossy()).collect();
        shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
    }
}
