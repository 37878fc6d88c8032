//! `explain`, `approve`, `rerun`, `doctor` and `kubectl get`.

use super::{Ran, ask, piped, run};
use crate::{
    harness::{Cluster, JobHandle, Options, Space, items, until, yaml},
    status::LATCH,
};

fn fencepost(space: &Space<'_>, arguments: &[&str]) -> Ran {
    run(space.cluster.command(arguments).args(["-n", &space.name]))
}

#[test]
fn an_admin_is_led_from_a_held_job_through_approval_to_a_rerun() {
    let space = Space::new("approve");
    space.job_guard("{runs: {repeat: Never, approval: Manual}, task: {by: Labels, labels: [task]}}");
    let create = |name| space.job(name, "metadata: {labels: {task: it}}");
    let first = create("first");
    first.held_for("configmaps/app");
    fencepost(&space, &["explain", "job/first"]).says(1, &["is held", "Create configmaps/app"]);
    space.config("app", "mode: a");
    let plan = JobHandle::stamp(&first.held_for("approval"), "plan-hash").as_str().unwrap().to_owned();
    first.record.when("has the plan", |record| record["status"]["planHash"] == plan);
    fencepost(&space, &["explain", "jrec/it"]).says(1, &["waiting for approval", "fencepost approve it -n"]);
    fencepost(&space, &["approve", "it", "--plan=v1-other"]).says(1, &["the plan is not v1-other"]);
    fencepost(&space, &["approve", "it", "--dry-run"])
        .says(0, &[&plan, "work:1", "nothing has run before", "leaves out"]);
    piped(&mut space.cluster.command(&["approve", "it", "-n", &space.name]), "n\n").says(1, &["you declined"]);
    fencepost(&space, &["approve", "it"]).says(1, &["there was no answer", "--yes"]);
    assert!(first.record.get()["spec"]["approvedPlanHash"].is_null());
    piped(&mut space.cluster.command(&["approve", "it", "-n", &space.name]), "y\n").says(0, &["approved"]);
    first.succeed().settles_as("Succeeded");
    fencepost(&space, &["explain", "jobrecord", "it"]).says(0, &["is up to date"]);

    create("second").settles_as("Skipped");
    fencepost(&space, &["explain", "job/second"]).says(0, &["was skipped", "fencepost rerun it"]);
    fencepost(&space, &["approve", "it"]).says(1, &["has already run"]);
    fencepost(&space, &["rerun", "jobrecord/it"]).says(0, &["one more run"]);
    let third = create("third");
    third.running(1);
    space.config("app", "mode: b");
    third.marked();
    third.succeed().settles_as("Superseded");
    fencepost(&space, &["explain", "job/third"]).says(1, &["was superseded: configmaps/app changed", "is out of date"]);
    assert_eq!(
        fencepost(&space, &["approve", "it", "--yes", "-o", "json"]).json()["changes"][0],
        "configmaps/app has changed"
    );
    fencepost(&space, &["rerun", "missing"]).says(2, &["there is no JobRecord missing"]);
}

#[test]
fn on_a_terminal_approve_asks_first_and_approves_only_the_plan_that_it_showed() {
    let space = Space::new("prompt");
    space.job_guard("{runs: {approval: Manual}, task: {by: Name}}");
    space.config("app", "mode: a");
    let job = space.job("it", "{}");
    let answer = |meanwhile: &dyn Fn(), text: &str| {
        let plan = JobHandle::stamp(&job.held_for("approval"), "plan-hash").clone();
        job.record.when("has the plan", |record| record["status"]["planHash"] == plan);
        ask(&mut space.cluster.command(&["approve", "it", "-n", &space.name]), "[y/N] ", meanwhile, text)
    };
    answer(&|| {}, "").says(1, &["you declined"]);
    let edit = || {
        let shown = job.record.status()["planHash"].take();
        space.config("app", "mode: b");
        job.record.when("has another plan", |record| record["status"]["planHash"] != shown);
        job.when("is stamped again", |job| *JobHandle::stamp(job, "plan-hash") != shown);
    };
    answer(&edit, "y").says(2, &["changed"]);
    assert!(job.record.get()["spec"]["approvedPlanHash"].is_null());
    answer(&|| {}, "Yes").says(0, &["approved"]);
    job.running(1);
}

#[test]
fn approve_and_explain_name_each_field_that_differs_from_the_last_run_after_its_job_is_gone() {
    let space = Space::new("differences");
    space.job_guard(
        "{runs: {approval: Manual}, task: {by: Name}, plan: {ignore: [/spec/template/metadata/annotations/rollme]}}",
    );
    space.config("app", "mode: a");
    let create = |fields: &str| {
        let container = format!("{{name: work, image: 'work:1', {fields}}}");
        space.job("it", &format!("spec: {{template: {{spec: {{containers: [{container}]}}}}}}"))
    };
    let first = create("env: [{name: TOKEN, value: hunter2}]");
    first.approve().succeed().settles_as("Succeeded");
    space.api.delete(&first.url).ok();
    first.gone();

    let second = create("env: [{name: TOKEN, value: hunter3}], lifecycle: {postStart: {exec: {command: [reboot]}}}");
    second.held_for("approval");
    second.up_to_date("False");
    let expected =
        ["(name=work)/lifecycle is new", "(name=work)/env/(name=TOKEN) has changed", "tolerations", "rollme"];
    let approved = fencepost(&space, &["approve", "it", "--dry-run"]);
    approved.says(0, &expected).says(0, &["postStart", "reboot"]);
    let explained = fencepost(&space, &["explain", "job/it"]);
    explained.says(1, &expected);
    assert!(!format!("{}{}{}", approved.text, explained.text, second.record.get()).contains("hunter"));
}

#[test]
fn explain_shows_an_objects_guards_and_violations() {
    let space = Space::new("explain");
    let guard = space.status_guard(LATCH);
    let it = space.widget("it", "phase: Done");
    fencepost(&space, &["explain", "widget/it"]).says(0, &[guard.name(), "latch"]);
    it.patch("status: {phase: New}").refused("Conflict", "latch");
    until("there is an Event", || !space.events("it").is_empty());
    fencepost(&space, &["explain", "widgets.example.com/it"])
        .says(1, &["Write by tester refused", r#"(stored "Done", sent <"#]);
}

#[test]
fn doctor_finds_each_broken_link() {
    let cluster = Cluster::start(Options::default());
    let doctor = || run(&mut cluster.command(&["doctor", "--stuck-after=0s"]));
    doctor().says(1, &["the CRD jobguards.fencepost.dev is missing", "helm upgrade"]);
    let running = cluster.run_local();
    doctor().says(0, &["reaches the webhook"]);

    let space = cluster.space("doctor");
    cluster.readiness(&space.submit("StatusGuard", &yaml(&format!("{LATCH}\ntarget: {{resource: nothings}}"))).url);
    space.job_guard("{runs: {repeat: UntilSuccess}, task: {by: Name}}");
    let job = space.job("it", "{}");
    let template = "{metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}";
    let deployment = yaml(&format!(
        "{{metadata: {{name: fencepost-webhook}}, spec: {{selector: {{matchLabels: {{a: b}}}}, template: {template}}}}}"
    ));
    cluster.api.post("/apis/apps/v1/namespaces/fencepost-system/deployments", &deployment).ok();
    doctor().says(
        1,
        &[
            "TargetNotServed",
            "Create configmaps/app",
            "0 of 1 pods ready",
            "fencepost-webhook may not get statusguards",
        ],
    );
    drop(running);
    space.api.delete(&job.url).ok();
    doctor().says(1, &["failed calling webhook", "port 10250", "still has Fencepost's finalizer"]);
}

#[test]
fn kubectl_has_columns_and_descriptions_for_all_three_kinds() {
    fn undescribed(schema: &serde_json::Value, path: &str) -> Vec<String> {
        let schema = schema.get("items").unwrap_or(schema);
        let fields = schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata");
        let each = fields.flat_map(|(name, field)| {
            field["description"]
                .is_null()
                .then(|| format!("{path}.{name}"))
                .into_iter()
                .chain(undescribed(field, &format!("{path}.{name}")))
        });
        each.collect()
    }
    for kind in ["statusguards", "jobguards", "jobrecords"] {
        let crd = Cluster::shared()
            .api
            .get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{kind}.fencepost.dev"));
        let version = &crd["spec"]["versions"][0];
        assert!(
            items(&version["additionalPrinterColumns"]).len() >= 5 && crd["spec"]["names"]["shortNames"].is_array()
        );
        assert_eq!(undescribed(&version["schema"]["openAPIV3Schema"], kind), [""; 0]);
    }
}
