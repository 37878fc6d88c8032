//! A Job under real `kubectl apply`.

use std::fs;

use serde_json::json;

use crate::harness::{
    JobHandle, Space, merged,
    programs::{output, tool},
};

#[test]
#[ignore = "needs kubectl: run `make test-node`"]
fn kubectl_apply_of_a_held_or_settled_job_changes_nothing() {
    let space = Space::new("kubectl-apply");
    space.example("firmware");
    space.config("app", "mode: a");
    let file = space.cluster.scratch("job.json");
    fs::write(&file, Space::job_manifest("it", "metadata: {labels: {fencepost-task: firmware, node: a}}").to_string())
        .unwrap();
    let apply = || {
        output(
            tool("kubectl")
                .args(["apply", "--as=tester", "--as-group=testers", "--namespace", &space.name, "--filename"])
                .arg(&file),
        )
    };
    apply();
    let job = space.handle(space.object("jobs", "it").get());
    job.held_for("approval");
    let held = job.when("has had its wait reported", |job| JobHandle::stamp(job, "reported-wait") == "approval");
    // Whenever the Job controller looks at a held Job, it sends a startTime. That is removed, but its write is stored.
    let content = |job| merged(job, &json!({"metadata": {"managedFields": null, "resourceVersion": null}}));
    assert_eq!((apply().trim(), content(job.get())), ("job.batch/it unchanged", content(held.clone())));
    job.up_to_date("False");
    job.record.write(&json!({"spec": {"approvedPlanHash": JobHandle::stamp(&held, "plan-hash")}})).ok();
    let settled = job.succeed().settles_as("Succeeded");
    assert_eq!((apply().trim(), job.get()), ("job.batch/it unchanged", settled));
}
