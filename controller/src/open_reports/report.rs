//! A guard's evidence as a ClusterReport of the OpenReports API, which Policy Reporter shows.

use fencepost_protocol::{
    guard::{GuardStatus, Sample},
    json,
};
use serde::Deserialize;
use serde_json::{Value, json};

const SOURCE: &str = "Fencepost";

/// The name of the report on a guard.
pub(super) fn name(kind: &str, guard: &str) -> String {
    format!("fencepost-{}-{guard}", kind.to_lowercase())
}

/// The report on a stored guard. It has a result for each sample, and goes when the guard does.
pub(super) fn report(guard: &Value) -> Value {
    let kind = json::text(&guard["kind"]);
    let metadata = &guard["metadata"];
    let rules = GuardStatus::deserialize(&guard["status"]).unwrap_or_default().rules;
    let result = |(rule, violations, sample): (&str, i64, &Sample)| {
        let Sample { time, writer, consequence, path, message, .. } = sample;
        let mut object = json!({"apiVersion": sample.api_version, "kind": sample.kind, "name": sample.name});
        for (field, text) in [("namespace", &sample.namespace), ("uid", &sample.uid)] {
            json::put(&mut object, &[field], (!text.is_empty()).then(|| json!(text)));
        }
        let was_let_through = !sample.was_stopped();
        json!({
            "source": SOURCE, "category": kind, "policy": metadata["name"], "rule": rule, "resources": [object],
            "result": if was_let_through { "warn" } else { "fail" },
            "message": if path.is_empty() { message.clone() } else { format!("{path}: {message}") },
            "timestamp": {"seconds": time.as_second(), "nanos": 0},
            "properties": {"writer": writer, "consequence": consequence, "violations": violations.to_string()},
        })
    };
    let samples =
        rules.iter().flat_map(|rule| rule.samples.iter().map(|sample| (rule.name.as_str(), rule.violations, sample)));
    let results: Vec<_> = samples.map(result).collect();
    let count = |outcome: &str| results.iter().filter(|result| result["result"] == outcome).count();
    let owner =
        json!({"apiVersion": guard["apiVersion"], "kind": kind, "name": metadata["name"], "uid": metadata["uid"]});
    json!({
        "apiVersion": "openreports.io/v1alpha1",
        "kind": "ClusterReport",
        "metadata": {
            "name": name(&kind, &json::text(&metadata["name"])),
            "labels": {"app.kubernetes.io/managed-by": "fencepost"},
            "ownerReferences": [owner],
        },
        "source": SOURCE,
        "summary": {"pass": 0, "skip": 0, "error": 0, "warn": count("warn"), "fail": count("fail")},
        "results": results,
    })
}
