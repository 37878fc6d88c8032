//! Recognises a new Job as one that has run before, by the stamp that it arrives with.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::job::{Job, Outcome, labels::NAME_LABELS, restore::RestoredRun, velero};

/// The API server gives up on a request after this long.
const LONGEST_REQUEST: SignedDuration = SignedDuration::from_mins(1);

/// `record` is the name of the record that the Job has now.
///
/// A copy that has been edited into other work, or into another task, is a new Job.
pub(super) fn earlier_run(sent: &Value, record: &str, now: Timestamp) -> Option<RestoredRun> {
    let Job { stamp, workload, .. } = Job::read(sent)?;
    if stamp.record != record || workload.hash != stamp.plan.workload_hash {
        return None;
    }
    let outcome = stamp.outcome.or(stamp.verdict);
    // The API server may be calling the webhook again for one create, after another guard's stamp.
    let may_be_of_this_create = outcome.is_none() && now.duration_since(stamp.stamped_at) < LONGEST_REQUEST;
    let started_unheld = !stamp.policy.runs.needs_claim() && !may_be_of_this_create;
    let was_let_start = !stamp.is_held() && stamp.suspended_by.is_none() && (stamp.released || started_unheld);
    let plan_hash = stamp.plan.plan_hash;
    if was_let_start || stamp.verdict.is_some() {
        // A skipped Job shows that its plan had run, but not how that ended.
        let outcome = outcome.filter(|outcome| *outcome != Outcome::Skipped);
        return Some(RestoredRun { plan_hash, outcome, was_held: false });
    }
    // An operator may copy Velero's label onto a new Job. The API server adds a Job's name to its pods after admission.
    let was_stored = !may_be_of_this_create
        || NAME_LABELS.iter().any(|label| sent["spec"]["template"]["metadata"]["labels"][label].is_string());
    let is_restored = was_stored && sent["metadata"]["labels"][velero::RESTORE_LABEL].is_string();
    // The Job may have been restored before.
    stamp.restored_run.or(is_restored.then_some(RestoredRun { plan_hash, outcome: None, was_held: true }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::{day, patched, runs, stored};

    #[test]
    fn a_stamp_tells_of_a_run_only_if_the_job_was_let_start_and_is_still_the_same() {
        let unheld = "fencepost.dev/waiting-for: null, fencepost.dev/parallelism: null";
        let released = format!("{unheld}, fencepost.dev/released: 'true'");
        let edit = "{template: {spec: {serviceAccountName: other}}}";
        for (annotations, spec, record, expected) in [
            (String::new(), "{}", "it", None),
            (format!("{unheld}, fencepost.dev/outcome: Failed"), "{}", "it", None),
            (format!("{released}, fencepost.dev/suspended-by: Creator"), "{}", "it", None),
            (released.clone(), "{}", "it", Some(None)),
            (format!("{released}, fencepost.dev/outcome: Failed"), "{}", "it", Some(Some(Outcome::Failed))),
            (format!("{unheld}, fencepost.dev/verdict: Skipped"), "{}", "it", Some(None)),
            (released.clone(), "{}", "other", None),
            (released.clone(), edit, "it", None),
        ] {
            let patch = format!("{{metadata: {{annotations: {{{annotations}}}}}, spec: {spec}}}");
            let sent = patched(&stored(&runs("repeat: Never"), "a", "{}"), &patch);
            assert_eq!(earlier_run(&sent, record, day(0)).map(|run| run.outcome), expected, "{patch} of {record}");
        }
    }

    #[test]
    fn the_stamp_of_another_guard_in_the_same_create_tells_of_no_run() {
        let sent = stored("{}", "it", "{}");
        assert_eq!([day(0), day(1)].map(|now| earlier_run(&sent, "it", now).is_some()), [false, true]);
        let held = stored(&runs("repeat: Never"), "it", "metadata: {labels: {velero.io/restore-name: copied}}");
        assert_eq!([day(0), day(1)].map(|now| earlier_run(&held, "it", now).is_some()), [false, true]);
    }
}
