//! The webhook's decisions about writes to a record.

use serde_json::{Value, json};

use super::spec::JobRecordSpec;
use crate::{Refusal, json};

/// Clears the spec of a new record. The right to create one, or to restore it from a backup, is not the right to
/// approve.
pub fn unapproved(sent: &Value) -> Value {
    let mut cleared = sent.clone();
    json::put(&mut cleared, &["spec"], Some(json!(JobRecordSpec::default())));
    cleared
}

/// Refuses a write to a record's status by anyone but the controller. The pre-filter lets through those who may `restore`.
pub fn check_status_writer(writer: &str, controller: &str) -> Result<(), Refusal> {
    if writer == controller {
        return Ok(());
    }
    Err(Refusal::forbidden(
        "only Fencepost's controller writes a JobRecord's status, or whoever has the verb restore on jobrecords. \
         To permit another run, raise spec.rerun.",
    ))
}
