//! What Fencepost must know about Velero.
//!
//! Velero restores an object without its UID, its owners and its `generateName`, and by default without its status. It
//! restores an unfinished pod before the pod's Job, and that pod then runs its program again.

/// Velero puts this label on all that it restores.
pub(crate) const RESTORE_LABEL: &str = "velero.io/restore-name";
/// Velero does not back up an object that has this label with the value `true`.
pub(crate) const EXCLUDE_LABEL: &str = "velero.io/exclude-from-backup";
/// Where a Job gives that label to its pods.
pub(crate) const EXCLUDE_PODS: [&str; 5] = ["spec", "template", "metadata", "labels", EXCLUDE_LABEL];
