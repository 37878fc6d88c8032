//! What a held Job looks like, how long it may wait, and what it gets back.

use serde_json::{Value, json};

use super::{TASK, guarded, with_runs};
use crate::harness::{JobHandle, Space, condition, items, merged, yaml};

const QUEUE: &str = "kueue.x-k8s.io/queue-name";
const GATES: &str = "kueue.x-k8s.io/admission-gated-by";

#[test]
fn a_held_job_is_not_suspended_has_no_start_and_gets_the_parallelism_that_its_author_last_applied() {
    let space = Space::new("looks-unfinished");
    space.job_guard("{}");
    let history = space.api.record(&space.url("jobs"));
    let url = space.object("jobs", "it").url;
    let manifest = |count| {
        Space::job_manifest(
            "it",
            &format!("spec: {{completions: 4, parallelism: {count}, activeDeadlineSeconds: 600}}"),
        )
    };
    let job = space.handle(space.api.apply(&url, "gitops", &manifest(2)).ok());
    job.held_for("configmaps/app");
    space.await_event("it", "Warning", &["waiting for configmaps/app", "Create configmaps/app"]);
    let held = space.api.apply(&url, "gitops", &manifest(3)).warned("stays held");
    for version in history.up_to_version_of(&held) {
        let spec = &version["spec"];
        let status = &version["status"];
        assert_eq!(
            (&spec["parallelism"], &spec["suspend"], &status["startTime"]),
            (&json!(0), &json!(false), &Value::Null)
        );
    }

    space.config("app", "mode: a");
    job.running(3);
    let released = job.get();
    let owners = items(&released["metadata"]["managedFields"])
        .iter()
        .filter(|it| it["fieldsV1"]["f:spec"]["f:parallelism"].is_object());
    assert_eq!(owners.map(|it| &it["manager"]).collect::<Vec<_>>(), ["gitops"]);
}

#[test]
fn a_wait_for_a_source_ends_at_the_jobs_deadline_but_a_wait_for_approval_does_not_use_it_up() {
    let space = with_runs("deadline", "{repeat: Never, approval: Manual}");
    let patient = space.job("patient", "{metadata: {labels: {task: patient}}, spec: {activeDeadlineSeconds: 1}}");
    patient.held_for("approval");
    let lacking = "{containers: [{name: a, image: a, envFrom: [{configMapRef: {name: missing}}]}]}";
    let job = space.job(
        "it",
        &format!("{TASK}\nspec: {{activeDeadlineSeconds: 3, parallelism: 2, template: {{spec: {lacking}}}}}"),
    );
    let failed = job.fails_for("HeldTooLong");
    assert_eq!((&failed["spec"]["parallelism"], &job.record.status()["claim"]), (&json!(2), &Value::Null));
    space.await_event("it", "Warning", &["configmaps/missing", "activeDeadlineSeconds"]);
    assert_eq!(condition(&patient.held_for("approval"), "Failed"), &Value::Null);
}

#[test]
fn the_deadline_runs_from_the_release_even_if_no_pod_can_be_created() {
    let space = with_runs("no-pods", "{approval: Manual}");
    let job = space.job(
        "it",
        &format!("{TASK}\nspec: {{activeDeadlineSeconds: 2, template: {{spec: {{serviceAccountName: missing}}}}}}"),
    );
    assert_eq!(condition(&job.approve().settles_as("Failed"), "Failed")["reason"], "DeadlineExceeded");
}

#[test]
fn a_timeout_fails_a_held_job_without_consuming_its_plan() {
    let space = guarded(
        "timeout",
        "{hold: {timeout: 2s}, runs: {repeat: Never, approval: Manual}, task: {by: Labels, labels: [task]}}",
    );
    let first = space.job("first", TASK);
    let failed = first.fails_for("HeldTooLong");
    space.await_event("first", "Normal", &["waiting for approval", "fencepost approve it"]);
    first.record.write(&json!({"spec": {"approvedPlanHash": JobHandle::stamp(&failed, "plan-hash")}})).ok();
    space.job("second", TASK).succeed().settles_as("Succeeded");
}

#[test]
fn a_copy_of_a_held_job_runs_or_is_told_the_field_to_fix() {
    let space = with_runs("copy", "{approval: Manual}");
    let unguarded = Space::new("copy-unguarded");
    let held = space.job("it", &format!("{TASK}\nspec: {{completions: 2, parallelism: 2}}")).held_for("approval");
    let server_fields = "{metadata: {name: copy, namespace: null, uid: null, resourceVersion: null}, spec: {selector: null, template: {metadata: null}}}";
    let copy = merged(held, &yaml(server_fields));
    let stripped = merged(copy.clone(), &yaml("metadata: {annotations: null}"));
    space.api.post(&space.url("jobs"), &stripped).refused("Forbidden", "set spec.parallelism");

    unguarded.handle(unguarded.api.post(&unguarded.url("jobs"), &copy).ok()).running(2);
    let copy = merged(copy, &yaml("metadata: {labels: {task: other}}"));
    space.handle(space.api.post(&space.url("jobs"), &copy).ok()).approve().running(2);
}

#[test]
fn a_job_that_its_creator_suspended_stays_theirs_to_resume_and_blocks_no_other() {
    let space = with_runs("suspended", "{repeat: UntilSuccess}");
    let paused =
        space.job("paused", &format!("{TASK}\nspec: {{suspend: true, template: {{spec: {{hostPID: true}}}}}}"));
    paused.when("is permitted", |job| JobHandle::stamp(job, "waiting-for").is_null());
    let other = space.job("other", TASK);
    other.running(1);
    assert_eq!(paused.get()["spec"]["suspend"], true);

    paused.patch("spec: {suspend: false}").ok();
    paused.held_for("jobs/other");
    other.succeed();
    assert_eq!(condition(&paused.succeed().settles_as("Succeeded"), "Suspended"), &Value::Null);
}

#[test]
fn a_held_job_is_gated_in_its_queue_and_is_left_to_it_suspended_and_a_flavor_changes_no_plan() {
    let space = with_runs("kueue", "{repeat: Never, approval: Manual}");
    let in_queue =
        format!("metadata: {{labels: {{task: it, {QUEUE}: batch}}, annotations: {{{GATES}: example.com/other}}}}");
    // Kueue's webhook comes after Fencepost's. It needs the label to give a MultiKueue Job its `managedBy`.
    let job = space.job("it", &in_queue);
    let metadata = &job.created["metadata"];
    assert_eq!(
        [&metadata["labels"][QUEUE], &metadata["annotations"][GATES]],
        ["batch", "example.com/other,fencepost.dev/hold"]
    );
    let queued =
        job.approve().when("has lost the gate", |job| job["metadata"]["annotations"][GATES] == "example.com/other");
    assert_eq!((&queued["spec"]["suspend"], &queued["spec"]["parallelism"]), (&json!(true), &json!(1)));

    // These are Kueue's writes when it admits the Job, and when it preempts it.
    let flavor = "{metadata: {labels: {kueue.x-k8s.io/podset: main}}, spec: {nodeSelector: {pool: spot}}}";
    let admitted = job.patch(&format!("spec: {{suspend: false, template: {flavor}}}")).ok();
    assert_eq!(JobHandle::stamp(&admitted, "plan-hash"), JobHandle::stamp(&job.created, "plan-hash"));
    job.running(1);
    job.patch("spec: {suspend: true}").ok();
    job.fails_for("NotResumable");
}

#[test]
fn an_older_kueue_that_admits_a_gated_job_starts_no_pod_and_a_gated_job_that_fails_is_not_suspended() {
    let space =
        guarded("old-kueue", "{hold: {timeout: 5s}, runs: {approval: Manual}, task: {by: Labels, labels: [task]}}");
    let [admitted, waiting] = ["admitted", "waiting"].map(|name| {
        space.job(name, &format!("{{metadata: {{labels: {{task: {name}, {QUEUE}: batch}}}}, spec: {{suspend: true}}}}"))
    });
    let resumed = admitted.patch("spec: {suspend: false, template: {spec: {nodeSelector: {flavor: spot}}}}").ok();
    assert_eq!(resumed["spec"]["parallelism"], 0);
    for job in [admitted, waiting] {
        let failed = job.fails_for("HeldTooLong");
        assert_eq!((&failed["spec"]["suspend"], job.pods().len()), (&json!(false), 0));
        assert_eq!(JobHandle::stamp(&failed, "plan-hash"), JobHandle::stamp(&job.created, "plan-hash"));
    }
}

#[test]
fn a_job_with_topology_slices_keeps_its_parallelism_because_kueue_refuses_a_slice_that_is_larger() {
    let space = with_runs("slices", "{approval: Manual}");
    let template = "{metadata: {annotations: {kueue.x-k8s.io/podset-slice-size: '2'}}}";
    let job = space.job(
        "it",
        &format!(
            "{{metadata: {{labels: {{task: it, {QUEUE}: batch}}}}, spec: {{parallelism: 2, template: {template}}}}}"
        ),
    );
    assert_eq!((&job.created["spec"]["parallelism"], &job.created["spec"]["suspend"]), (&json!(2), &json!(true)));
    job.approve().when("is in its queue", |job| job["metadata"]["labels"][QUEUE] == "batch");
}

#[test]
fn a_job_that_kueue_may_admit_in_part_is_held_by_suspend_because_kueue_refuses_it_at_zero() {
    let space = with_runs("partial", "{approval: Manual}");
    let metadata =
        format!("{{labels: {{task: it, {QUEUE}: batch}}, annotations: {{kueue.x-k8s.io/job-min-parallelism: '1'}}}}");
    let job = space.job("it", &format!("{{metadata: {metadata}, spec: {{parallelism: 2}}}}"));
    let held = job.patch("spec: {suspend: false}").warned("stays suspended");
    assert_eq!((&held["spec"]["parallelism"], &held["metadata"]["labels"][QUEUE]), (&json!(2), &Value::Null));
    assert_eq!(
        job.approve().when("is in its queue", |job| job["metadata"]["labels"][QUEUE] == "batch")["spec"]["suspend"],
        true
    );
    // The node labels of a flavor need no second approval.
    job.patch("spec: {suspend: false, template: {spec: {nodeSelector: {flavor: spot}}}}").ok();
    job.running(2);
}

#[test]
fn kueue_may_admit_a_one_shot_job_in_part_if_completions_limits_its_pods() {
    let space = with_runs("in-part", "{repeat: Never}");
    let queued = |name: &str, completions: &str| {
        let labels = format!("{{task: {name}, {QUEUE}: batch}}");
        let metadata = format!("{{labels: {labels}, annotations: {{kueue.x-k8s.io/job-min-parallelism: '1'}}}}");
        let job = space.job(name, &format!("{{metadata: {metadata}, spec: {{parallelism: 2, {completions}}}}}"));
        job.when("is in its queue", |job| job["metadata"]["labels"][QUEUE] == "batch");
        job
    };
    queued("open", "").patch("spec: {parallelism: 3}").refused("Forbidden", "leave parallelism");
    let job = queued("fixed", "completions: 2");
    job.patch("spec: {parallelism: 0}").refused("Forbidden", "leave parallelism");
    job.patch("spec: {suspend: false, parallelism: 1}").ok();
    job.running(1);
    job.patch("spec: {parallelism: 2}").refused("Forbidden", "leave parallelism");
}

#[test]
fn the_name_of_a_running_job_is_free_as_soon_as_it_is_deleted() {
    for space in [guarded("free-name", "{}"), with_runs("free-name-claimed", "{repeat: UntilSuccess}")] {
        let first = space.job("it", TASK);
        first.running(1);
        space.api.delete(&first.url).ok();
        let second = space.job("it", TASK);
        first.recorded_as("Abandoned");
        second.succeed().settles_as("Succeeded");
    }
}

#[test]
fn a_stamp_that_cannot_be_read_keeps_its_hold_and_withholds_a_success() {
    let cluster = crate::harness::Cluster::start(crate::harness::Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("unreadable");
    space.job_guard("{}");
    space.config("app", "mode: a");
    let lacking =
        "spec: {template: {spec: {containers: [{name: a, image: a, envFrom: [{configMapRef: {name: missing}}]}]}}}";
    let held = space.job("held", lacking);
    let running = space.job("running", "{}");
    for job in [&held, &running] {
        // A later release could write this, as the controller's user.
        let policy = json!({"runs": {"repeat": "Sometimes"}}).to_string();
        job.by(&cluster.admin).write(&json!({"metadata": {"annotations": {"fencepost.dev/policy": policy}}})).ok();
    }
    assert_eq!(held.patch("spec: {parallelism: 1}").warned("cannot read the Job's stamp")["spec"]["parallelism"], 0);
    running.refuses("Forbidden", "cannot read the Job's stamp", |job| job.patch("status: {succeeded: 1}"));
    space.await_event("held", "Warning", &["cannot read"]);
    crate::commands::run(&mut cluster.command(&["doctor"]))
        .says(1, &["/held has a stamp that this version cannot read"]);
    crate::commands::run(&mut cluster.command(&["explain", "job/held", "-n", &space.name])).says(1, &["cannot read"]);
}
