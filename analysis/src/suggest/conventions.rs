//! The rules that follow from Kubernetes' API conventions, with the exceptions that healthy operators need.

use fencepost_protocol::guard::Target;
use serde_json::{Value, json};

use super::{
    draft::{SuggestedRule, Suggestion},
    exception::{Exception, OBSERVED},
};

/// An `observedGeneration` anywhere else is often a copy of another object's.
pub(super) const CONDITIONS_OBSERVED: &str = "/status/conditions/(type)/observedGeneration";

/// The fields of a status that hold an object's phase.
pub(super) const PHASE_FIELDS: [&str; 2] = ["phase", "state"];
/// The phases in which work has ended well, for where no recording can show that.
const SUCCESSES: [&str; 5] = ["Complete", "Completed", "Done", "Finished", "Succeeded"];
/// Work that has failed is often tried again.
const FAILURES: [&str; 5] = ["Aborted", "Canceled", "Cancelled", "Error", "Failed"];

/// An object with one of these phases is kept running, so it may leave any other.
const STEADY_PHASES: [&str; 7] = ["Active", "Available", "Bound", "Healthy", "Idle", "Ready", "Waiting"];

/// The advice for a rule that cannot tell an edit.
pub(super) const REMOVE_IF_EDITS_RERUN: &str = "Remove it if an edit of the spec makes the operator run again.";

pub(super) fn is_steady(phase: &str) -> bool {
    STEADY_PHASES.iter().any(|known| known.eq_ignore_ascii_case(phase))
}

/// Whether an object that rests in a state of this name is still at work.
pub(super) fn is_kept_up(state: &str) -> bool {
    is_steady(state) || state.eq_ignore_ascii_case("Running")
}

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
        finished.unless.push(Exception::UnseenEdit);
        Self::new(target, vec![fence(), not_older(OBSERVED), not_older(CONDITIONS_OBSERVED), finished])
    }
}

pub(super) fn fence() -> SuggestedRule {
    let reason =
        "A status that was worked out for an old spec does not land, if its writer sends the generation that it read.";
    SuggestedRule::new("fresh", ("fence", json!({})), reason)
}

/// A condition need not have a generation, so the value may go.
pub(super) fn not_older(path: &'static str) -> SuggestedRule {
    let (name, what) = if path == OBSERVED { ("not-older", "status") } else { ("conditions-not-older", "condition") };
    let reason = format!("A {what} for an older spec does not replace one for a newer. The value may be removed.");
    SuggestedRule {
        unless: vec![Exception::FirstValue(path)],
        ..SuggestedRule::new(name, ("generation", json!({"path": path, "allowMissing": true})), &reason)
    }
}

/// The same rule for a generation that is kept in a string.
pub(super) fn not_older_as_string(path: &'static str) -> SuggestedRule {
    let mut rule = not_older(path);
    rule.unless.push(Exception::AboveGeneration(path));
    rule.evidence.push("The value is a string, so each write that changes it goes to the webhook.".to_owned());
    rule
}

/// The rule that `/status/FIELD` never leaves `phases`, which are called `what`. A retry may clear the phase.
pub(super) fn stays(field: &str, phases: Vec<Value>, what: &str) -> SuggestedRule {
    let reason = "No other phase follows a terminal one. The field may be removed, as in a retry.";
    terminal(&format!("{field}-stays-{what}"), field, phases, reason)
}

/// The rule that the condition of this type stays True.
pub(super) fn stays_true(condition: &str) -> SuggestedRule {
    let field = format!("conditions/(type={condition})/status");
    let reason = format!("The condition {condition} stays True. It may be removed.");
    terminal(&format!("stays-{condition}"), &field, vec![json!("True")], &reason)
}

fn terminal(name: &str, field: &str, values: Vec<Value>, reason: &str) -> SuggestedRule {
    let check = json!({"path": format!("/status/{field}"), "terminal": Value::Array(values), "allowMissing": true});
    SuggestedRule { unless: vec![Exception::Deleting], ..SuggestedRule::new(name, ("transitions", check), reason) }
}
