//! Makes a plan from a workload and a config, and finds how two configs differ.

use std::collections::BTreeMap;

use super::{Plan, Source, digest::Version};
use crate::guard::SourceId;

/// How the config of a plan compares with another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    /// The config is the same.
    None,
    /// These sources are known to differ.
    Changed(Vec<SourceId>),
    /// No source is known to differ, but this one is gone.
    Deleted(SourceId),
    /// No source is known to differ, but some were hashed with another key or by another version, or a CSI driver may
    /// have made or deleted them.
    Incomparable,
}

impl Plan {
    /// The plan hash has the version of the workload's.
    pub(crate) fn new(workload_hash: &str, workload_hash_v1: &str, sources: &[Source]) -> Self {
        let config_hash = config_hash(sources);
        Self {
            plan_hash: Version::of(workload_hash).unwrap_or(Version::V1).hash("plan", [&config_hash, workload_hash]),
            config_hash,
            workload_hash: workload_hash.to_owned(),
            workload_hash_v1: workload_hash_v1.to_owned(),
            sources: sources.to_vec(),
        }
    }

    /// The same workload on another config.
    pub(crate) fn on(&self, sources: &[Source]) -> Self {
        Self::new(&self.workload_hash, &self.workload_hash_v1, sources)
    }

    /// `None` if a later release has made the plan.
    pub(crate) fn version(&self) -> Option<Version> {
        Version::of(&self.workload_hash).filter(|_| Version::of(&self.config_hash) == Some(Version::V1))
    }

    /// Whether the two are known to be one plan. An upgrade must never make a plan that has run look new.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.config_hash == other.config_hash && self.has_workload_of(other) == Some(true)
    }

    /// Compares this plan's config with `now`.
    pub fn drift(&self, now: &[Source]) -> Drift {
        if self.version().is_none() {
            return Drift::Incomparable;
        }
        let mut before: BTreeMap<_, _> = self.sources.iter().map(|source| (&source.id, source)).collect();
        let mut changed = Vec::new();
        let mut doubt = None;
        for source in now {
            match before.remove(&source.id) {
                Some(was) if was.digest.is_none() && source.digest.is_none() && was.key_id == source.key_id => {}
                Some(was) if was.key_id != source.key_id => doubt = doubt.or(Some(Drift::Incomparable)),
                Some(was) if was.digest == source.digest => {}
                Some(was) if (was.csi || source.csi) && was.digest.is_some() != source.digest.is_some() => {
                    doubt = doubt.or(Some(Drift::Incomparable));
                }
                Some(_) if source.digest.is_none() => doubt = Some(Drift::Deleted(source.id.clone())),
                _ => changed.push(source.id.clone()),
            }
        }
        changed.extend(before.into_keys().cloned());
        match doubt {
            Some(doubt) if changed.is_empty() => doubt,
            None if changed.is_empty() && self.config_hash == config_hash(now) => Drift::None,
            _ => Drift::Changed(changed),
        }
    }
}

fn config_hash(sources: &[Source]) -> String {
    let fields = sources
        .iter()
        .flat_map(|source| [source.id.kind.resource(), &source.id.name, source.digest.as_deref().unwrap_or_default()]);
    Version::V1.hash("config", fields)
}

/// Names sources for a message.
pub fn list(ids: &[SourceId]) -> String {
    let names: Vec<_> = ids.iter().take(5).map(SourceId::to_string).collect();
    match ids.len() - names.len() {
        _ if ids.is_empty() => "its config".to_owned(),
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Secret};
    use serde_json::Value;

    use super::*;
    use crate::{
        guard::SourceKind,
        job::{
            Content, HashKey, Reading, Wanted,
            plan::{sources, workload::Workload},
            spec::{PlanPaths, Policy},
            testing::{hash_key as key, yaml},
        },
    };

    /// Hashes a Job's spec on `objects`, a map from `configmaps/NAME` or `secrets/NAME` to the object.
    fn plan(version: Version, spec: &Value, objects: &Value, key: &HashKey) -> Plan {
        let wanted = sources::of_job(&Value::Null, &spec["template"]["spec"], &Policy::default()).unwrap();
        let content = |wanted: &Wanted| -> Option<Content> {
            let object = objects.get(wanted.id.to_string())?.clone();
            Some(match wanted.id.kind {
                SourceKind::ConfigMap => serde_json::from_value::<ConfigMap>(object).unwrap().into(),
                SourceKind::Secret => serde_json::from_value::<Secret>(object).unwrap().into(),
            })
        };
        let workload = Workload::of(version, &Value::Null, spec, &PlanPaths::default(), None);
        let read = |wanted| Reading::new("demo", Some(key), wanted, content(wanted).as_ref());
        workload.on(&wanted.iter().map(read).collect::<Reading>().sources)
    }

    #[test]
    fn the_vectors_hold() {
        let vectors = yaml(include_str!("../../../fixtures/hash-vectors.yaml"));
        for vector in vectors.as_array().unwrap() {
            let plan = plan(Version::V1, &vector["spec"], &vector["objects"], &key(1));
            let expected = ["configHash", "workloadHash", "planHash"].map(|field| vector[field].as_str().unwrap());
            assert_eq!([&plan.config_hash, &plan.workload_hash, &plan.plan_hash], expected, "{}", vector["name"]);
        }
    }

    #[test]
    fn the_vectors_of_v2_hold_and_name_their_v1_plans_too() {
        let vectors = yaml(include_str!("../../../fixtures/hash-vectors-v2.yaml"));
        for vector in vectors.as_array().unwrap() {
            let [v1, v2] =
                [Version::V1, Version::V2].map(|version| plan(version, &vector["spec"], &vector["objects"], &key(1)));
            let expected = ["workloadHash", "planHash"].map(|field| vector[field].as_str().unwrap());
            assert_eq!([&v2.workload_hash, &v2.plan_hash], expected, "{}", vector["name"]);
            assert!(v2.is_same(&v1) && v1.is_same(&v2) && v2.has_hash(&v1.plan_hash) && !v1.has_hash(&v2.plan_hash));
        }
    }

    #[test]
    fn a_secret_that_comes_or_goes_beside_a_csi_volume_is_no_change() {
        let spec = yaml("template: {spec: {volumes: [{csi: {}}, {secret: {secretName: b}}]}}");
        let [missing, first, second] = ["{}", "secrets/b: {}", "secrets/b: {data: {k: YWI=}}"]
            .map(|objects| plan(Version::V2, &spec, &yaml(objects), &key(1)));
        assert_eq!(
            [missing.drift(&first.sources), first.drift(&missing.sources)],
            [Drift::Incomparable, Drift::Incomparable]
        );
        assert!(matches!(first.drift(&second.sources), Drift::Changed(_)));
    }

    fn two_sources(objects: &str, key_byte: u8) -> Plan {
        let spec = yaml("template: {spec: {volumes: [{configMap: {name: a}}, {secret: {secretName: b}}]}}");
        plan(Version::V2, &spec, &yaml(objects), &key(key_byte))
    }

    #[test]
    fn no_two_configs_that_a_pod_can_tell_apart_share_a_hash() {
        let configs = [
            "{}",
            "configmaps/a: {}",
            "configmaps/a: {data: {k: ''}}",
            "configmaps/a: {data: {k: ab}}",
            "configmaps/a: {data: {ka: b}}",
            "configmaps/a: {binaryData: {k: YWI=}}",
            "secrets/b: {data: {k: YWI=}}",
        ];
        let hashes: std::collections::BTreeSet<_> =
            configs.iter().map(|config| two_sources(config, 1).config_hash).collect();
        assert_eq!(hashes.len(), configs.len());
        assert_eq!(
            two_sources("configmaps/a: {metadata: {labels: {a: b}}, immutable: true}", 1),
            two_sources(configs[1], 1)
        );
    }

    #[test]
    fn a_known_change_outweighs_what_cannot_be_verified() {
        let both = "{configmaps/a: {}, secrets/b: {}}";
        let drift = |objects, key| two_sources(both, 1).drift(&two_sources(objects, key).sources);
        let a = SourceId { kind: SourceKind::ConfigMap, name: "a".into() };
        assert_eq!(drift(both, 1), Drift::None);
        assert_eq!(drift(both, 2), Drift::Incomparable);
        assert_eq!(drift("secrets/b: {}", 1), Drift::Deleted(a.clone()));
        assert_eq!(drift("configmaps/a: {data: {k: v}}", 2), Drift::Changed(vec![a]));
    }
}
