//! Which task a Job belongs to, and so which record.

use kube::ResourceExt;
use serde_json::Value;

use super::spec::JobRecord;
use crate::{
    job::{
        Owner,
        labels::NAME_LABELS,
        plan::digest,
        spec::{Task, TaskBy},
    },
    names::{self, stamp as key},
};

/// The API server cuts a `generateName` to this length.
const MAX_PREFIX: usize = 58;
/// It then appends five of these.
const GENERATED_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
/// A record's name may end in a digest of this length.
const DIGEST_LENGTH: usize = 10;

/// Names the record of a new Job. The Job may come from a backup, and `sent` then has its old stamp.
///
/// If `strict`, a Job that lacks what names its task is an error. Otherwise it is a task of its own.
pub(crate) fn record_name(sent: &Value, task: Option<&Task>, strict: bool) -> Result<String, String> {
    let metadata = &sent["metadata"];
    let owner = Owner::of(metadata);
    let named = match task {
        Some(Task { by: TaskBy::Labels, labels }) => {
            let value = |key: &String| {
                metadata["labels"][key].as_str().ok_or(format!("it lacks the label {key}, which names its task"))
            };
            labels.iter().map(value).collect::<Result<Vec<_>, _>>().map(|values| values.join("-"))
        }
        Some(Task { by: TaskBy::Owner, .. }) => {
            owner.as_ref().map(|owner| owner.name.clone()).ok_or("it has no owner, which names its task".to_owned())
        }
        None => match &owner {
            Some(owner) if owner.is_cron_job() => Ok(owner.name.clone()),
            _ => Ok(own_name(sent)),
        },
        Some(Task { by: TaskBy::Name, .. }) => Ok(own_name(sent)),
    };
    // A restore drops a Job's owner, whose UID is in the name of its record.
    if let Some(stamped) = stamped_record(metadata).filter(|_| strict && owner.is_none()) {
        let is_same_task = match &named {
            // The last word of a name such as `db-migrations` looks like a digest.
            Ok(name) => {
                stamped != own_name(sent)
                    && split_digest(stamped).is_some_and(|(_, digest)| names::with_digest(name, digest) == stamped)
            }
            Err(_) => {
                task.is_some_and(|task| task.by == TaskBy::Owner) && metadata["annotations"][key::TASK_BY] == "Owner"
            }
        };
        if is_same_task {
            return Ok(stamped.to_owned());
        }
    }
    let name = if strict { named? } else { named.unwrap_or_else(|_| own_name(sent)) };
    Ok(match owner {
        None if names::is_subdomain(&name) => name,
        // The UID gives an owner that is deleted and made again a fresh record, rather than one that is being collected.
        owner => names::with_digest(
            &name,
            &digest::digest("task", [&name, &owner.map(|owner| owner.uid).unwrap_or_default()]),
        ),
    })
}

/// Gives the name that all Jobs of a task share under `by: Name`.
///
/// That is the `generateName`, also where Argo CD has made up the name from it, or where a restore has dropped the field.
pub(super) fn own_name(job: &Value) -> String {
    let metadata = &job["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    let prefix = metadata["generateName"].as_str().filter(|prefix| name.is_empty() || is_generated(name, prefix));
    let prefix = prefix.map(|prefix| prefix.trim_end_matches(['-', '.'])).filter(|prefix| !prefix.is_empty());
    prefix.or_else(|| dropped_prefix(job, name)).unwrap_or(name).to_owned()
}

/// Gives what follows `prefix` in a name.
fn after<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let rest = name.strip_prefix(&prefix[..prefix.floor_char_boundary(MAX_PREFIX)])?;
    Some(rest.trim_start_matches(['-', '.']))
}

/// Whether the API server or Argo CD can have made up the name. A name that its author chose is a task of its own.
fn is_generated(name: &str, prefix: &str) -> bool {
    let is_random = |rest: &str| rest.len() == 5 && rest.chars().all(|letter| GENERATED_LETTERS.contains(letter));
    let ends_in_unix_time =
        |rest: &str| rest.rsplit_once('-').is_some_and(|(_, time)| time.len() == 10 && time.parse::<u64>().is_ok());
    after(name, prefix).is_some_and(|rest| is_random(rest) || ends_in_unix_time(rest))
}

/// Finds the `generateName` that a Job had, from the record that its old stamp names.
///
/// A copy that was given a longer name is another task, so the name must be the one that the Job was stamped under.
fn dropped_prefix<'a>(job: &'a Value, name: &str) -> Option<&'a str> {
    let stamped = stamped_record(&job["metadata"]).filter(|_| !name.is_empty())?;
    let is_unchanged = NAME_LABELS.iter().any(|label| job["spec"]["template"]["metadata"]["labels"][label] == name);
    let fits = |name: &str, prefix: &str| is_generated(name, prefix) || (is_unchanged && after(name, prefix).is_some());
    // Before a digest, a record's name has dashes in place of dots.
    let before_digest = without_digest(stamped).filter(|stem| fits(&name.replace('.', "-"), stem));
    fits(name, stamped).then_some(stamped).or(before_digest)
}

fn stamped_record(metadata: &Value) -> Option<&str> {
    metadata["annotations"][key::RECORD].as_str().filter(|name| names::is_subdomain(name))
}

fn split_digest(record: &str) -> Option<(&str, &str)> {
    record.rsplit_once('-').filter(|(_, digest)| digest.len() == DIGEST_LENGTH)
}

/// Gives the part of a record's name that does not depend on the owner's UID.
fn without_digest(record: &str) -> Option<&str> {
    split_digest(record).map(|(stem, _)| stem)
}

impl JobRecord {
    /// Whether this may be the record that the task of `record` had under an owner with another UID.
    ///
    /// A record goes with its owner, so only a restore or an orphaning delete leaves one without.
    pub fn is_orphan_of(&self, record: &str) -> bool {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        self.owner_references().is_empty()
            && name != record
            && without_digest(name).is_some_and(|stem| without_digest(record) == Some(stem))
    }
}

/// The values of the labels that name the Job's task, if other values could give the same name, as `a-b`, `c` and `a`,
/// `b-c` do. The names of records are stored and cannot change, so the values are kept beside them.
pub(crate) fn ambiguous_labels(metadata: &Value, task: Option<&Task>) -> Option<String> {
    let labels = task.map(|task| &task.labels).filter(|labels| labels.len() > 1)?;
    let values: Vec<_> = labels.iter().map(|key| metadata["labels"][key].as_str()).collect::<Option<_>>()?;
    // No label value holds a comma.
    values.iter().any(|value| value.contains('-')).then(|| values.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::yaml;

    fn name(metadata: &str, task: &str, strict: bool) -> Result<String, String> {
        let job = serde_json::json!({"metadata": yaml(metadata)});
        record_name(&job, serde_json::from_value::<Option<Task>>(yaml(task)).unwrap().as_ref(), strict)
    }

    #[test]
    fn a_record_is_named_after_its_task() {
        let cron = "{name: tick-1, ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: tick, uid: u}]}";
        let labels = "{by: Labels, labels: [a, b]}";
        for (metadata, task, expected) in [
            ("name: migrate", "null", "migrate"),
            ("generateName: migrate-", "null", "migrate"),
            (cron, "null", "tick-d535nq6zbh"),
            (cron, "by: Owner", "tick-d535nq6zbh"),
            ("labels: {a: node, b: fw}", labels, "node-fw"),
            ("labels: {a: Node_1, b: ''}", labels, "node-1-prqvxlqqh2"),
            ("name: unlabelled", labels, "unlabelled"),
        ] {
            assert_eq!(name(metadata, task, false).unwrap(), expected);
        }
        assert!(name("labels: {a: node}", labels, true).unwrap_err().contains("lacks the label b"));
    }

    #[test]
    fn a_task_keeps_its_name_when_a_tool_makes_up_the_jobs_name_or_drops_a_field() {
        let stamped =
            |record: &str| format!("annotations: {{fencepost.dev/record: {record}, fencepost.dev/task-by: Owner}}");
        let long = "a".repeat(60);
        let by_label = "Labels, labels: [a]";
        for (metadata, task, expected) in [
            ("generateName: migrate-, name: migrate-53e28ff-presync-1700000000".to_owned(), "Name", "migrate"),
            ("generateName: migrate-, name: other".to_owned(), "Name", "other"),
            ("generateName: db-, name: db-migrate".to_owned(), "Name", "db-migrate"),
            (format!("name: migrate-wff77, {}", stamped("migrate")), "Name", "migrate"),
            (format!("name: to-1.2, {}", stamped("to-1-2-d535nq6zbh")), "Name", "to-1-2-d535nq6zbh"),
            (format!("name: to-1.2-wff77, {}", stamped("to-1-2-d535nq6zbh")), "Name", "to-1-2-d535nq6zbh"),
            (format!("name: x, labels: {{a: To_1}}, {}", stamped("to-1-d535nq6zbh")), by_label, "to-1-d535nq6zbh"),
            (format!("name: db-migrations, labels: {{a: db}}, {}", stamped("db-migrations")), by_label, "db"),
            (format!("name: {long:.58}wff77, {}", stamped(&long)), "Name", &long),
            (format!("name: migrate-copy2, {}", stamped("migrate")), "Name", "migrate-copy2"),
            (format!("name: migrate, {}", stamped("migrate-d535nq6zbh")), "Name", "migrate-d535nq6zbh"),
            (format!("name: migrate-wff77, {}", stamped("migrate-d535nq6zbh")), "Name", "migrate-d535nq6zbh"),
            (format!("name: flash, {}", stamped("node-d535nq6zbh")), "Owner", "node-d535nq6zbh"),
        ] {
            assert_eq!(
                name(&format!("{{{metadata}}}"), &format!("{{by: {task}}}"), true).unwrap(),
                expected,
                "{metadata}"
            );
        }
    }
}
