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
    adopt(&space, &["job/migrate"]).says(0, &["adopted"]);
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
    let from_file = || piped(&mut space.cluster.command(&["adopt", "-f", "-", "-n", &space.name]), &manifests);
    from_file().says(1, &["configmaps/app is missing"]);
    space.config("app", "mode: a");
    from_file().says(0, &["adopted"]);
    space.job("from-file", "{}").settles_as("Skipped");

    let held = space.job("held", "{}");
    held.up_to_date("False");
    adopt(&space, &["held", "--plan=v2-other"]).says(1, &["the plan is not v2-other"]);
    adopt(&space, &["held"]).says(0, &["adopted"]);
    held.settles_as("Skipped");
    assert!(space.api.list(&space.url("pods")).is_empty());
}
