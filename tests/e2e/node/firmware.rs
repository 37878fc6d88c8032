//! Approval and pinning, with real pods.

use serde_json::json;

use super::{let_finish, printed, start};
use crate::harness::{JobHandle, Space, race};

const TASK: &str = "metadata: {labels: {fencepost-task: firmware, node: a}}";

fn firmware(name: &str) -> Space<'static> {
    let space = Space::new(name);
    space.example("firmware");
    space.config("app", "mode: approved");
    space
}

fn approve(job: &JobHandle) {
    job.record.write(&json!({"spec": {"approvedPlanHash": job.up_to_date("False")["status"]["planHash"]}})).ok();
}

#[test]
#[ignore = "needs a kubelet: run `make test-node`"]
fn a_pinned_pod_prints_the_stamped_config_although_the_live_one_changed_before_it_started() {
    let space = firmware("pinned");
    let job = start(
        &space,
        "reboot",
        &format!("{TASK}\nspec: {{template: {{spec: {{schedulingGates: [{{name: example.com/later}}]}}}}}}"),
    );
    approve(&job);
    let pod = space.object("pods", job.running(1)[0]["metadata"]["name"].as_str().unwrap());
    space.config("app", "mode: changed");
    job.record.when("has seen the change", |record| {
        record["status"]["planHash"] != *JobHandle::stamp(&job.created, "plan-hash")
    });
    pod.patch("spec: {schedulingGates: null}").ok();

    let (pod, output) = printed(&space, "job-name=reboot");
    assert_eq!(output, "approved");
    assert_eq!(job.get()["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"], "app");
    let copy = space.object("configmaps", pod["spec"]["volumes"][0]["configMap"]["name"].as_str().unwrap());
    assert_eq!(copy.get()["immutable"], true);

    // The pod cannot have seen the change, so once it is undone it does not count.
    space.config("app", "mode: approved");
    let_finish(&pod);
    job.settles_as("Succeeded");
    space.api.delete(&job.url).ok();
    copy.gone();
}

#[test]
#[ignore = "needs a kubelet: run `make test-node`"]
fn ten_racing_jobs_for_one_approved_plan_run_one_pod() {
    let space = firmware("racing");
    let pods = space.api.record(&space.url("pods"));
    let jobs = race(10, |index| start(&space, &format!("reboot-{index}"), TASK));
    approve(&jobs[0]);
    let (pod, _) = printed(&space, "job-name");
    let_finish(&pod);
    let outcome = |job: &JobHandle| {
        JobHandle::stamp(&job.when("is settled", |job| !JobHandle::stamp(job, "outcome").is_null()), "outcome").clone()
    };
    let outcomes: Vec<_> = jobs.iter().map(outcome).collect();
    assert_eq!(
        ["Succeeded", "Skipped"].map(|wanted| outcomes.iter().filter(|outcome| *outcome == wanted).count()),
        [1, 9]
    );
    let last = space.object("pods", pod["metadata"]["name"].as_str().unwrap()).get();
    assert!(pods.up_to_version_of(&last).iter().all(|seen| seen["metadata"]["uid"] == pod["metadata"]["uid"]));
}
