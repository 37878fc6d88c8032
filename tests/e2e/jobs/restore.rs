//! A restore by Velero's steps: it creates each object without its server-set metadata, and then writes a record's status.

use serde_json::{Value, json};

use super::{TASK, user_who_may, with_runs};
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
        let with_status = merged(created, &json!({"status": self.record["status"]}));
        velero.put(&space.object("jobrecords", "it").status_url, &with_status).ok();
    }
}

fn as_new(object: &Value) -> Value {
    let metadata: Value = ["annotations", "finalizers", "labels", "name"]
        .into_iter()
        .map(|it| (it, object["metadata"][it].clone()))
        .collect();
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
    let (backup, space) = (Backup::take("records-first-old"), with_runs("records-first", NEVER));
    backup.restore_record(&space);
    assert_nothing_runs(&space, &backup.restore_job(&space), &space.job("later", LATER_PLAN));
}

#[test]
fn jobs_first() {
    let (backup, space) = (Backup::take("jobs-first-old"), with_runs("jobs-first", NEVER));
    let first = backup.restore_job(&space);
    first.held_for("record");
    space.await_event("first", "Warning", &["Restore its JobRecord"]);
    backup.restore_record(&space);
    assert_nothing_runs(&space, &first, &space.job("later", LATER_PLAN));
}

#[test]
fn without_its_record_a_restored_job_holds_up_its_task_until_it_is_adopted() {
    let (backup, space) = (Backup::take("no-record-old"), with_runs("no-record", NEVER));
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
    let (backup, space) = (Backup::take("other-config-old"), with_runs("other-config", NEVER));
    space.config("app", "mode: b");
    backup.restore_record(&space);
    let first = backup.restore_job(&space);
    first.held_for("rerun");
    first.record.patch("spec: {rerun: 1}").ok();
    first.succeed().settles_as("Succeeded");
}
