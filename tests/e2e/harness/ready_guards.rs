//! The StatusGuards that ship in `manifests/guards`.

use serde_json::{Value, json};

use super::{Cluster, documents, repository};

pub struct ReadyGuard {
    pub file: String,
    pub guard: Value,
    /// The file of the same name in `tests/cases/guards`, with the name and the version of its kind.
    pub cases: Value,
}

/// Reads the guards, and gives the kind of each a CRD that takes any fields.
pub fn ready_guards(cluster: &Cluster) -> Vec<ReadyGuard> {
    let kinds = documents("tests/cases/guard-kinds.yaml").remove(0);
    let read = |file: String| {
        let [guard, mut cases] =
            ["manifests/guards", "tests/cases/guards"].map(|folder| documents(&format!("{folder}/{file}")).remove(0));
        json_patch::merge(&mut cases["kind"], &kinds[file.trim_end_matches(".yaml")]);
        let target = &guard["spec"]["target"];
        let kind = &cases["kind"];
        let [group, plural, name] =
            [&target["group"], &target["resource"], &kind["name"]].map(|text| text.as_str().unwrap());
        let status = (kind["statusSubresource"] == true).then(|| json!({}));
        cluster.define_as(name, plural, group, &json!([{"name": kind["version"], "subresources": {"status": status}}]));
        ReadyGuard { file, guard, cases }
    };
    let files = repository("manifests/guards").read_dir().unwrap();
    files.map(|entry| read(entry.unwrap().file_name().into_string().unwrap())).collect()
}
