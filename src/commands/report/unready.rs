//! Why a guard is not in force, by its Ready condition.

use serde_json::Value;

/// The fix for anything that the controller should have done by now.
pub(crate) const CHECK_THE_CONTROLLER: &str = "Check that the controller runs, and read its log: `kubectl logs deploy/fencepost-controller` in Fencepost's namespace.";

/// A guard that is not Ready at its current generation.
pub(crate) struct Unready {
    /// The condition's reason. It is empty until the controller has registered the guard.
    pub(crate) reason: String,
    pub(crate) problem: String,
    pub(crate) fix: String,
}

impl Unready {
    /// Checks a stored guard of any kind.
    pub(crate) fn of(stored: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let guard = format!("{} {}", text(&stored["kind"]), text(&stored["metadata"]["name"]));
        let ready = &stored["status"]["conditions"][0];
        if ready.is_null() || stored["status"]["observedGeneration"] != stored["metadata"]["generation"] {
            let problem = format!("the controller has not registered {guard} as it is now");
            return Some(Self { reason: String::new(), problem, fix: CHECK_THE_CONTROLLER.to_owned() });
        }
        let reason = text(&ready["reason"]);
        let problem = format!("{guard} is not Ready: {reason}");
        (ready["status"] != "True").then(|| Self { reason, problem, fix: text(&ready["message"]) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(generation: i64, ready: &str, reason: &str) -> Value {
        json!({"observedGeneration": generation, "conditions": [{"status": ready, "reason": reason, "message": "Mend it."}]})
    }

    #[test]
    fn a_guard_must_be_ready_at_its_current_generation() {
        let unregistered = Some(("the controller has not registered JobGuard a as it is now", CHECK_THE_CONTROLLER));
        for (status, expected) in [
            (status(2, "True", "Registered"), None),
            (status(2, "False", "Invalid"), Some(("JobGuard a is not Ready: Invalid", "Mend it."))),
            (status(1, "True", "Registered"), unregistered),
            (json!({"observedGeneration": 2}), unregistered),
            (Value::Null, unregistered),
        ] {
            let guard = json!({"kind": "JobGuard", "metadata": {"name": "a", "generation": 2}, "status": status});
            let found = Unready::of(&guard);
            assert_eq!(found.as_ref().map(|it| (it.problem.as_str(), it.fix.as_str())), expected, "{status}");
        }
    }
}
