//! Why Fencepost fails a Job.

use std::fmt;

/// Each is the `reason` of the conditions with which the Job fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    /// Its config or its plan changed after it was too late to stamp it again.
    ConfigSuperseded,
    /// It was held past `hold.timeout`, or lacked a source until its `activeDeadlineSeconds`.
    HeldTooLong,
    /// A newer Job of its task has taken its place, under `whenBusy: Replace`.
    Replaced,
    /// It is suspended in a queue and may not start again, so it would keep its quota for ever.
    NotResumable,
    /// Its record is that of another task with the same name.
    TaskNameClash,
}

impl Failure {
    pub(crate) const ALL: [Self; 5] =
        [Self::ConfigSuperseded, Self::HeldTooLong, Self::Replaced, Self::NotResumable, Self::TaskNameClash];
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
