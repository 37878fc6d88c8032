//! `fencepost approve`, `fencepost rerun` and `fencepost adopt`, which each edit a JobRecord.

pub(crate) mod adopt;
pub(crate) mod approve;
pub(crate) mod record;
pub(crate) mod rerun;
