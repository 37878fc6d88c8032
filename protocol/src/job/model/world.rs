//! The state of one task: its config, its Jobs with one pod each, their record, and what has been seen to happen.

use super::intern::Interned;
use crate::job::{
    Job,
    record::Record,
    settle::{Propagation, Step},
};

/// The most Jobs that a world can have. A Job's index is also its UID, and gives the order of creation.
pub(super) const JOBS: usize = 3;

/// The content of the ConfigMap. All Jobs have one workload, so this also says which plan a Job has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Config {
    #[default]
    A,
    B,
}

/// The key with which Secrets are hashed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Key {
    #[default]
    Original,
    Lost,
    New,
}

/// All that a read of the sources depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Sources {
    pub(super) config: Config,
    pub(super) key: Key,
    /// Whether the application has been deleted and installed again, which undoes the work of its Jobs.
    pub(super) reinstalled: bool,
}

/// What a backup holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Backup {
    pub(super) first_job: Interned<Job>,
    pub(super) record: Option<Interned<Record>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Pod {
    #[default]
    None,
    Running,
    Succeeded,
    Failed,
}

/// A Job and its pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    /// `None` before the Job is created, and after it has gone.
    pub(super) job: Option<Interned<Job>>,
    pub(super) pod: Pod,
    /// Whether the Job's deletion waits for its pod.
    pub(super) foreground: bool,
    pub(super) seen: SeenOfJob,
}

/// What has happened to a Job, whatever its stamp and its record say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct SeenOfJob {
    /// Its creator has suspended it, and has not resumed it.
    pub(super) paused: bool,
    /// The first Job could not start at some time since this one was created.
    pub(super) may_pass_the_first: bool,
    /// It was waiting when `hold.timeout` passed.
    pub(super) overdue: bool,
    pub(super) started: bool,
    /// It started without a claim: under `Warn`, or by hand.
    pub(super) unclaimed: bool,
    /// The controller has found it running on another config than the live one.
    pub(super) found_superseded: bool,
    /// It ended before anyone deleted it, or another Job has had the claim after it.
    pub(super) must_be_recorded: bool,
    pub(super) times_recorded: u8,
}

/// What has happened to the task, whatever its record says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Seen {
    pub(super) last_start: Option<Start>,
    /// What the last Job whose success counted was stamped with.
    pub(super) last_success: Option<(Config, Key)>,
    /// Whether each [`Config`] has ever started, or been adopted.
    pub(super) has_run: [bool; 2],
    /// Whether the work of each [`Config`] is done.
    pub(super) is_done: [bool; 2],
    /// Whether each [`Config`] has ever been approved.
    pub(super) ever_approved: [bool; 2],
    /// Whether each [`Config`] has been approved since it last started.
    pub(super) freshly_approved: [bool; 2],
    /// The approval that stands, and whether it is by a `v1` hash.
    pub(super) approval: Option<(Config, bool)>,
    pub(super) unused_reruns: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Start {
    /// The Job, or `None` for an adoption.
    pub(super) index: Option<usize>,
    pub(super) config: Config,
    pub(super) succeeded: bool,
}

/// The promises that have been broken on the way to a world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "there is one for each promise")]
pub(super) struct Broken {
    pub(super) unpermitted_start: bool,
    pub(super) repeat: bool,
    pub(super) overlap: bool,
    pub(super) order: bool,
    pub(super) superseded_success: bool,
    pub(super) wrong_skip: bool,
}

/// How many more times users may do each thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Budget {
    pub(super) jobs: u8,
    pub(super) config_edits: u8,
    pub(super) other_acts: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct World {
    pub(super) sources: Sources,
    /// Whether the guard has been edited, or an odd number of times.
    pub(super) guard_is_edited: bool,
    pub(super) backup: Option<Backup>,
    /// Whether the cluster has been lost, and a new one is made from the backup.
    pub(super) is_restored: bool,
    /// Whether the first Job's ConfigMap cannot be copied.
    pub(super) pin_fails: bool,
    /// Whether the clock has jumped past `hold.timeout`, which it does once.
    pub(super) late: bool,
    pub(super) slots: [Slot; JOBS],
    pub(super) record: Option<Interned<Record>>,
    pub(super) budget: Budget,
    pub(super) seen: Seen,
    pub(super) broken: Broken,
}

impl World {
    pub(super) fn job(&self, index: usize) -> Option<Interned<Job>> {
        self.slots[index].job
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = Interned<Job>> {
        self.slots.iter().filter_map(|slot| slot.job)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Event {
    User(Act),
    FailPod(usize),
    /// The Job controller, the kubelet or the garbage collector takes its next step for a Job.
    Kubernetes(usize),
    /// The prompt controller takes its next step for a Job.
    Settle(usize),
    /// It takes its next step for the record.
    Upkeep,
    /// It replaces a lost key.
    CreateKey,
    /// The backup tool creates the record, unless one exists.
    RestoreRecord,
}

/// Something that happens only as often as the [`Budget`] allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Act {
    Create,
    EditConfig,
    Approve,
    Rerun,
    Resume(usize),
    /// The Job's manifest is applied again, with its `parallelism: 1`.
    Reapply(usize),
    Delete(usize, Propagation),
    DeleteKey,
    RepairPinning,
    PassTimeout,
    Adopt,
    EditGuard,
    Reinstall,
    BackUp,
    Restore,
    /// The Job gets its `parallelism: 1` while the webhook is unregistered.
    StartByHand(usize),
}

/// A write that a controller has decided on, and the index of the Job that it is for.
pub(super) type Write = (usize, Interned<Step>);
