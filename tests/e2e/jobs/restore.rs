//! A restore by Velero's steps: it creates each object without its server-set metadata, and then writes a record's status.

use serde_json::{Value, json};

use super::{TASK, guarded, user_who_may, with_runs};
use crate::harness::{JobHandle, Space, condition, merged, yaml};

const NEVER: &str = "{repeat: Never}";
const LATER_PLAN: &str = "{metadata: {labels: {task: it}}, spec: {template: {spec: {hostname: later}}}}";

struct Backup {
    job: Value,
    record: Value,
}

impl Backup {
    /// Backs up a task in which the Job `first` has failed, and a later plan has succeeded.
    fn take(name: &str) -> Self {
        let space = with_runs(name, NEVER);
        let job = space.job("first", TASK).end(1, "Failed").settles_as("Failed");
        let later = space.job("later", LATER_PLAN);
        later.succeed().settles_as("Succeeded");
        Self { job, record: later.up_to_date("True") }
    }

    fn restore_job(&self, space: &Space<'_>) -> JobHandle {
        let uid_labels = "{labels: {controller-uid: null, batch.kubernetes.io/controller-uid: null}}";
        let selector = yaml(&format!("spec: {{selector: null, template: {{metadata: {uid_labels}}}}}"));
        space.handle(space.api.post(&space.url("jobs"), &merged(as_new(&self.job), &selector)).ok())
    }

    fn restore_record(&self, space: &Space<'_>) {
        let velero = user_who_may(space, "[get, create, update, restore]");
        let created = velero.post(&space.url("jobrecords"), &as_new(&self.record)).ok();
        let name = self.record["metadata"]["name"].as_str().unwrap();
        let with_status = merged(created, &json!({"status": self.record["status"]}));
        velero.put(&space.object("jobrecords", name).status_url, &with_status).ok();
    }
}

fn as_new(object: &Value) -> Value {
    let metadata: Value = ["annotations", "finalizers", "labels", "name"]
        .into_iter()
        .map(|it| (it, object["metadata"][it].clone()))
        .collect();
    let metadata = merged(metadata, &yaml("labels: {velero.io/restore-name: nightly}"));
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

/// Each Job is skipped with the result that its plan had.
fn assert_nothing_runs(space: &Space<'_>, first: &JobHandle, later: &JobHandle) {
    assert_eq!(condition(&first.settles_as("Skipped"), "Failed")["reason"], "RepeatSkipped");
    assert_eq!(condition(&later.settles_as("Skipped"), "Complete")["reason"], "RepeatSkipped");
    assert!(space.api.list(&space.url("pods")).is_empty());
}

#[test]
fn records_first() {
    let backup = Backup::take("records-first-old");
    let space = with_runs("records-first", NEVER);
    backup.restore_record(&space);
    assert_nothing_runs(&space, &backup.restore_job(&space), &space.job("later", LATER_PLAN));
}

#[test]
fn jobs_first() {
    let backup = Backup::take("jobs-first-old");
    let space = with_runs("jobs-first", NEVER);
    let first = backup.restore_job(&space);
    first.held_for("record");
    space.await_event("first", "Warning", &["Restore its JobRecord"]);
    backup.restore_record(&space);
    assert_nothing_runs(&space, &first, &space.job("later", LATER_PLAN));
}

#[test]
fn without_its_record_a_restored_job_holds_up_its_task_until_it_is_adopted() {
    let backup = Backup::take("no-record-old");
    let space = with_runs("no-record", NEVER);
    let first = backup.restore_job(&space);
    first.held_for("record");
    let again = space.job("again", TASK);
    again.held_for("jobs/first");
    assert!(
        space.cluster.command(&["adopt", "job/first", "--yes", "-n", &space.name]).output().unwrap().status.success()
    );
    for job in [first, again] {
        job.settles_as("Skipped");
    }
    assert!(space.api.list(&space.url("pods")).is_empty());
}

#[test]
fn on_other_config_a_restored_job_waits_for_a_rerun() {
    let backup = Backup::take("other-config-old");
    let space = with_runs("other-config", NEVER);
    space.config("app", "mode: b");
    backup.restore_record(&space);
    let first = backup.restore_job(&space);
    first.held_for("rerun");
    first.record.patch("spec: {rerun: 1}").ok();
    first.succeed().settles_as("Succeeded");
}

#[test]
fn a_job_with_a_generated_name_keeps_its_task_although_the_field_is_dropped() {
    let by_name = "{runs: {repeat: Never}, task: {by: Name}}";
    let old = guarded("generated-old", by_name);
    let job = old.job("", "metadata: {name: null, generateName: flash-}");
    let backup = Backup { job: job.end(1, "Failed").settles_as("Failed"), record: job.record.get() };
    let space = guarded("generated", by_name);
    backup.restore_record(&space);
    backup.restore_job(&space).settles_as("Skipped");
}

#[test]
fn the_pods_of_a_one_shot_job_stay_out_of_backups() {
    for (runs, expected) in [(NEVER, json!("true")), ("{repeat: UntilSuccess}", Value::Null)] {
        let space = with_runs("pods", runs);
        let job = space.job("it", TASK);
        assert_eq!(job.running(1)[0]["metadata"]["labels"]["velero.io/exclude-from-backup"], expected);
        // `kubectl replace` sends the template without that label, and a template cannot change.
        let replaced = job.patch("spec: {template: {metadata: {labels: {velero.io/exclude-from-backup: null}}}}").ok();
        assert_eq!(replaced["metadata"]["labels"]["velero.io/exclude-from-backup"], Value::Null);
    }
}

#[test]
fn a_record_that_comes_without_its_status_holds_up_its_task() {
    let backup = Backup::take("no-status-old");
    let space = with_runs("no-status", NEVER);
    space.api.post(&space.url("jobrecords"), &as_new(&backup.record)).ok();
    let later = space.job("later", LATER_PLAN);
    later.held_for("record");
    later.record.patch("spec: {rerun: 1}").ok();
    later.succeed().settles_as("Succeeded");
}

#[test]
fn a_job_that_was_held_at_the_backup_may_have_run_since() {
    let old = with_runs("held-old", NEVER);
    old.object("configmaps", "app").delete().ok();
    let job = old.job("it", TASK);
    let backup = Backup { job: job.reports_wait_for("configmaps/app"), record: job.up_to_date("False") };
    let space = with_runs("held", NEVER);
    let restored = backup.restore_job(&space);
    restored.held_for("record");
    backup.restore_record(&space);
    restored.held_for("rerun");
    space.await_event("it", "Warning", &["may have run after that was taken"]);
}

#[test]
fn a_task_is_not_forgotten_when_its_owner_gets_a_new_uid() {
    let by_owner = "{runs: {repeat: Never}, task: {by: Owner}}";
    let owned = |space: &Space<'_>| {
        json!({"metadata": {"ownerReferences": [space.widget("node", "{}").reference()]}}).to_string()
    };
    let old = guarded("owner-old", by_owner);
    let job = old.job("flash", &owned(&old));
    let backup = Backup { job: job.end(1, "Failed").settles_as("Failed"), record: job.record.get() };
    let space = guarded("owner", by_owner);
    backup.restore_record(&space);
    backup.restore_job(&space).settles_as("Skipped");
    space.job("flash-again", &owned(&space)).held_for("rerun");
    space.await_event("flash-again", "Warning", &["owner with another UID"]);
}
