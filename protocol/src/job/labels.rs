//! The labels that the API server adds to a Job.

use serde_json::Value;

use super::velero;
use crate::names;

/// The API server adds these, and the two below, to a Job's pod template.
pub(crate) const NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
pub(crate) const UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/// Whether the API server or Fencepost has set this label, and not the Job's author.
pub(crate) fn is_generated(key: &str) -> bool {
    NAME_LABELS.contains(&key)
        || UID_LABELS.contains(&key)
        || [names::CONFIG_HASH, names::PINNED, names::SKIPPED, velero::EXCLUDE_LABEL].contains(&key)
}

/// Those of `labels` that their author has set.
pub(crate) fn own(labels: &Value) -> impl Iterator<Item = (&String, &Value)> {
    labels.as_object().into_iter().flatten().filter(|(key, _)| !is_generated(key))
}

/// Whether the Job has no labels but its template's. The API server gives a Job without labels those of its template.
pub(crate) fn are_inherited(metadata: &Value, spec: &Value) -> bool {
    spec["manualSelector"] != true && own(&metadata["labels"]).eq(own(&spec["template"]["metadata"]["labels"]))
}
