//! Which ConfigMaps and Secrets a Job can see, and which of their keys.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use serde_json::{Value, json};

use super::{
    Source, digest,
    pattern::{SourcePattern, matches},
};
use crate::{
    guard::{SourceId, SourceKind},
    job::spec::{Config, Policy},
    json, names,
};

/// Each source is read live on the request's path, and listed in an annotation.
const MAX_SOURCES: usize = 512;

/// A source to read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wanted {
    /// Which source it is.
    pub id: SourceId,
    /// The keys that count. `None` means all of them.
    pub(crate) keys: Option<BTreeSet<String>>,
    /// The keys that do not count after all.
    pub(crate) ignored_keys: BTreeSet<String>,
    /// The keys without which the pod cannot start. `None` means that it starts even if the source is missing.
    pub(crate) required: Option<BTreeSet<String>>,
    /// Whether the Job's author says that the Job reads it by other means than its pod spec.
    pub(crate) extra: bool,
    /// See [`Source::csi`].
    pub(crate) csi: bool,
}

impl From<&Source> for Wanted {
    fn from(source: &Source) -> Self {
        Self {
            keys: source.keys.clone(),
            ignored_keys: source.ignored_keys.clone(),
            csi: source.csi,
            ..Self::whole(source.id.clone())
        }
    }
}

impl Wanted {
    fn whole(id: SourceId) -> Self {
        Self { id, keys: None, ignored_keys: BTreeSet::new(), required: None, extra: false, csi: false }
    }

    /// Whether a change to this key is a change to the config.
    pub(crate) fn counts(&self, key: &str) -> bool {
        let is_among = |patterns: &BTreeSet<String>| {
            patterns.contains(key) || patterns.iter().any(|pattern| pattern.contains('*') && matches(pattern, key))
        };
        self.keys.as_ref().is_none_or(is_among) && !is_among(&self.ignored_keys)
    }

    /// Adds another reference to the same source. A key counts if it does for either.
    fn merge(&mut self, other: Self) {
        let is_ignored_by = |wanted: &Self, pattern: &String| match &wanted.keys {
            None => wanted.ignored_keys.contains(pattern),
            Some(keys) => !keys.iter().any(|key| matches(pattern, key)),
        };
        let ignored = self.ignored_keys.union(&other.ignored_keys);
        self.ignored_keys =
            ignored.filter(|it| is_ignored_by(self, it) && is_ignored_by(&other, it)).cloned().collect();
        match (&mut self.keys, other.keys) {
            (Some(ours), Some(theirs)) => ours.extend(theirs),
            (ours, _) => *ours = None,
        }
        if let Some(theirs) = other.required {
            self.required.get_or_insert_default().extend(theirs);
        }
        self.extra |= other.extra;
    }

    /// Applies the patterns that name this source: those of `config.only` if `only` is set, and else of `config.ignore`.
    fn narrow(mut self, patterns: &[&SourcePattern], only: bool) -> Option<Self> {
        let Some(named) = patterns.iter().map(|pattern| pattern.key.clone()).collect::<Option<BTreeSet<_>>>() else {
            // One of them names the whole source.
            return only.then_some(self);
        };
        match &mut self.keys {
            Some(keys) => keys.retain(|key| named.iter().any(|pattern| matches(pattern, key)) == only),
            None if only => self.keys = Some(named),
            None => self.ignored_keys = named,
        }
        self.keys.as_ref().is_none_or(|keys| !keys.is_empty()).then_some(self)
    }
}

/// One place where a pod spec names a source.
pub(crate) struct Reference {
    /// A JSON Pointer from the pod spec to the name.
    pub(crate) pointer: String,
    /// The name of the volume that holds the reference, if one does.
    volume: Option<String>,
    pub(crate) wanted: Wanted,
}

/// Lists the sources of a Job that neither its author nor its policy leaves out, sorted. They may be of any kind.
pub(crate) fn of_job(metadata: &Value, pod_spec: &Value, policy: &Policy) -> Result<Vec<Wanted>, String> {
    let ignored = listed(metadata, names::IGNORE)?;
    let only = !policy.config.only.is_empty() || !policy.plan.only.is_empty();
    let patterns = if only { &policy.config.only } else { &policy.config.ignore };
    let patterns = patterns.iter().map(|text| text.parse()).collect::<Result<Vec<SourcePattern>, _>>()?;
    let has_csi_volume = json::items(&pod_spec["volumes"]).iter().any(|volume| volume["csi"].is_object());

    let mut sources = BTreeMap::<SourceId, Wanted>::new();
    for (wanted, volume) in named_by(metadata, pod_spec)?.filter(|(wanted, _)| !ignored.contains(&wanted.id)) {
        let naming: Vec<_> = patterns.iter().filter(|pattern| pattern.names(&wanted.id, volume.as_deref())).collect();
        let Some(mut wanted) = wanted.narrow(&naming, only) else { continue };
        // The Secret may exist only once the pod has started, so a Job that waited for it would wait for ever.
        if has_csi_volume && wanted.id.kind == SourceKind::Secret {
            wanted.csi = true;
            wanted.required = None;
        }
        match sources.entry(wanted.id.clone()) {
            Entry::Occupied(mut known) => known.get_mut().merge(wanted),
            Entry::Vacant(slot) => {
                slot.insert(wanted);
            }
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

/// Gives each source that a Job names, with the volume through which it does.
fn named_by(metadata: &Value, pod_spec: &Value) -> Result<impl Iterator<Item = (Wanted, Option<String>)>, String> {
    let in_pod = references(pod_spec).into_iter().map(|reference| (reference.wanted, reference.volume));
    let extra = listed(metadata, names::EXTRA_SOURCES)?.into_iter();
    Ok(in_pod.chain(extra.map(|id| (Wanted { extra: true, ..Wanted::whole(id) }, None))))
}

/// Says of each pattern in `config.ignore` whether it names a source of the Job.
pub(crate) fn ignore_matches(metadata: &Value, pod_spec: &Value, policy: &Policy) -> BTreeMap<String, bool> {
    let has_match = |text: &str| {
        let pattern: SourcePattern = text.parse().ok()?;
        Some(named_by(metadata, pod_spec).ok()?.any(|(wanted, volume)| pattern.names(&wanted.id, volume.as_deref())))
    };
    policy.config.ignore.iter().map(|text| (text.clone(), has_match(text) == Some(true))).collect()
}

/// See [`Fingerprint::config_selection`](super::Fingerprint::config_selection).
pub(crate) fn selection(metadata: &Value, policy: &Policy) -> String {
    let Config { kinds, ignore, only, .. } = &policy.config;
    let annotations = [names::IGNORE, names::EXTRA_SOURCES].map(|key| &metadata["annotations"][key]);
    let choices = json!([kinds, ignore, only, policy.plan.only.is_empty(), annotations]);
    format!("{:.10}", digest::digest("config-selection", [choices.to_string()]))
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
        let wanted = Wanted { keys, required, ..Wanted::whole(SourceId { kind, name: name.to_owned() }) };
        found.push(Reference { pointer: format!("{at}/{name_field}"), volume: view.volume.clone(), wanted });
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
    /// The name of the volume, if the source is in one.
    volume: Option<String>,
    /// The kubelet does not wait for a volume that nothing mounts.
    used: bool,
    /// The files that can be seen, if every mount shows just one.
    files: Option<BTreeSet<String>>,
}

impl View {
    const WHOLE: Self = Self { volume: None, used: true, files: None };

    fn of(volume: &Value, containers: &[(String, &Value)]) -> Self {
        let mounts = containers.iter().flat_map(|(_, container)| json::items(&container["volumeMounts"]));
        let mounts: Vec<_> = mounts.filter(|mount| mount["name"] == volume["name"]).collect();
        let is_key = |path: &&str| !matches!(*path, "" | ".") && !path.starts_with("..") && !path.contains('/');
        let files = mounts.iter().map(|mount| mount["subPath"].as_str().filter(is_key).map(str::to_owned));
        let used = !mounts.is_empty();
        Self {
            volume: volume["name"].as_str().map(str::to_owned),
            used,
            files: files.collect::<Option<_>>().filter(|_| used),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::yaml;

    fn sources(metadata: &str, pod_spec: &str) -> Vec<String> {
        under("{}", metadata, pod_spec)
    }

    fn under(policy: &str, metadata: &str, pod_spec: &str) -> Vec<String> {
        let show = |keys: &BTreeSet<String>| keys.iter().cloned().collect::<Vec<_>>().join("+");
        let line = |wanted: &Wanted| {
            let required =
                wanted.required.as_ref().map(|keys| format!(" requires [{}]", show(keys))).unwrap_or_default();
            let but = if wanted.ignored_keys.is_empty() {
                String::new()
            } else {
                format!(" but {}", show(&wanted.ignored_keys))
            };
            format!("{} {}{but}{required}", wanted.id, wanted.keys.as_ref().map_or("all".into(), show))
        };
        of_job(&yaml(metadata), &yaml(pod_spec), &serde_json::from_value(yaml(policy)).unwrap())
            .unwrap()
            .iter()
            .map(line)
            .collect()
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
    fn a_guard_chooses_sources_by_name_volume_and_key() {
        let pod_spec = "
            volumes: [{name: meta, configMap: {name: app}}, {name: tls, secret: {secretName: tls}}]
            containers: [{env: [{valueFrom: {configMapKeyRef: {name: app, key: a, optional: true}}}]}]";
        for (policy, expected) in [
            ("config: {ignore: ['configmaps/a*']}", &["secrets/tls all"][..]),
            ("config: {ignore: [volumes/meta, 'secrets/*']}", &["configmaps/app a"]),
            ("config: {ignore: ['configmaps/app/b*', 'volumes/tls']}", &["configmaps/app all but b*"]),
            ("config: {ignore: [configmaps/app/a, volumes/tls]}", &["configmaps/app all but a"]),
            // The pod still reads the key through its variable.
            ("config: {ignore: [volumes/meta/a, volumes/tls]}", &["configmaps/app all"]),
            ("config: {only: [volumes/tls]}", &["secrets/tls all"]),
            ("config: {only: ['configmaps/app/b*']}", &["configmaps/app b*"]),
            ("plan: {only: [/kind]}", &[]),
            ("{plan: {only: [/kind]}, config: {only: [configmaps/app]}}", &["configmaps/app all"]),
        ] {
            assert_eq!(under(policy, "{}", pod_spec), expected, "{policy}");
        }
    }

    #[test]
    fn a_pod_with_a_csi_volume_requires_no_secret() {
        let pod_spec =
            "{volumes: [{csi: {}}], containers: [{envFrom: [{secretRef: {name: a}}, {configMapRef: {name: a}}]}]}";
        assert_eq!(sources("{}", pod_spec), ["configmaps/a all requires []", "secrets/a all"]);
    }

    #[test]
    fn annotations_adjust_the_set() {
        let metadata =
            "annotations: {fencepost.dev/ignore: configmaps/a, fencepost.dev/extra-sources: 'configmaps/b, secrets/c'}";
        assert_eq!(sources(metadata, "volumes: [{configMap: {name: a}}]"), ["configmaps/b all", "secrets/c all"]);
        let error =
            of_job(&yaml("annotations: {fencepost.dev/ignore: app}"), &Value::Null, &Policy::default()).unwrap_err();
        assert!(error.contains(r#"write "app" as configmaps/NAME"#), "{error}");
    }
}
