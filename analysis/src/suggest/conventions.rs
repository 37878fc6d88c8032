//! The rules that follow from Kubernetes' API conventions, with the exceptions that healthy operators need.

use fencepost_protocol::guard::Target;
use serde_json::{Value, json};

use super::draft::{SuggestedRule, Suggestion};

pub(super) const OBSERVED: &str = "/status/observedGeneration";
/// An `observedGeneration` anywhere else is often a copy of another object's.
pub(super) const CONDITIONS_OBSERVED: &str = "/status/conditions/(type)/observedGeneration";

/// The fields of a status that hold an object's phase.
pub(super) const PHASE_FIELDS: [&str; 2] = ["phase", "state"];
/// The phases in which work has ended well. Work that has failed is often tried again.
const SUCCESSES: [&str; 5] = ["Complete", "Completed", "Done", "Finished", "Succeeded"];
const FAILURES: [&str; 5] = ["Aborted", "Canceled", "Cancelled", "Error", "Failed"];

pub(super) fn is_success(phase: &str) -> bool {
    SUCCESSES.iter().any(|known| known.eq_ignore_ascii_case(phase))
}

pub(super) fn is_failure(phase: &str) -> bool {
    FAILURES.iter().any(|known| known.eq_ignore_ascii_case(phase))
}

impl Suggestion {
    /// The rules that need no knowledge of the kind. A rule does nothing if the objects lack its field.
    pub fn from_conventions(target: &Target) -> Self {
        let mut finished = stays("phase", SUCCESSES.map(Value::from).into(), "finished");
        finished.unless.push(has_unseen_edit());
        Self::new(target, vec![fence(), not_older(OBSERVED), not_older(CONDITIONS_OBSERVED), finished])
    }
}

pub(super) fn fence() -> SuggestedRule {
    let reason =
        "A status that was worked out for an old spec does not land, if its writer sends the generation that it read.";
    SuggestedRule::new("fresh", ("fence", json!({})), reason)
}

/// A condition need not have a generation, and a restored status brings that of the object which was backed up.
pub(super) fn not_older(path: &str) -> SuggestedRule {
    let (name, what) = if path == OBSERVED { ("not-older", "status") } else { ("conditions-not-older", "condition") };
    let reason = format!("A {what} for an older spec does not replace one for a newer. A first value is not judged.");
    SuggestedRule {
        unless: vec![json!({"path": path, "of": "Old", "operator": "DoesNotExist"})],
        ..SuggestedRule::new(name, ("generation", json!({"path": path, "allowMissing": true})), &reason)
    }
}

/// The rule that `/status/FIELD` never leaves `phases`, which are called `what`. A retry may clear the phase.
pub(super) fn stays(field: &str, phases: Vec<Value>, what: &str) -> SuggestedRule {
    let check = json!({"path": format!("/status/{field}"), "terminal": Value::Array(phases), "allowMissing": true});
    let reason = "This phase is final, unless it is cleared or the object is being deleted.";
    SuggestedRule {
        unless: vec![is_being_deleted()],
        ..SuggestedRule::new(&format!("{field}-stays-{what}"), ("transitions", check), reason)
    }
}

pub(super) fn is_being_deleted() -> Value {
    json!({"path": "/metadata/deletionTimestamp", "operator": "Exists"})
}

/// The predicate that the stored status is for an earlier spec. An operator may run again after an edit.
pub(super) fn has_unseen_edit() -> Value {
    json!({"path": OBSERVED, "of": "Old", "operator": "LessThan", "valueFrom": {"path": "/metadata/generation"}})
}

/// The same exception for a status that does not say which spec it is for.
pub(super) fn was_ever_edited() -> Value {
    json!({"path": "/metadata/generation", "operator": "NotIn", "values": ["1"]})
}
