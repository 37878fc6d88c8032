//! Recognises a new Job as one that has run before, by the stamp that it arrives with.

use serde_json::Value;

use crate::job::{Job, outcome::Outcome, restore::RestoredRun};

/// `record` is the name of the record that the Job has now.
///
/// A copy that has been edited into other work, or into another task, is a new Job.
pub(super) fn earlier_run(sent: &Value, record: &str) -> Option<RestoredRun> {
    let Job { stamp, workload, .. } = Job::read(sent)?;
    // A restore drops a Job's owner, and with it the digest at the end of its record's name.
    let without_owner = stamp.record.rsplit_once('-').filter(|(_, digest)| digest.len() == 10);
    let is_same_task = stamp.record == record || without_owner.is_some_and(|(name, _)| name == record);
    if !is_same_task || workload.hash != stamp.plan.workload_hash {
        return None;
    }
    let outcome = stamp.outcome.or(stamp.verdict);
    let was_let_start =
        !stamp.is_held() && stamp.suspended_by.is_none() && (stamp.released || !stamp.policy.runs.needs_claim());
    if was_let_start || stamp.verdict.is_some() {
        // A skipped Job shows that its plan had run, but not how that ended.
        let outcome = outcome.filter(|outcome| *outcome != Outcome::Skipped);
        Some(RestoredRun { plan_hash: stamp.plan.plan_hash, outcome })
    } else {
        // The Job may have been restored before, or the API server may be calling the webhook again.
        stamp.restored_run
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::{patched, runs, stored};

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
            (format!("{released}, fencepost.dev/record: it-d535nq6zbh"), "{}", "it", Some(None)),
            (released.clone(), "{}", "other", None),
            (released.clone(), edit, "it", None),
        ] {
            let patch = format!("{{metadata: {{annotations: {{{annotations}}}}}, spec: {spec}}}");
            let sent = patched(&stored(&runs("repeat: Never"), "a", "{}"), &patch);
            assert_eq!(earlier_run(&sent, record).map(|run| run.outcome), expected, "{patch} of {record}");
        }
    }
}
