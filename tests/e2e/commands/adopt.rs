//! `fencepost adopt`

use super::{Ran, piped, run};
use crate::harness::{Space, condition};

const ONCE: &str = "{runs: {repeat: Never}, task: {by: Name}}";

fn adopt(space: &Space<'_>, arguments: &[&str]) -> Ran {
    run(space.cluster.command(&["adopt", "-n", &space.name]).args(arguments))
}

#[test]
fn a_job_that_ran_before_the_guard_came_is_adopted_and_then_skipped() {
    let space = Space::new("adopt-job");
    space.config("app", "mode: a");
    let old = space.job("migrate", "{}");
    old.succeed().when("is complete", |job| condition(job, "Complete")["status"] == "True");
    adopt(&space, &["job/migrate"]).says(2, &["no JobGuard selects Job migrate"]);
    space.job_guard(ONCE);

    adopt(&space, &["job/migrate", "--dry-run"]).says(0, &["v2-", "this is a dry run"]);
    assert!(space.api.list(&space.url("jobrecords")).is_empty());
    adopt(&space, &["job/migrate", "--yes"]).says(0, &["adopted"]);
    space.api.delete(&old.url).ok();
    let again = space.job("migrate", "{}");
    assert_eq!(condition(&again.settles_as("Skipped"), "Complete")["status"], "True");
    assert_eq!(again.up_to_date("True")["status"]["completed"]["outcome"], "Adopted");

    space.api.delete(&again.url).ok();
    space.config("app", "mode: b");
    space.job("migrate", "{}").running(1);
    adopt(&space, &["migrate"]).says(1, &["Job migrate is running"]);
}

#[test]
fn a_manifest_is_adopted_without_a_job_and_a_held_job_is_skipped_once_its_record_is() {
    let space = Space::new("adopt-file");
    space.job_guard("{runs: {repeat: Never, approval: Manual}, task: {by: Name}}");
    let manifests = format!("{{kind: Service, apiVersion: v1}}\n---\n{}", Space::job_manifest("from-file", "{}"));
    let from_file = || piped(&mut space.cluster.command(&["adopt", "-f", "-", "--yes", "-n", &space.name]), &manifests);
    from_file().says(1, &["configmaps/app is missing"]);
    space.config("app", "mode: a");
    from_file().says(0, &["adopted"]);
    space.job("from-file", "{}").settles_as("Skipped");

    let held = space.job("held", "{}");
    held.up_to_date("False");
    adopt(&space, &["held", "--plan=v2-other"]).says(1, &["the plan is not v2-other"]);
    adopt(&space, &["held", "--yes"]).says(0, &["adopted"]);
    held.settles_as("Skipped");
    assert!(space.api.list(&space.url("pods")).is_empty());
}

/// Writes a file with one Job `migrate` for each of these host names.
fn file_of_plans(space: &Space<'_>, plans: &[&str]) -> String {
    let file = space.cluster.scratch("jobs.yaml");
    let jobs: Vec<_> = plans.iter().map(|plan| Space::job_manifest("migrate", &with_plan(plan)).to_string()).collect();
    std::fs::write(&file, jobs.join("\n---\n")).unwrap();
    file.display().to_string()
}

fn with_plan(plan: &str) -> String {
    format!("spec: {{template: {{spec: {{hostname: {plan}}}}}}}")
}

#[test]
fn the_end_of_the_input_is_no_yes() {
    let space = Space::new("adopt-no-answer");
    space.job_guard(ONCE);
    space.config("app", "mode: a");
    let file = file_of_plans(&space, &["a", "b"]);
    piped(&mut space.cluster.command(&["adopt", "-f", &file, "-n", &space.name]), "n\n")
        .says(1, &["you declined", "there was no answer"]);
    assert!(space.api.list(&space.url("jobrecords")).is_empty());
}

#[test]
fn under_remember_all_each_adopted_plan_and_the_run_before_them_stay_done() {
    let space = Space::new("adopt-all");
    space.job_guard("{runs: {repeat: UntilSuccess, remember: All}, task: {by: Name}}");
    space.config("app", "mode: a");
    let first = space.job("migrate", &with_plan("a"));
    first.succeed().settles_as("Succeeded");
    first.delete().ok();
    adopt(&space, &["-f", &file_of_plans(&space, &["b", "c", "d"]), "--yes"]).says(0, &["adopted"]);
    let record = space.object("jobrecords", "migrate").get();
    assert_eq!(record["status"]["planHash"].as_str().unwrap(), record["status"]["completed"]["planHash"]);
    for plan in ["a", "b", "c", "d"] {
        let again = space.job("migrate", &with_plan(plan));
        again.settles_as("Skipped");
        again.delete().ok();
    }
}

#[test]
fn a_job_with_a_generated_name_is_adopted_for_its_prefix() {
    let space = Space::new("adopt-generated");
    space.config("app", "mode: a");
    let generated = "metadata: {name: null, generateName: migrate-}";
    let old = space.job("", generated);
    space.job_guard(ONCE);
    adopt(&space, &[&format!("job/{}", old.name()), "--yes"]).says(0, &["/migrate\n", "adopted"]);
    space.job("", generated).settles_as("Skipped");
}

#[test]
fn an_approval_stays_spent_after_another_plan_is_adopted() {
    let space = Space::new("adopt-spent");
    space.job_guard("{runs: {repeat: Never, approval: Manual, remember: Last}, task: {by: Name}}");
    space.config("app", "mode: a");
    let first = space.job("migrate", &with_plan("a"));
    first.approve().succeed().settles_as("Succeeded");
    first.delete().ok();
    adopt(&space, &["-f", &file_of_plans(&space, &["b"]), "--yes"]).says(0, &["adopted"]);

    let again = space.job("migrate", &with_plan("a"));
    again.reports_wait_for("approval");
    assert_eq!(again.record.status()["claim"]["outcome"], "Adopted");
    run(&mut space.cluster.command(&["approve", "migrate", "--yes", "-n", &space.name])).says(0, &["approved"]);
    again.succeed().settles_as("Succeeded");
}
