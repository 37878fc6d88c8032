//! Makes a plan from a workload and a config, and finds how two configs differ.

use std::collections::BTreeMap;

use super::{
    Plan, Source,
    digest::{VERSION, versioned},
};
use crate::guard::SourceId;

/// How the config of a plan compares with another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    None,
    /// These sources are known to differ.
    Changed(Vec<SourceId>),
    /// No source is known to differ, but this one is gone.
    Deleted(SourceId),
    /// No source is known to differ, but some were hashed with another key or by another version.
    Incomparable,
}

impl Plan {
    pub(crate) fn new(workload_hash: &str, sources: &[Source]) -> Self {
        let config_hash = config_hash(sources);
        let plan_hash = versioned("plan", [&config_hash, workload_hash]);
        Self { plan_hash, config_hash, workload_hash: workload_hash.to_owned(), sources: sources.to_vec() }
    }

    pub(crate) fn has_known_version(&self) -> bool {
        self.config_hash.starts_with(VERSION) && self.plan_hash.starts_with(VERSION)
    }

    /// Compares this plan's config with `now`.
    pub fn drift(&self, now: &[Source]) -> Drift {
        if !self.has_known_version() {
            return Drift::Incomparable;
        }
        let mut before: BTreeMap<_, _> = self.sources.iter().map(|source| (&source.id, source)).collect();
        let (mut changed, mut doubt) = (Vec::new(), None);
        for source in now {
            match before.remove(&source.id) {
                Some(was) if was.digest.is_none() && source.digest.is_none() && was.key_id == source.key_id => {}
                Some(was) if was.key_id != source.key_id => doubt = doubt.or(Some(Drift::Incomparable)),
                Some(was) if was.digest == source.digest => {}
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
    versioned("config", fields)
}

/// Names sources for a message.
pub(crate) fn list(ids: &[SourceId]) -> String {
    let names: Vec<_> = ids.iter().take(5).map(SourceId::to_string).collect();
    match ids.len() - names.len() {
        _ if ids.is_empty() => "its config".to_owned(),
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::{
        ByteString,
        api::core::v1::{ConfigMap, Secret},
    };
    use serde_json::Value;

    use super::*;
    use crate::{
        guard::SourceKind,
        job::{
            HashKey, Reading, Wanted,
            plan::{sources, v1},
            testing::yaml,
        },
    };

    fn key(byte: u8) -> HashKey {
        let data = Some([(HashKey::FIELD.to_owned(), ByteString(vec![byte; 32]))].into());
        HashKey::from_secret(&Secret { data, ..Secret::default() }).unwrap()
    }

    /// Hashes a Job's spec on `objects`, a map from `configmaps/NAME` or `secrets/NAME` to the object.
    fn plan(spec: &Value, objects: &Value, key: &HashKey) -> Plan {
        let wanted = sources::of_job(&Value::Null, &spec["template"]["spec"]).unwrap();
        let content = |wanted: &Wanted| {
            let object = objects.get(wanted.id.to_string())?.clone();
            Some(match wanted.id.kind {
                SourceKind::ConfigMap => serde_json::from_value::<ConfigMap>(object).unwrap().into(),
                SourceKind::Secret => serde_json::from_value::<Secret>(object).unwrap().into(),
            })
        };
        Plan::new(
            &v1::hash(spec),
            &Reading::new("demo", Some(key), wanted.iter().map(|wanted| (wanted, content(wanted)))).sources,
        )
    }

    #[test]
    fn the_vectors_hold() {
        let vectors = yaml(include_str!("../../../fixtures/hash-vectors.yaml"));
        for vector in vectors.as_array().unwrap() {
            let plan = plan(&vector["spec"], &vector["objects"], &key(1));
            let expected = ["configHash", "workloadHash", "planHash"].map(|field| vector[field].as_str().unwrap());
            assert_eq!([&plan.config_hash, &plan.workload_hash, &plan.plan_hash], expected, "{}", vector["name"]);
        }
    }

    fn two_sources(objects: &str, key_byte: u8) -> Plan {
        let spec = yaml("template: {spec: {volumes: [{configMap: {name: a}}, {secret: {secretName: b}}]}}");
        plan(&spec, &yaml(objects), &key(key_byte))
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
