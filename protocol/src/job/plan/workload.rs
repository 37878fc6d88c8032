//! A Job's workload: what it runs and where, apart from its config.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Plan, Source,
    digest::{self, Version},
    fields::{self, Field},
    later_fields, v1, v2,
};
use crate::{
    job::{kueue, labels, spec::PlanPaths},
    json, names,
};

/// Of a Job's metadata, the API server and other controllers set all but these.
const AUTHORS_METADATA: [&str; 3] = ["annotations", "labels", "name"];
/// The API server, a hold or a queue sets these.
const UNCOUNTED_SPEC_FIELDS: [&str; 3] = ["parallelism", "selector", "suspend"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Workload {
    pub(crate) hash: String,
    /// See [`Plan::workload_hash_v1`]. Unlike `hash`, this changes when Kueue adds the node labels of a flavor.
    pub(crate) hash_v1: String,
    pub(crate) fields: Vec<Field>,
    /// See [`Fingerprint::workload_selection`](super::Fingerprint::workload_selection).
    pub(crate) selection: String,
    /// Whether the Job has nothing at any path of `plan.only`.
    pub(crate) is_empty: bool,
    /// The images that count, and whose tags may have moved since they last ran.
    pub(crate) movable_images: Vec<String>,
}

impl Workload {
    /// `own_node_selector` is as in [`kueue::remove_additions`].
    pub(crate) fn of(
        version: Version,
        metadata: &Value,
        spec: &Value,
        paths: &PlanPaths,
        own_node_selector: Option<&BTreeSet<String>>,
    ) -> Self {
        let job = as_authored(metadata, spec, own_node_selector);
        let counted = v2::counted(&job, paths);
        let text = json::text(&counted);
        let whole_job = v1::hash(spec);
        let is_only = !paths.only.is_empty();
        let (hash, hash_v1) = match version {
            Version::V1 => (whole_job.clone(), String::new()),
            // v1 knows nothing of the paths in `only`, so equal v1 hashes would prove nothing.
            Version::V2 if is_only => (version.hash("workload", [text.as_bytes()]), String::new()),
            Version::V2 => (version.hash("workload", [text.as_bytes()]), whole_job.clone()),
        };
        let by_default = (*paths != PlanPaths::default()).then(|| v2::counted(&job, &PlanPaths::default()));
        let by_default = by_default.as_ref().unwrap_or(&counted);
        let later_fields = later_fields::at("/spec/template", &by_default["spec"]["template"]);
        let selection = digest::digest("workload-selection", [json!([paths, later_fields]).to_string()]);
        let mut movable_images = movable_images(&spec["template"]["spec"]);
        movable_images.retain(|image| text.contains(&json!(image).to_string()));
        Self {
            hash,
            hash_v1,
            fields: fields::of_job(by_default, &counted, is_only, &whole_job),
            selection: format!("{selection:.10}"),
            is_empty: is_only && counted == json!({}),
            movable_images,
        }
    }

    pub(crate) fn on(&self, sources: &[Source]) -> Plan {
        Plan::new(&self.hash, &self.hash_v1, sources)
    }
}

/// Gives the Job without what others have added to it, so that it hashes the same from its creation to its end.
fn as_authored(metadata: &Value, spec: &Value, own_node_selector: Option<&BTreeSet<String>>) -> Value {
    let metadata: Value = AUTHORS_METADATA.into_iter().map(|field| (field, metadata[field].clone())).collect();
    let mut job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
    for field in UNCOUNTED_SPEC_FIELDS {
        json::put(&mut job, &["spec", field], None);
    }
    for key in names::stamp::ALL {
        json::put(&mut job, &["metadata", "annotations", key], None);
    }
    kueue::set_gate(&mut job, false);
    for pointer in ["/metadata/labels", "/spec/template/metadata/labels"] {
        if let Some(map) = job.pointer_mut(pointer).and_then(Value::as_object_mut) {
            map.retain(|key, _| !labels::is_generated(key) && key != kueue::QUEUE_LABEL);
        }
    }
    if let Some(template) = job.pointer_mut("/spec/template") {
        kueue::remove_additions(template, own_node_selector);
    }
    job
}

/// Lists the images that have no digest, and that are tagged `latest`, have no tag, or are always pulled.
fn movable_images(pod: &Value) -> Vec<String> {
    let containers = ["initContainers", "containers"].into_iter().flat_map(|list| json::items(&pod[list]));
    let volumes = json::items(&pod["volumes"])
        .iter()
        .map(|volume| (&volume["image"]["reference"], &volume["image"]["pullPolicy"]));
    let images = containers.map(|container| (&container["image"], &container["imagePullPolicy"])).chain(volumes);
    let movable = images.filter_map(|(image, pull_policy)| {
        let image = image.as_str().filter(|image| !image.contains('@'))?;
        // A colon before the last slash is that of the registry's port.
        let tag = image.rsplit('/').next()?.split_once(':').map(|(_, tag)| tag);
        (tag.is_none_or(|tag| tag == "latest") || pull_policy == "Always").then(|| image.to_owned())
    });
    movable.collect::<BTreeSet<_>>().into_iter().collect()
}

/// Shows an approver a Job's spec: a line for each container, and one for the rest.
///
/// It has all that a plan covers by default, except the values of `env`, which may be credentials.
pub fn summary(spec: &Value) -> Vec<String> {
    let mut spec = v2::counted(&as_authored(&Value::Null, spec, None), &PlanPaths::default())["spec"].take();
    let mut template = spec["template"].take();
    let containers = ["initContainers", "containers"].map(|list| template["spec"][list].take());
    let line = |parts: &[&Value]| {
        let mut fields: Vec<_> = parts.iter().filter_map(|part| part.as_object()).flatten().collect();
        fields.retain(|(_, value)| !value.is_null());
        fields.sort_by_key(|(field, _)| (*field != "image", *field != "command"));
        let shown = fields.into_iter().map(|(field, value)| match field.as_str() {
            "env" => format!("env {}", json::items(value).iter().map(|it| it["name"].clone()).collect::<Value>()),
            _ => format!("{field} {value}"),
        });
        shown.collect::<Vec<_>>().join(", ")
    };
    let rest = line(&[&spec, &template["metadata"], &template["spec"]]);
    containers
        .iter()
        .flat_map(json::items)
        .map(|container| line(&[container]))
        .chain([rest])
        .filter(|line| !line.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::yaml;

    /// Hashes a Job after three merge patches: to the Job, to its pod template and to its container.
    fn workload(paths: &str, [job, template, container]: [&str; 3]) -> Workload {
        let patched = |mut base: Value, patch: &str| {
            json_patch::merge(&mut base, &yaml(&format!("{{{patch}}}")));
            base
        };
        let container = patched(json!({"name": "main", "image": "app:1"}), container);
        let template = patched(json!({"spec": {"containers": [container], "nodeSelector": {"own": "a"}}}), template);
        let job = patched(json!({"metadata": {"name": "it"}, "spec": {"template": template}}), job);
        let own_node_selector = BTreeSet::from(["own".to_owned()]);
        Workload::of(
            Version::V2,
            &job["metadata"],
            &job["spec"],
            &serde_json::from_value(yaml(paths)).unwrap(),
            Some(&own_node_selector),
        )
    }

    #[test]
    fn all_that_changes_what_runs_or_what_it_can_reach_counts() {
        let reads = |path: &str| format!(r#"env: [{{name: A, valueFrom: {{fieldRef: {{fieldPath: "{path}"}}}}}}]"#);
        let one_label = reads("metadata.labels['a']");
        let all_labels = "volumes: [{downwardAPI: {items: [{fieldRef: {fieldPath: metadata.labels}}]}}]";
        let variants = [
            ["", "", ""],
            ["spec: {completions: 2}", "", ""],
            ["", "", "lifecycle: {postStart: {exec: {command: [a]}}}"],
            ["", "", "lifecycle: {postStart: {exec: {command: [b]}}}"],
            ["", "", "livenessProbe: {exec: {command: [a]}}"],
            ["", "", "aFieldOfALaterKubernetes: 1"],
            ["", "spec: {runtimeClassName: a}", ""],
            ["", "spec: {hostAliases: [{ip: a}]}", ""],
            ["", "spec: {dnsConfig: {nameservers: [a]}}", ""],
            ["", "spec: {nodeSelector: {own: b}}", ""],
            ["", "metadata: {annotations: {a: ''}}", ""],
            ["", "metadata: {labels: {a: north}}", &one_label],
            ["", "metadata: {labels: {a: south}}", &one_label],
            ["", &format!("metadata: {{labels: {{b: north}}}}, spec: {{{all_labels}}}"), ""],
            ["", &format!("metadata: {{labels: {{b: south}}}}, spec: {{{all_labels}}}"), ""],
        ];
        let hashes: BTreeSet<_> = variants.iter().map(|variant| workload("{}", *variant).hash).collect();
        assert_eq!(hashes.len(), variants.len());
    }

    #[test]
    fn scheduling_and_what_others_add_do_not() {
        for variant in [
            ["metadata: {name: other, labels: {a: b}}, spec: {parallelism: 0, suspend: true, backoffLimit: 3}", "", ""],
            [
                "",
                "",
                "resources: {limits: {cpu: 1}}, readinessProbe: {tcpSocket: {port: 1}}, securityContext: {procMount: Default}",
            ],
            [
                "",
                "spec: {tolerations: [{key: a}], priorityClassName: a, topologySpreadConstraints: [{maxSkew: 1}]}",
                "",
            ],
            ["", "metadata: {labels: {chart: v2, job-name: it}, annotations: {kueue.x-k8s.io/workload: w}}", ""],
            ["", "spec: {nodeSelector: {flavor: spot}, schedulingGates: [{name: kueue.x-k8s.io/topology}]}", ""],
        ] {
            assert_eq!(workload("{}", variant).hash, workload("{}", ["", "", ""]).hash, "{variant:?}");
        }
    }

    #[test]
    fn a_guard_chooses_the_paths_that_count() {
        let run_id = "ignore: ['/spec/template/spec/containers/(name)/env/(name=RUN_ID)', '/spec/template/metadata/annotations/*']";
        let schema = "only: [/metadata/labels/schema]";
        for (paths, a, b, same) in [
            (run_id, ["", "", "env: [{name: RUN_ID, value: a}]"], ["", "metadata: {annotations: {a: b}}", ""], true),
            (run_id, ["", "", "env: [{name: OTHER, value: a}]"], ["", "", ""], false),
            (
                schema,
                ["metadata: {labels: {schema: a}}", "", "image: b"],
                ["metadata: {labels: {schema: a}}", "", ""],
                true,
            ),
            (schema, ["metadata: {labels: {schema: a}}", "", ""], ["metadata: {labels: {schema: b}}", "", ""], false),
            ("only: [/kind]", ["metadata: {name: other}", "", "image: b"], ["", "", ""], true),
        ] {
            assert_eq!(workload(paths, a).hash == workload(paths, b).hash, same, "{paths}: {a:?}");
        }
        assert!(workload(schema, ["", "", ""]).is_empty && !workload("only: [/kind]", ["", "", ""]).is_empty);
    }

    #[test]
    fn a_job_with_hundreds_of_named_variables_has_a_plan() {
        let env: Value = (0..900).map(|index| json!({"name": format!("V{index}"), "value": "a"})).collect();
        let only = "only: ['/spec/template/spec/containers/(name)/env/(name)']";
        assert!(!workload(only, ["", "", &format!("env: {env}")]).is_empty);
    }

    #[test]
    fn an_image_may_move_unless_its_tag_or_digest_says_otherwise_or_the_plan_leaves_it_out() {
        for (paths, container, movable) in [
            ("{}", "image: 'app:1'", false),
            ("{}", "image: 'app:latest'", true),
            ("{}", "image: 'example.com:5000/app'", true),
            ("{}", "image: 'app:1', imagePullPolicy: Always", true),
            ("{}", "image: 'app:latest@sha256:ab', imagePullPolicy: Always", false),
            ("only: [/kind]", "image: 'app:latest'", false),
        ] {
            assert_eq!(!workload(paths, ["", "", container]).movable_images.is_empty(), movable, "{container}");
        }
    }

    #[test]
    fn an_approver_sees_what_counts_but_no_value_of_env() {
        let container =
            "{args: [b], command: [a], env: [{name: TOKEN, value: hunter2}], image: i, lifecycle: {preStop: 1}}";
        let pod = format!("{{containers: [{container}], runtimeClassName: r, tolerations: [{{key: a}}]}}");
        assert_eq!(
            summary(&yaml(&format!("template: {{metadata: {{annotations: {{a: b}}}}, spec: {pod}}}"))),
            [
                r#"image "i", command ["a"], args ["b"], env ["TOKEN"], lifecycle {"preStop":1}"#,
                r#"annotations {"a":"b"}, runtimeClassName "r""#
            ]
        );
    }
}
