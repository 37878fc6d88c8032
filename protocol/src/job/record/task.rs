//! Which task a Job belongs to, and so which record.

use serde_json::Value;

use crate::{
    job::{
        Owner,
        plan::digest,
        spec::{Task, TaskBy},
    },
    names,
};

/// The name of the Job's record. If `strict`, a Job that lacks what names its task is an error; otherwise it is a task
/// of its own.
pub(crate) fn record_name(metadata: &Value, task: Option<&Task>, strict: bool) -> Result<String, String> {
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
            _ => Ok(own_name(metadata)),
        },
        Some(Task { by: TaskBy::Name, .. }) => Ok(own_name(metadata)),
    };
    let name = if strict { named? } else { named.unwrap_or_else(|_| own_name(metadata)) };
    Ok(match owner {
        None if names::is_subdomain(&name) => name,
        // The UID gives an owner that is deleted and made again a fresh record, rather than one that is being collected.
        owner => names::with_digest(
            &name,
            &digest::digest("task", [&name, &owner.map(|owner| owner.uid).unwrap_or_default()]),
        ),
    })
}

fn own_name(metadata: &Value) -> String {
    let prefix = || metadata["generateName"].as_str().unwrap_or_default().trim_end_matches(['-', '.']);
    metadata["name"].as_str().filter(|name| !name.is_empty()).unwrap_or_else(prefix).to_owned()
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
        record_name(&yaml(metadata), serde_json::from_value::<Option<Task>>(yaml(task)).unwrap().as_ref(), strict)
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
}
