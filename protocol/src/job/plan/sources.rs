//! Which ConfigMaps and Secrets a Job can see, and which of their keys.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Source;
use crate::{
    guard::{SourceId, SourceKind},
    json, names,
};

/// Each source is read live on the request's path, and listed in an annotation.
const MAX_SOURCES: usize = 512;

/// A source to read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wanted {
    pub id: SourceId,
    /// `None` is all of them.
    pub(crate) keys: Option<BTreeSet<String>>,
    /// If the pod cannot start without the source: the keys that it cannot start without.
    pub(crate) required: Option<BTreeSet<String>>,
    /// Whether the Job's author says that the Job reads it by other means than its pod spec.
    pub(crate) extra: bool,
}

impl From<&Source> for Wanted {
    fn from(source: &Source) -> Self {
        Self { id: source.id.clone(), keys: source.keys.clone(), required: None, extra: false }
    }
}

impl Wanted {
    fn merge(&mut self, other: Self) {
        self.keys = self.keys.take().zip(other.keys).map(|(ours, theirs)| &ours | &theirs);
        if let Some(theirs) = other.required {
            self.required.get_or_insert_default().extend(theirs);
        }
        self.extra |= other.extra;
    }
}

/// One place where a pod spec names a source.
pub(crate) struct Reference {
    /// A JSON Pointer from the pod spec to the name.
    pub(crate) pointer: String,
    pub(crate) wanted: Wanted,
}

/// The sources of a Job, of any kind, sorted.
pub(crate) fn of_job(metadata: &Value, pod_spec: &Value) -> Result<Vec<Wanted>, String> {
    let extra = listed(metadata, names::EXTRA_SOURCES)?.into_iter().map(|id| Wanted {
        id,
        keys: None,
        required: None,
        extra: true,
    });
    let ignored = listed(metadata, names::IGNORE)?;
    let mut sources = BTreeMap::<SourceId, Wanted>::new();
    for wanted in references(pod_spec).into_iter().map(|reference| reference.wanted).chain(extra) {
        match sources.get_mut(&wanted.id) {
            Some(known) => known.merge(wanted),
            None if ignored.contains(&wanted.id) => {}
            None => drop(sources.insert(wanted.id.clone(), wanted)),
        }
    }
    if sources.len() > MAX_SOURCES {
        let count = sources.len();
        return Err(format!(
            "it has {count} sources, and at most {MAX_SOURCES} can be hashed: list some in {}",
            names::IGNORE
        ));
    }
    Ok(sources.into_values().collect())
}

fn listed(metadata: &Value, annotation: &str) -> Result<Vec<SourceId>, String> {
    let items = metadata["annotations"][annotation].as_str().unwrap_or_default().split(',').map(str::trim);
    let parse = |item: &str| {
        let (resource, name) = item.split_once('/').filter(|(_, name)| names::is_subdomain(name))?;
        Some(SourceId { kind: SourceKind::from_resource(resource)?, name: name.to_owned() })
    };
    let error = |item| {
        format!(
            "in its annotation {annotation}, write {:?} as configmaps/NAME or secrets/NAME",
            json::one_line(item, 120)
        )
    };
    items.filter(|item| !item.is_empty()).map(|item| parse(item).ok_or_else(|| error(item))).collect()
}

pub(crate) fn references(pod_spec: &Value) -> Vec<Reference> {
    use SourceKind::{ConfigMap, Secret};
    let mut found = Vec::new();
    let mut add = |kind, at: String, name_field: &str, view: &View| {
        let Some(selector) = pod_spec.pointer(&at) else { return };
        // No object can have any other name, and the API server is about to say so.
        let Some(name) = selector[name_field].as_str().filter(|name| names::is_subdomain(name)) else { return };
        let items = json::items(&selector["items"]).iter().chain([selector]);
        let named: BTreeSet<String> = items.filter_map(|item| item["key"].as_str()).map(str::to_owned).collect();
        let keys = if named.is_empty() { view.files.clone() } else { Some(named.clone()) };
        let required = (view.used && selector["optional"] != true).then_some(named);
        let wanted = Wanted { id: SourceId { kind, name: name.to_owned() }, keys, required, extra: false };
        found.push(Reference { pointer: format!("{at}/{name_field}"), wanted });
    };

    let containers: Vec<_> =
        ["initContainers", "containers"].into_iter().flat_map(|list| indexed(pod_spec, "", list)).collect();
    for (at, volume) in indexed(pod_spec, "", "volumes") {
        let view = View::of(volume, &containers);
        add(ConfigMap, format!("{at}/configMap"), "name", &view);
        add(Secret, format!("{at}/secret"), "secretName", &view);
        for (at, _) in indexed(&volume["projected"], &format!("{at}/projected"), "sources") {
            add(ConfigMap, format!("{at}/configMap"), "name", &view);
            add(Secret, format!("{at}/secret"), "name", &view);
        }
    }
    for (at, container) in &containers {
        for (at, _) in indexed(container, at, "env") {
            add(ConfigMap, format!("{at}/valueFrom/configMapKeyRef"), "name", &View::WHOLE);
            add(Secret, format!("{at}/valueFrom/secretKeyRef"), "name", &View::WHOLE);
        }
        for (at, _) in indexed(container, at, "envFrom") {
            add(ConfigMap, format!("{at}/configMapRef"), "name", &View::WHOLE);
            add(Secret, format!("{at}/secretRef"), "name", &View::WHOLE);
        }
    }
    found
}

/// The items of the list `parent[field]`, each with its pointer.
fn indexed<'a>(parent: &'a Value, at: &str, field: &str) -> Vec<(String, &'a Value)> {
    json::items(&parent[field])
        .iter()
        .enumerate()
        .map(|(index, item)| (format!("{at}/{field}/{index}"), item))
        .collect()
}

/// How a pod's containers see a source.
struct View {
    /// The kubelet does not wait for a volume that nothing mounts.
    used: bool,
    /// The files that can be seen, if every mount shows just one.
    files: Option<BTreeSet<String>>,
}

impl View {
    const WHOLE: Self = Self { used: true, files: None };

    fn of(volume: &Value, containers: &[(String, &Value)]) -> Self {
        let mounts = containers.iter().flat_map(|(_, container)| json::items(&container["volumeMounts"]));
        let mounts: Vec<_> = mounts.filter(|mount| mount["name"] == volume["name"]).collect();
        let is_key = |path: &&str| !matches!(*path, "" | ".") && !path.starts_with("..") && !path.contains('/');
        let files = mounts.iter().map(|mount| mount["subPath"].as_str().filter(is_key).map(str::to_owned));
        let used = !mounts.is_empty();
        Self { used, files: files.collect::<Option<_>>().filter(|_| used) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::yaml;

    fn sources(metadata: &str, pod_spec: &str) -> Vec<String> {
        let show = |keys: &BTreeSet<String>| keys.iter().cloned().collect::<Vec<_>>().join("+");
        let line = |wanted: &Wanted| {
            let required =
                wanted.required.as_ref().map(|keys| format!(" requires [{}]", show(keys))).unwrap_or_default();
            format!("{} {}{required}", wanted.id, wanted.keys.as_ref().map_or("all".into(), show))
        };
        of_job(&yaml(metadata), &yaml(pod_spec)).unwrap().iter().map(line).collect()
    }

    #[test]
    fn every_way_to_read_a_source_is_found() {
        let pod_spec = "
            volumes:
            - {name: a, configMap: {name: whole}}
            - {name: b, configMap: {name: items, items: [{key: k, path: p}]}}
            - {name: c, secret: {secretName: mounted, optional: true}}
            - {name: d, projected: {sources: [{configMap: {name: projected}}, {secret: {name: projected}}]}}
            - {name: e, configMap: {name: sub-path}}
            - {name: f, configMap: {name: unmounted}}
            initContainers:
            - env: [{name: A, valueFrom: {configMapKeyRef: {name: items, key: j, optional: true}}}]
              volumeMounts: [{name: a, subPath: x}, {name: e, subPath: x}]
            containers:
            - env: [{name: A, valueFrom: {secretKeyRef: {name: env, key: k}}}, {name: B, value: b}]
              envFrom: [{configMapRef: {name: env-from}}, {secretRef: {name: env-from}}]
              volumeMounts: [{name: a}, {name: b}, {name: c}, {name: d}]";
        assert_eq!(
            sources("{}", pod_spec),
            [
                "configmaps/env-from all requires []",
                "configmaps/items j+k requires [k]",
                "configmaps/projected all requires []",
                "configmaps/sub-path x requires []",
                "configmaps/unmounted all",
                "configmaps/whole all requires []",
                "secrets/env k requires [k]",
                "secrets/env-from all requires []",
                "secrets/mounted all",
                "secrets/projected all requires []",
            ]
        );
    }

    #[test]
    fn annotations_adjust_the_set() {
        let metadata =
            "annotations: {fencepost.dev/ignore: configmaps/a, fencepost.dev/extra-sources: 'configmaps/b, secrets/c'}";
        assert_eq!(sources(metadata, "volumes: [{configMap: {name: a}}]"), ["configmaps/b all", "secrets/c all"]);
        let error = of_job(&yaml("annotations: {fencepost.dev/ignore: app}"), &Value::Null).unwrap_err();
        assert!(error.contains(r#"write "app" as configmaps/NAME"#), "{error}");
    }
}
