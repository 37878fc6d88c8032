//! Plays one workload on a fresh operator, with one fault or none.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use fencepost_analysis::{
    provoke::Verb,
    search::{Crash, Edit, Fault, Moment, Play, State, Step},
};
use fencepost_cluster::Doing;
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use tokio::{sync::oneshot, time::sleep};

use super::{
    inputs::{self, Samples},
    janitor,
    pace::{self, Pace},
};
use crate::commands::provoke::{
    operator::Operator,
    proxy::Proxy,
    run::Run,
    stage::{Cue, Point, Scene, Stage, Trigger},
};

const POLL: Duration = Duration::from_millis(10);
/// How long COMMAND may take to watch a sample's kind. Once it watches others and has fallen silent, it gets less.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(8);
/// Objects that still change this long after an edit never settle.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);
/// How long an event takes to reach the operator's cache, at most.
const DELIVERY: Duration = Duration::from_millis(150);
/// An operator that keeps dying is started again this often in one play.
const MOST_DEATHS: usize = 3;

/// What to play.
#[derive(Clone, Copy)]
pub(super) struct Script<'a> {
    pub(super) edits: &'a [Edit],
    pub(super) twist: Twist<'a>,
    /// For each step, the states in which clean runs have ended it. There are none for a step that is new.
    pub(super) goals: &'a [Vec<State>],
    /// How long nothing must change for a step to end in another state.
    pub(super) window: Duration,
    /// Whether the last step waits long for its goal.
    pub(super) is_patient: bool,
    /// Whether a trial has already done the harm that is looked for, so that it need not go on.
    pub(super) is_decided: Option<&'a dyn Fn(&Play) -> bool>,
}

#[derive(Clone, Copy)]
pub(super) enum Twist<'a> {
    None,
    Fault(&'a Fault),
    /// The last step goes on until the play has lasted this long. Then the operator restarts, as one more step.
    LingerAndRestart(Duration),
    /// The operator never sees the last step but one, since it is down until the last edit has been made.
    SkipAStep,
}

/// The API server has refused an edit. The play has the steps before it.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub(super) struct Refused {
    pub(super) why: String,
    pub(super) play: Box<Play>,
}

pub(crate) struct Player {
    pub(crate) run: Arc<Run>,
    pub(crate) stage: Arc<Stage>,
    pub(crate) proxy: Proxy,
    pub(crate) command: Vec<OsString>,
    /// The operator's `$TMPDIR`, which has the certificate of its webhooks.
    pub(crate) temporary: Option<PathBuf>,
    pub(crate) samples: Samples,
    pub(crate) pace: Pace,
}

/// One play under way.
struct Performance<'a> {
    player: &'a Player,
    stage: &'a Stage,
    script: Script<'a>,
    log: &'a Path,
    operator: Option<Operator>,
    deaths: usize,
    /// After how many events the script's `is_decided` was last asked, and its answer.
    decided: (usize, bool),
    /// It gets the write at which the fault occurs.
    cue: Option<oneshot::Receiver<Cue>>,
}

impl Player {
    /// The operator's output goes to `log`.
    pub(super) async fn play(&self, script: Script<'_>, log: &Path) -> Result<Play> {
        self.clear().await?;
        self.stage.begin(self.samples.first.iter().map(|sample| sample.id.clone()).collect())?;
        let mut performance = Performance {
            player: self,
            stage: &self.stage,
            script,
            log,
            operator: None,
            deaths: 0,
            decided: (0, false),
            cue: None,
        };
        performance.perform().await?;
        drop(performance);
        let mut scene = self.stage.scene();
        if let Some(why) = scene.gap.take() {
            bail!("cannot see all that the operator writes: {why}");
        }
        Ok(Play { length: scene.began.elapsed(), calm: scene.changed_at.elapsed(), ..scene.play.clone() })
    }

    /// Takes out what the last play has left.
    pub(crate) async fn clear(&self) -> Result<()> {
        janitor::reset(&self.stage).await
    }
}

impl<'a> Performance<'a> {
    async fn perform(&mut self) -> Result<()> {
        let last = self.script.edits.len();
        self.start().await?;
        if let Twist::Fault(fault) = self.script.twist {
            return self.perform_with(fault).await;
        }
        if let Twist::SkipAStep = self.script.twist {
            self.steps(0..last - 1).await?;
            // The operator's own webhooks must go on answering, so it is kept from seeing the samples instead.
            self.stage.held.send_replace(Some(self.owner().to_owned()));
            self.edit(last - 1).await?;
            self.edit(last).await?;
            self.restart().await?;
            self.stage.held.send_replace(None);
            return self.settle(self.player.pace.window(), self.goals(last)).await.map(drop);
        }
        self.steps(0..last + 1).await?;
        if let Twist::LingerAndRestart(length) = self.script.twist {
            let left = length.saturating_sub(self.stage.scene().began.elapsed());
            sleep(left).await;
            self.stage.read_effects();
            self.begin_step();
            self.restart().await?;
            self.settle(self.player.pace.window(), self.goals(last)).await?;
        }
        Ok(())
    }

    async fn perform_with(&mut self, fault: &Fault) -> Result<()> {
        let last = self.script.edits.len();
        match fault {
            Fault::OldList { resource, step, moment } => {
                self.steps(0..last + 1).await?;
                self.operator = None;
                let Some(moment) = self.resource_version_at(*step, *moment) else { return Ok(()) };
                self.stage.scene().old_list = Some((resource.clone(), moment));
                self.stage.held.send_replace(Some(resource.clone()));
                self.restart().await?;
                self.rest().await?;
            }
            Fault::HeldWatch { resource, step } => {
                self.steps(0..*step).await?;
                self.stage.scene().hold_at_write = Some(resource.clone());
                for step in *step..=last {
                    self.edit(step).await?;
                    self.rest().await?;
                }
            }
            Fault::Crash { write, when } => {
                let point = if *when == Crash::Before { Point::Before } else { Point::After };
                let Some(cue) = self.play_to_write(write, point).await? else { return Ok(()) };
                if *when == Crash::LostReply {
                    self.stage.scene().owes_retry = true;
                    drop(cue);
                } else {
                    self.operator = None;
                    drop(cue);
                    self.restart().await?;
                }
            }
            Fault::QuickEdit { write } => {
                let point = if write.of.verb == Verb::Create { Point::After } else { Point::Before };
                let Some(cue) = self.play_to_write(write, point).await? else { return Ok(()) };
                self.edit(last).await?;
                sleep(DELIVERY).await;
                // An operator starts on the new edit at once, and before its cache has its own write.
                self.stage.held.send_replace((point == Point::Before).then(|| write.of.resource.clone()));
                cue.send(true).ok();
                self.rest().await?;
            }
            Fault::PausedLeader { write } => {
                let Some(cue) = self.play_to_write(write, Point::Before).await? else { return Ok(()) };
                self.restart().await?;
                self.settle(pace::GLANCE, self.goals(write.step)).await?;
                self.steps(last..last + 1).await?;
                let mut scene = self.stage.scene();
                scene.play.fault_at = Some(scene.began.elapsed());
                cue.send(true).ok();
            }
        }
        self.stage.scene().old_list = None;
        self.stage.held.send_replace(None);
        self.conclude().await
    }

    /// Waits for the end of a trial.
    async fn conclude(&mut self) -> Result<()> {
        let goals = self.goals(self.script.edits.len());
        self.stage.scene().changed_at = Instant::now();
        self.settle(self.player.pace.window(), goals).await?;
        while self.script.is_patient && !self.is_at(goals) && !self.has_waited_enough() {
            sleep(DELIVERY).await;
            self.settle(self.player.pace.window(), goals).await?;
        }
        Ok(())
    }

    fn is_decided(&mut self) -> bool {
        let Some(is_decided) = self.script.is_decided else { return false };
        let play = &self.stage.scene().play;
        let events = play.versions.len() + play.writes.len() + play.effects.len();
        if play.fault_at.is_some() && !self.decided.1 && self.decided.0 != events {
            self.decided = (events, is_decided(play));
        }
        self.decided.1
    }

    fn has_waited_enough(&self) -> bool {
        let scene = self.stage.scene();
        let patience = if scene.owes_retry { pace::RETRY_PATIENCE } else { pace::PATIENCE };
        scene.is_quiet(patience) || scene.play.steps.iter().any(|step| step.is_restless)
    }

    async fn steps(&mut self, steps: std::ops::Range<usize>) -> Result<()> {
        for step in steps {
            self.edit(step).await?;
            // What a fault does is timed from the fault, so only a clean run must see all of its last step.
            let is_clean_end = step == self.script.edits.len() && !matches!(self.script.twist, Twist::Fault(_));
            self.settle(if is_clean_end { self.player.pace.window() } else { pace::GLANCE }, self.goals(step)).await?;
        }
        Ok(())
    }

    /// Plays until the operator makes a write. It gives `None` if the operator has settled without.
    async fn play_to_write(
        &mut self,
        write: &fencepost_analysis::search::WriteRef,
        point: Point,
    ) -> Result<Option<Cue>> {
        self.steps(0..write.step).await?;
        let (player, cue) = oneshot::channel();
        self.stage.scene().trigger = Some(Trigger { write: write.clone(), point, player });
        self.cue = Some(cue);
        self.edit(write.step).await?;
        self.settle(self.player.pace.window(), self.goals(write.step)).await
    }

    fn goals(&self, step: usize) -> &'a [State] {
        self.script.goals.get(step).map_or(&[], Vec::as_slice)
    }

    fn is_at(&self, goals: &[State]) -> bool {
        let scene = self.stage.scene();
        let state = State::of(&scene.play, usize::MAX, &scene.mask);
        goals.iter().any(|goal| state.is_like(goal, &scene.mask))
    }

    /// The resource of the sample that the last edit is to.
    fn owner(&self) -> &str {
        &self.player.samples.first[self.script.edits.last().map_or(0, Edit::sample)].id.resource
    }

    fn resource_version_at(&self, step: usize, moment: Moment) -> Option<u64> {
        let play = &self.stage.scene().play;
        match moment {
            Moment::Edited => Some(play.steps.get(step)?.edited),
            Moment::Settled => Some(play.steps.get(step)?.settled),
            Moment::Deleting => play
                .writes
                .iter()
                .find(|it| it.step == step && it.kind.verb == Verb::Delete)
                .map(|it| it.resource_version),
        }
    }

    /// Waits until a step is over, or until the fault's write has come. At one of `goals`, `brief` is quiet enough.
    async fn settle(&mut self, brief: Duration, goals: &[State]) -> Result<Option<Cue>> {
        let began = Instant::now();
        // Comparing takes long, so it is done once for each number of changes.
        let mut compared = None;
        let is_restless = loop {
            self.tick().await?;
            if let Some(cue) = self.cue.as_mut().and_then(|cue| cue.try_recv().ok()) {
                return Ok(Some(cue));
            }
            let (is_calm, is_over, changes, changed_at) = {
                let scene = self.stage.scene();
                let may_go_on = goals.is_empty() && scene.ends_with_a_delete();
                let window = self.script.window.max(if may_go_on { pace::DELETE_WINDOW } else { Duration::ZERO });
                (scene.is_quiet(brief), scene.is_quiet(window), scene.play.versions.len(), scene.changed_at)
            };
            let is_new = is_calm && !goals.is_empty() && compared.replace(changes) != Some(changes);
            if is_over || self.is_decided() || (is_new && self.is_at(goals)) {
                break false;
            }
            if changed_at > began + STEP_TIMEOUT + self.script.window * 4 || self.deaths > MOST_DEATHS {
                break true;
            }
        };
        let mut scene = self.stage.scene();
        let settled = scene.resource_version;
        if let Some(step) = scene.play.steps.last_mut() {
            step.settled = settled;
            step.is_restless |= is_restless;
        }
        Ok(None)
    }

    /// Lets the operator act on a stale cache until it rests. It may never, so that time is limited.
    async fn rest(&mut self) -> Result<()> {
        let window = self.player.pace.window();
        let began = {
            let mut scene = self.stage.scene();
            scene.changed_at = scene.changed_at.max(Instant::now());
            scene.changed_at
        };
        let limit = began + window * 2 + Duration::from_secs(2);
        while !self.stage.scene().is_quiet(window) && Instant::now() < limit && !self.is_decided() {
            self.tick().await?;
        }
        Ok(())
    }

    /// Lets a moment pass. An operator that has died is started again, as a kubelet would.
    async fn tick(&mut self) -> Result<()> {
        sleep(POLL).await;
        self.stage.read_effects();
        let Some(Err(death)) = self.operator.as_mut().map(|operator| operator.0.check_running()) else { return Ok(()) };
        if self.script.goals.is_empty() {
            return Err(death.context("COMMAND died with no fault"));
        }
        self.deaths += 1;
        self.restart().await
    }

    async fn restart(&mut self) -> Result<()> {
        self.operator = None;
        janitor::free_locks(self.stage).await;
        self.start().await?;
        self.stage.scene().changed_at = Instant::now() + self.player.pace.start();
        Ok(())
    }

    /// Starts the operator, and waits until it watches a sample's kind.
    async fn start(&mut self) -> Result<()> {
        let Player { command, proxy, temporary, samples, .. } = self.player;
        let mut command = Operator::command(command, proxy, true)?;
        command.envs(temporary.iter().map(|folder| ("TMPDIR", folder)));
        let watched_before = std::mem::take(&mut self.stage.scene().play.watched);
        let operator = self.operator.insert(Operator::start(command, Some(self.log))?);
        let owners = samples.owners();
        let began = Instant::now();
        loop {
            operator.0.check_running().context("COMMAND died as it started")?;
            {
                let mut scene = self.stage.scene();
                let watched = &scene.play.watched;
                if owners.iter().any(|owner| watched.contains(*owner)) {
                    scene.play.watched.extend(watched_before);
                    return Ok(());
                }
                let is_silent = !watched.is_empty() && scene.called_at.max(began).elapsed() > SILENCE_TIMEOUT;
                if is_silent || began.elapsed() > START_TIMEOUT {
                    let others = watched.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
                    let instead = match others.as_str() {
                        "" if self.player.run.state().report.requests == 0 => {
                            "It has made no call: make it use $KUBECONFIG".to_owned()
                        }
                        "" => "It watches nothing".to_owned(),
                        others => format!("It watches only {others}"),
                    };
                    bail!(
                        "COMMAND does not watch {}. {instead}. Its output is in {}{}",
                        owners.join(" or "),
                        self.log.display(),
                        operator.0.last_words(),
                    );
                }
            }
            sleep(POLL).await;
        }
    }

    fn begin_step(&self) {
        let mut scene = self.stage.scene();
        let step = Step { at: scene.began.elapsed(), ..Step::default() };
        scene.play.steps.push(step);
    }

    /// Begins a step with its edit.
    async fn edit(&mut self, step: usize) -> Result<()> {
        self.begin_step();
        let began = Instant::now();
        let all: Vec<_> = (0..self.player.samples.first.len()).map(|sample| Edit::Create { sample }).collect();
        for edit in step.checked_sub(1).map_or(&all[..], |index| &self.script.edits[index..=index]) {
            let deadline = Instant::now() + START_TIMEOUT;
            while let Err(error) = self.send(edit).await {
                // The operator's own webhook may not listen yet.
                if error.to_string().contains("failed calling webhook") && Instant::now() < deadline {
                    self.tick().await?;
                    continue;
                }
                let mut play = Box::new(self.stage.scene().play.clone());
                play.steps.pop();
                let why = format!("{}: {error}", self.player.samples.details[edit.sample()].place);
                return Err(if error.status().is_some() { Refused { why, play }.into() } else { anyhow!(why) });
            }
        }
        let edited = self.stage.scene().resource_version;
        self.stage.scene().play.steps[step].edited = edited;
        if step == 0 && (self.goals(0).is_empty() || !self.player.pace.start().is_zero()) {
            self.wait_for_first_act(began).await?;
        }
        self.stage.scene().changed_at = Instant::now();
        Ok(())
    }

    /// An operator may read for a long time before it acts, as one does that caches the whole cluster. It has not settled then.
    async fn wait_for_first_act(&mut self, since: Instant) -> Result<()> {
        let is_worth_waiting = |scene: &Scene| {
            let is_silent = scene.calls == 0 && scene.called_at.max(since).elapsed() > SILENCE_TIMEOUT;
            scene.acted_at < since && !is_silent && since.elapsed() < START_TIMEOUT
        };
        while is_worth_waiting(&self.stage.scene()) && self.deaths <= MOST_DEATHS {
            self.tick().await?;
        }
        Ok(())
    }

    async fn send(&self, edit: &Edit) -> fencepost_cluster::Result<()> {
        let samples = &self.player.samples;
        let sample = &samples.first[edit.sample()];
        let id = &sample.id;
        let api = inputs::api(&self.stage.cluster, &samples.details[edit.sample()].resolved, &id.namespace);
        let stored = match edit {
            Edit::Create { .. } => {
                let created = inputs::create(&api, &sample.object).await.doing(format_args!("create {id}"))?;
                self.stage.scene().created.extend(created.uid());
                Some(created)
            }
            Edit::Patch { patch, .. } => Some(
                api.patch(&id.name, &PatchParams::default().validation_strict(), &Patch::Merge(patch))
                    .await
                    .doing(format_args!("edit {id}"))?,
            ),
            Edit::Delete { .. } => {
                api.delete(&id.name, &DeleteParams::background()).await.doing(format_args!("delete {id}"))?.left()
            }
        };
        let version = stored.and_then(|stored| stored.resource_version()?.parse().ok()).unwrap_or_default();
        let mut scene = self.stage.scene();
        scene.resource_version = scene.resource_version.max(version);
        Ok(())
    }
}
