//! Checks the promises against what was stored and answered. It is written from the docs, and calls none of Fencepost.

mod children;
mod deletions;
pub mod hashes;
mod holds;
mod jobs;
mod runs;
mod status;

use std::{collections::BTreeMap, fmt};

use data_encoding::BASE64;

use super::{
    children::ChildWrite,
    faults::Fault,
    history::History,
    tasks::{Request, SECRET},
    writers::{Answer, Write},
};

pub struct Evidence {
    pub history: History,
    pub writes: Vec<Write>,
    pub child_writes: Vec<ChildWrite>,
    pub requests: Vec<Request>,
    pub faults: BTreeMap<Fault, usize>,
    /// Those of all Fencepost processes.
    pub logs: String,
}

macro_rules! promises {
    ($($name:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Promise { $($name),* }

        impl Promise {
            pub fn all() -> impl Iterator<Item = Self> {
                [$(Self::$name),*].into_iter()
            }
        }
    };
}

promises!(
    FenceHolds,
    GenerationHolds,
    MonotonicHolds,
    TransitionsHold,
    FreezeHolds,
    RequireHolds,
    QuietHolds,
    OneClaimantWins,
    ReadFromHolds,
    ReadFromJobHolds,
    AfterJobHolds,
    OnlyTheLeaderWrites,
    AnswersAreTrue,
    HealthyWritesAreStoredAsSent,
    NoWrongRefusal,
    HealthyWritesOutliveTheWebhook,
    ExcusedWritesPass,
    AnnotationsAreStripped,
    StampedWithLiveConfig,
    StampHasBothWorkloadHashes,
    StampIsKept,
    SuccessOnlyOnStampedConfig,
    SupersededJobsShowNoSuccess,
    NoWrongSupersession,
    RecordedOnceAndFirst,
    RecordTellsTheTruth,
    UpToDateIsRight,
    ClaimBeforeStart,
    OneJobAtATime,
    NoPlanTwiceUnasked,
    NoV1PlanRunsAgain,
    JobsStartInOrder,
    NoWrongSkip,
    NoWrongDenial,
    OnlyApprovedPlansStart,
    PinnedPodsReadTheStamp,
    NoJobIsSuspended,
    HeldJobsHaveNoStartTime,
    RunningJobsHaveNoFinalizer,
    FinalizerKeepsHeldAndEndedJobs,
    NoSuspendedFalse,
    NoWrongDeletion,
    NoReplacementOverlaps,
    WarnOnlyObserves,
    KeepHolds,
    NeedsOwnerHolds,
    ForbidHolds,
    ForbiddenUpdatesDoNotLand,
    UniqueHolds,
    OnlyNeededChildrenAreKept,
    NoWrongRefusalOfACreate,
    NoWrongRefusalOfAnUpdate,
    OnlyDuplicatesAreRefused,
    OtherWritersPass,
    ChildAnswersAreTrue,
    SecretsAppearNowhere,
    NothingPanics
);

/// For each promise: how many cases it was checked on, and those that break it.
#[derive(Default)]
pub struct Findings(BTreeMap<Promise, (usize, Vec<String>)>);

impl Findings {
    fn check(&mut self, promise: Promise, holds: bool, case: impl FnOnce() -> String) {
        let (cases, breaches) = self.0.entry(promise).or_default();
        *cases += 1;
        breaches.extend((!holds).then(case));
    }

    /// How often each promise is broken, if it is.
    pub fn broken(&self) -> BTreeMap<Promise, usize> {
        let counts = self.0.iter().map(|(promise, (_, breaches))| (*promise, breaches.len()));
        counts.filter(|(_, count)| *count > 0).collect()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for promise in Promise::all() {
            let (cases, breaches) = self.0.get(&promise).cloned().unwrap_or_default();
            writeln!(f, "{:32} {cases:7} cases {:5} broken", format!("{promise:?}"), breaches.len())?;
            breaches.iter().take(20).try_for_each(|case| writeln!(f, "    {case}"))?;
        }
        Ok(())
    }
}

pub fn all(evidence: &Evidence) -> Findings {
    let mut findings = Findings::default();
    status::check(evidence, &mut findings);
    jobs::check(evidence, &mut findings);
    children::check(evidence, &mut findings);

    let forms = [SECRET.to_owned(), BASE64.encode(SECRET.as_bytes())];
    let clean = |text: &str| !forms.iter().any(|form| text.contains(form));
    findings.check(Promise::SecretsAppearNowhere, clean(&evidence.logs), || "in a log".to_owned());
    for prefix in ["jobs/", "fencepost.dev/jobrecords/", "events/", "configmaps/"] {
        for version in evidence.history.lives(prefix).flatten() {
            let case = || format!("in {prefix} at {}", version.at);
            findings.check(Promise::SecretsAppearNowhere, clean(&version.object.to_string()), case);
        }
    }
    for line in evidence.logs.lines() {
        findings.check(Promise::NothingPanics, !line.contains("panicked"), || line.to_owned());
    }
    findings
}

impl Evidence {
    pub fn summary(&self) -> String {
        let answers = count_answers(self.writes.iter().map(|write| write.answer));
        let child_answers = count_answers(self.child_writes.iter().map(|write| write.answer));
        let mut outcomes = BTreeMap::<_, usize>::new();
        for life in self.history.lives("jobs/") {
            let outcome = life.iter().find_map(|version| jobs::stamp(&version.object, "outcome").as_str());
            *outcomes.entry(outcome.unwrap_or("none")).or_default() += 1;
        }
        format!(
            "{} status writes: {answers:?}\n{} writes of children: {child_answers:?}\n{} Jobs: {outcomes:?}\n{} faults: {:?}\n",
            self.writes.len(),
            self.child_writes.len(),
            outcomes.values().sum::<usize>(),
            self.faults.values().sum::<usize>(),
            self.faults
        )
    }
}

fn count_answers(answers: impl Iterator<Item = Answer>) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    for answer in answers {
        let kind = match answer {
            Answer::Stored(_) => "stored",
            Answer::Stopped(_) => "denied or dropped",
            Answer::Outage(_) => "failed with the webhook down",
            Answer::Unknown => "failed otherwise",
        };
        *counts.entry(kind).or_default() += 1;
    }
    counts
}
