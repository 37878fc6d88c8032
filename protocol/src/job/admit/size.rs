//! Whether a stamp fits on its Job.

use serde_json::Value;

use crate::{job::Stamp, names};

/// The API server refuses an object whose annotations, keys included, have more bytes.
const MAX_ANNOTATIONS: usize = 256 * 1024;
/// The controller must still be able to add why the Job waits, what superseded it and how it ended.
const ROOM_FOR_LATER: usize = 4 * 1024;
/// A missing source gets a digest and a UID in the stamp once it exists. The UID comes with the source's name.
const ROOM_FOR_A_SOURCE: usize = 120;

/// `metadata` is that of the Job with `stamp` on it.
pub(super) fn check(stamp: &Stamp, metadata: &Value) -> Result<(), String> {
    let annotations = metadata["annotations"].as_object().into_iter().flatten();
    let used: usize = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    let missing = stamp.plan.sources.iter().filter(|source| source.digest.is_none());
    let needed = used + ROOM_FOR_LATER + missing.map(|source| ROOM_FOR_A_SOURCE + source.id.name.len()).sum::<usize>();
    if needed <= MAX_ANNOTATIONS {
        return Ok(());
    }
    Err(format!(
        "its annotations would need {needed} bytes with the stamp, and Kubernetes allows {MAX_ANNOTATIONS}. The stamp \
         lists each key that the Job names, unless the Job reads the whole source: list such a source in {}, or \
         shorten the Job's own annotations",
        names::EXTRA_SOURCES
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::job::{
        record::Record,
        testing::{create, sent},
    };

    #[test]
    fn under_audit_a_job_with_four_thousand_keys_is_left_as_it_is() {
        let key = |index: usize| json!({"configMapKeyRef": {"name": "app", "key": format!("{index:070}")}});
        let env: Value = (0..4000).map(|index| json!({"name": format!("V{index}"), "valueFrom": key(index)})).collect();
        let mut job = sent("a", "{}");
        job["spec"]["template"]["spec"]["containers"] = json!([{"name": "main", "env": env}]);
        assert!(create("mode: Audit", &job, &Record::default(), Some("a")).unwrap().object == job);
    }
}
