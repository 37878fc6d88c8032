//! Chooses what to play next, and confirms what a trial has shown.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use fencepost_analysis::search::{
    Cause, Difference, Edit, Finding, Mask, Play, Rank, Reference, State, Subject, Trial, Workload, judge, plan,
    workloads,
};
use serde_json::Value;

use super::{
    pace::{self, Pace},
    player::{Player, Refused, Script, Twist},
    results::{Outcome, Results},
};

/// A trial is compared with this many clean runs before anything is reported.
const CLEAN_RUNS: usize = 3;
/// A cause that its reruns have failed to show this often is given up.
const MOST_ATTEMPTS: usize = 2;
/// How often a replay plays its trial, if the fault does not occur or the finding does not show.
const REPLAYS: usize = 2;
/// How many workloads get a clean run after the search, for the sake of the guards.
const MOST_LATE_WORKLOADS: usize = 12;

enum Work {
    Explore(Workload),
    /// With the index of its workload's clean runs.
    Try(Trial, usize),
}

/// The workload with no edit.
fn creation() -> Workload {
    Workload { name: "create the samples".to_owned(), edits: Vec::new() }
}

pub(crate) struct Explorer<'a> {
    pub(super) player: &'a mut Player,
    pub(super) results: &'a mut Results,
    /// By rank, and then in the order of planning.
    queue: BTreeMap<(Rank, usize), Work>,
    planned: usize,
    /// The clean runs of each workload, and its pace.
    pub(super) references: Vec<Reference>,
    pub(super) paces: Vec<Pace>,
    unconfirmed: HashMap<Cause, usize>,
    /// In a replay, the worst difference that the trial showed when it was found.
    known: Option<Difference>,
}

impl<'a> Explorer<'a> {
    pub(crate) fn new(player: &'a mut Player, results: &'a mut Results) -> Self {
        Self {
            player,
            results,
            queue: BTreeMap::new(),
            planned: 0,
            references: Vec::new(),
            paces: Vec::new(),
            unconfirmed: HashMap::new(),
            known: None,
        }
    }

    /// Searches until all has been played, until `deadline`, or with `fail_fast` until the first finding.
    pub(crate) async fn search(&mut self, deadline: Instant, fail_fast: bool) -> Result<()> {
        self.explore_samples().await?;
        while Instant::now() < deadline && (!fail_fast || self.results.findings.is_empty()) {
            match self.queue.pop_first() {
                Some((_, Work::Explore(workload))) => self.explore(workload).await?,
                Some((_, Work::Try(trial, reference))) => self.try_trial(trial, reference).await?,
                None => break,
            }
            self.count_what_is_left();
        }
        Ok(())
    }

    /// Plays the clean runs that say most about how children follow their owner, if the search has stopped before them.
    pub(super) async fn explore_stated_workloads(&mut self) -> Result<()> {
        let is_stated = |(rank, _): &(Rank, usize), work: &mut Work| {
            *rank <= Rank::StatedWorkload && matches!(work, Work::Explore(_))
        };
        let stated: Vec<_> = self.queue.extract_if(.., is_stated).take(MOST_LATE_WORKLOADS).collect();
        for (_, work) in stated {
            if let Work::Explore(workload) = work {
                self.explore(workload).await?;
            }
        }
        self.count_what_is_left();
        Ok(())
    }

    pub(crate) fn has_findings(&self) -> bool {
        !self.results.findings.is_empty()
    }

    fn add(&mut self, rank: Rank, work: Work) {
        self.planned += 1;
        self.queue.insert((rank, self.planned), work);
    }

    fn count_what_is_left(&mut self) {
        let trials = self.queue.values().filter(|work| matches!(work, Work::Try(..))).count();
        self.results.progress(trials, self.queue.len() - trials);
    }

    fn mask(&self) -> Mask {
        self.player.stage.scene().mask.clone()
    }

    async fn play(&mut self, name: &str, script: Script<'_>) -> Result<Play> {
        let log = self.results.next_log(name);
        let play = self.player.play(script, &log).await?;
        self.results.count_writes(&play);
        Ok(play)
    }

    /// The states in which the clean runs have ended each step. Step 0 is the same in all workloads.
    fn goals(&self, reference: usize, steps: usize) -> Vec<Vec<State>> {
        let mask = self.mask();
        let of = |step| {
            self.references
                .get(if step == 0 { 0 } else { reference })
                .map(|it| it.states(step, &mask))
                .unwrap_or_default()
        };
        if self.references.is_empty() { Vec::new() } else { (0..=steps).map(of).collect() }
    }

    /// Plays with no fault. What never stops changing is masked, and then it plays again.
    async fn play_clean(&mut self, edits: &[Edit], reference: usize, twist: Twist<'_>) -> Result<Play> {
        let window = if self.references.is_empty() { pace::FIRST_WINDOW } else { self.player.pace.long_window() };
        let goals = self.goals(reference, edits.len());
        let script = Script { edits, twist, goals: &goals, window, is_patient: false, is_decided: None };
        let mut play = self.play("clean", script).await?;
        let is_restless = play.steps.first().is_some_and(|step| step.is_restless);
        if is_restless && self.player.stage.scene().mask.learn_routine(&play, play.length / 4) {
            play = self.play("clean", script).await?;
        }
        self.learn(&play, reference, edits.len() + 1);
        if let Twist::None = twist {
            let mut at_start = play.writes.iter().filter(|write| write.step == 0);
            let first_write =
                play.steps.first().and_then(|step| at_start.find_map(|write| write.at.checked_sub(step.at)));
            let pause = self.mask().longest_pause(&play);
            self.player.pace.learn(pause, first_write.unwrap_or_default());
        }
        Ok(play)
    }

    /// Masks what differs from the first clean run in the first `steps` steps, which have had no fault.
    fn learn(&self, play: &Play, reference: usize, steps: usize) {
        let mut mask = self.mask();
        for step in (0..steps.min(play.steps.len())).take_while(|step| !play.steps[*step].is_restless) {
            let first =
                self.references.get(if step == 0 { 0 } else { reference }).and_then(|it| it.cleans_to(step).next());
            if let Some(first) = first {
                mask.learn([first, play], step);
            }
        }
        self.player.stage.scene().mask = mask;
    }

    /// Only creates the samples. That shows the operator's pace, and gives the objects that the workloads edit.
    async fn explore_samples(&mut self) -> Result<()> {
        let clean = self.play_clean(&[], 0, Twist::None).await?;
        ensure!(!clean.steps[0].is_restless, "the operator never settles on the samples, even with no fault");
        let samples = &self.player.samples;
        let mut all = Vec::new();
        for (index, (sample, details)) in samples.first.iter().zip(&samples.details).enumerate() {
            let is_watched = clean.watched.contains(&sample.id.resource);
            all.extend(workloads(&Subject {
                index,
                name: sample.id.to_string(),
                versions: &details.versions,
                settled: clean.object_at(&sample.id, u64::MAX).unwrap_or(&Value::Null),
                schema: details.schema.as_ref().map(|schema| &schema.root).filter(|_| is_watched),
            }));
        }
        self.accept(&creation(), clean);
        for (rank, workload) in all {
            self.add(rank, Work::Explore(workload));
        }
        self.count_what_is_left();
        Ok(())
    }

    /// An edit that is refused, that changes nothing or that never settles is dropped, with those after it.
    async fn explore(&mut self, mut workload: Workload) -> Result<()> {
        self.player.pace = self.paces[0];
        let (mut clean, mut why) = match self.play_clean(&workload.edits, self.references.len(), Twist::None).await {
            Ok(clean) => (clean, None),
            Err(error) => (*error.downcast::<Refused>()?.play, Some("refused")),
        };
        if let Some(step) = clean.steps.iter().position(|step| step.is_restless) {
            clean.steps.truncate(step);
            why = Some("never settled");
        }
        workload.edits.truncate(clean.steps.len().saturating_sub(1));
        if !(1..clean.steps.len()).any(|step| clean.has_reacted_in(step)) {
            workload.edits.clear();
            why = why.or(Some("changed nothing"));
        }
        self.rank_the_creation_again();
        self.results.count_dropped(why);
        if !workload.edits.is_empty() {
            self.accept(&workload, clean);
        }
        Ok(())
    }

    /// Its trials were planned from one clean run, and it takes two to see that the operator makes up a name.
    fn rank_the_creation_again(&mut self) {
        let ranked = plan(&creation(), &self.references[0].cleans[0], &self.mask());
        let waiting: Vec<_> = self.queue.extract_if(.., |_, work| matches!(work, Work::Try(_, 0))).collect();
        for ((rank, order), work) in waiting {
            let now = ranked.iter().find(|(_, trial)| matches!(&work, Work::Try(own, _) if own == trial));
            self.queue.insert((now.map_or(rank, |(rank, _)| *rank), order), work);
        }
    }

    fn accept(&mut self, workload: &Workload, clean: Play) {
        for (rank, trial) in plan(workload, &clean, &self.mask()) {
            self.add(rank, Work::Try(trial, self.references.len()));
        }
        self.results.count_workload(&clean);
        self.paces.push(self.player.pace);
        self.references.push(Reference { cleans: vec![clean], ends: Vec::new() });
    }

    /// Gives `None` if the fault did not occur.
    pub(super) async fn play_trial(
        &mut self,
        trial: &Trial,
        reference: usize,
        is_patient: bool,
    ) -> Result<Option<Play>> {
        let Some(play) = self.play_workload(trial, Twist::Fault(&trial.fault), reference, is_patient).await? else {
            return Ok(None);
        };
        self.learn(&play, reference, play.steps_before(&trial.fault));
        Ok(Some(play).filter(|play| play.fault_at.is_some()))
    }

    /// Plays the edits of a trial, and learns nothing from that. Gives `None` if the API server refuses one.
    pub(super) async fn play_workload(
        &mut self,
        trial: &Trial,
        twist: Twist<'_>,
        reference: usize,
        is_patient: bool,
    ) -> Result<Option<Play>> {
        let goals = self.goals(reference, trial.last_step());
        let window = self.player.pace.long_window();
        let name = if matches!(twist, Twist::Fault(_)) { "trial" } else { "clean" };
        let shows_known = self.known.clone().filter(|known| !known.harm.may_heal()).map(|known| {
            let cleans = self.references[reference].clone();
            let mask = self.mask();
            move |play: &Play| judge(trial, play, &cleans, &mask).iter().any(|it| it.is_like(&known))
        });
        let is_decided = shows_known.as_ref().map(|shows| shows as &dyn Fn(&Play) -> bool);
        match self
            .play(name, Script { edits: &trial.edits, twist, goals: &goals, window, is_patient, is_decided })
            .await
        {
            Ok(play) => Ok(Some(play)),
            Err(error) => error.downcast::<Refused>().map(|_| None),
        }
    }

    pub(super) fn judge(&self, trial: &Trial, play: &Play, reference: usize) -> Vec<Difference> {
        let mut differences = judge(trial, play, &self.references[reference], &self.mask());
        if self.known.as_ref().is_some_and(|known| !differences.iter().any(|it| it.counts_beside(known))) {
            differences.clear();
        }
        differences
    }

    async fn try_trial(&mut self, trial: Trial, reference: usize) -> Result<()> {
        let began = Instant::now();
        self.player.pace = self.paces[reference];
        let outcome = match self.play_trial(&trial, reference, false).await? {
            Some(play) => self.confirm(&trial, &play, reference).await?,
            None => Outcome::NoFault,
        };
        self.results.count_trial(trial, outcome, began.elapsed());
        Ok(())
    }

    /// Gives the outcome of a play that needs no more runs: it shows nothing, or nothing new.
    fn dismiss(&mut self, trial: &Trial, play: &Play, reference: usize) -> Option<Outcome> {
        let differences = self.judge(trial, play, reference);
        let Some(worst) = differences.first() else { return Some(Outcome::Clean) };
        let cause = Cause::of(trial, worst, play);
        let is_given_up = self.unconfirmed.get(&cause).is_some_and(|attempts| *attempts >= MOST_ATTEMPTS);
        self.results.repeat(&cause).or(is_given_up.then_some(Outcome::Unconfirmed))
    }

    /// More clean runs are played only once a trial differs from the first, which few trials do.
    async fn confirm(&mut self, trial: &Trial, play: &Play, reference: usize) -> Result<Outcome> {
        loop {
            if let Some(outcome) = self.dismiss(trial, play, reference) {
                return Ok(outcome);
            }
            if !self.add_control(trial, play.length, reference).await? {
                break;
            }
        }
        let first = self.judge(trial, play, reference);
        let rerun = self.play_trial(trial, reference, first[0].harm.may_heal()).await?;
        let mut differences = rerun.as_ref().map(|rerun| self.judge(trial, rerun, reference)).unwrap_or_default();
        // What may heal counts only after a patient rerun.
        differences.retain(|again| {
            first.iter().any(|it| it.is_like(again)) && (first[0].harm.may_heal() || !again.harm.may_heal())
        });
        let Some(rerun) = rerun.filter(|_| !differences.is_empty()) else {
            *self.unconfirmed.entry(Cause::of(trial, &first[0], play)).or_default() += 1;
            self.results.log_unconfirmed(&first, play, self.player);
            return Ok(Outcome::Unconfirmed);
        };
        Ok(self.results.add(
            Finding { trial: trial.clone(), differences, play: rerun, repeats: 0 },
            reference,
            self.player,
        ))
    }

    /// Plays one more of the runs that a trial is compared with. Returns false if there are enough.
    async fn add_control(&mut self, trial: &Trial, length: Duration, index: usize) -> Result<bool> {
        let step = trial.last_step();
        let reference = &self.references[index];
        let has_end = |steps| reference.ends.iter().any(|(of, play)| *of == step && play.steps.len() == steps);
        let twist = if trial.is_overtaken() && !has_end(step + 1) {
            Twist::SkipAStep
        } else if reference.cleans_to(step).count() < CLEAN_RUNS - 1 {
            Twist::None
        } else if !has_end(step + 2) {
            // What comes by the clock, or with any new reconcile, would come in a trial too.
            Twist::LingerAndRestart(length)
        } else {
            return Ok(false);
        };
        let mut play = match twist {
            Twist::SkipAStep => {
                let goals = self.goals(index, step);
                let window = self.player.pace.long_window();
                self.play(
                    "clean",
                    Script { edits: &trial.edits, twist, goals: &goals, window, is_patient: false, is_decided: None },
                )
                .await?
            }
            _ => self.play_clean(&trial.edits, index, twist).await?,
        };
        let reference = &mut self.references[index];
        if !matches!(twist, Twist::None) {
            reference.ends.push((step, play.clone()));
        }
        if !matches!(twist, Twist::SkipAStep) {
            play.steps.truncate(step + 1);
            reference.cleans.push(play);
        }
        Ok(true)
    }

    /// Plays one trial from a file. `known` is the worst difference that it showed when it was found.
    pub(crate) async fn replay(&mut self, trial: Trial, known: &Difference) -> Result<()> {
        self.known = Some(known.clone());
        // The file has the operator's pace, so the first run need not be slow.
        self.references.push(Reference::default());
        let clean = self.play_clean(&trial.edits, 0, Twist::None).await?;
        ensure!(
            clean.steps.iter().all(|step| !step.is_restless),
            "the operator never settles in this workload, even with no fault"
        );
        self.results.count_workload(&clean);
        self.references[0].cleans.push(clean);
        let began = Instant::now();
        let mut outcome = Outcome::NoFault;
        for _ in 0..REPLAYS {
            let Some(play) = self.play_trial(&trial, 0, known.harm.may_heal()).await? else { continue };
            let mut differences = self.judge(&trial, &play, 0);
            if differences.iter().any(|it| it.harm == known.harm && it.object == known.object) {
                // The play may have been cut short, and then its end says nothing.
                differences.retain(|it| known.harm.may_heal() || !it.harm.may_heal());
                differences.sort_by_key(|it| !it.is_like(known));
                outcome =
                    self.results.add(Finding { trial: trial.clone(), differences, play, repeats: 0 }, 0, self.player);
            } else {
                outcome = self.confirm(&trial, &play, 0).await?;
            }
            if !self.results.findings.is_empty() {
                break;
            }
        }
        if outcome == Outcome::NoFault {
            bail!("the trial's fault cannot occur, so it is of another operator. {}", trial.fault_in_words());
        }
        self.results.count_trial(trial, outcome, began.elapsed());
        Ok(())
    }
}
