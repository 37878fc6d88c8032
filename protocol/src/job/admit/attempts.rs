//! The parts of a Job's spec by which one claim could come to more, or other, runs than were permitted.

use serde_json::Value;

use crate::{job::Job, json};

/// Says why Kubernetes would try a failed Job again, if it would.
pub(super) fn check_single(spec: &Value) -> Result<(), &'static str> {
    let pod = &spec["template"]["spec"];
    // An init container that always restarts is a sidecar.
    let restarts = |list: &str, allowed: &[&str]| {
        json::items(&pod[list]).iter().any(|container| {
            container["restartPolicy"].as_str().is_some_and(|policy| !allowed.contains(&policy))
                || !json::items(&container["restartPolicyRules"]).is_empty()
        })
    };
    if spec["backoffLimit"] != 0 || pod["restartPolicy"] != "Never" {
        Err("a retry would run it twice: set backoffLimit: 0 and restartPolicy: Never")
    } else if restarts("containers", &["Never"]) || restarts("initContainers", &["Never", "Always"]) {
        Err("a container would be restarted: remove its own restartPolicy and restartPolicyRules")
    } else if json::items(&spec["podFailurePolicy"]["rules"]).iter().any(|rule| rule["action"] == "Ignore") {
        Err("a pod whose failure is ignored is retried: remove the Ignore rules of podFailurePolicy")
    } else {
        Ok(())
    }
}

/// Says why the spec of a stamped Job may not change so, if it may not.
pub(super) fn check_edit(job: &Job, new: &Job, stored: &Value, sent: &Value) -> Result<(), &'static str> {
    let runs = job.stamp.policy.runs;
    let changes = |field: &str| stored[field] != sent[field];
    if runs.single_attempt() && changes("backoffLimit") {
        Err("a retry would run this Job twice: leave backoffLimit at 0")
    } else if runs.single_attempt() && job.own_parallelism() != new.own_parallelism() && !is_sized_by_queue(job, new) {
        Err("more pods could run than were permitted: leave parallelism as it is")
    } else if runs.needs_claim() && changes("completions") && !job.never_started() {
        Err("with other completions this Job would be another plan than it has claimed: create a new Job")
    } else if job.is_held_at_zero() && job.indexed && changes("completions") && sent["completions"] != 0 {
        Err("an Indexed Job cannot be resized while it is held: wait for its release, or create a new Job")
    } else {
        Ok(())
    }
}

/// Kueue lowers the parallelism of a Job that it admits in part, and puts it back when it evicts the Job. That changes how
/// many pods run at once, while `completions` says how many run in all.
fn is_sized_by_queue(job: &Job, new: &Job) -> bool {
    job.queue_label.is_some() && job.suspended && job.completions.is_some() && new.own_parallelism() > 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::yaml;

    #[test]
    fn a_container_may_not_restart_unless_it_is_a_sidecar() {
        for (pod, single) in [
            ("initContainers: [{restartPolicy: Always}], containers: [{restartPolicy: Never}]", true),
            ("initContainers: [{restartPolicy: OnFailure}]", false),
            ("containers: [{restartPolicy: Always}]", false),
            ("containers: [{restartPolicy: Never, restartPolicyRules: [{action: Restart}]}]", false),
        ] {
            let spec = yaml(&format!("{{backoffLimit: 0, template: {{spec: {{restartPolicy: Never, {pod}}}}}}}"));
            assert_eq!(check_single(&spec).is_ok(), single, "{pod}");
        }
    }
}
