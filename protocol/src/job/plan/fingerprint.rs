//! What a record keeps of a Job beside its plan. It tells a Job that differs from one that is only hashed differently.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    FieldKey, Workload,
    fields::{self, Field, Part, WHOLE_JOB},
};

// Release 0.1 stored at most `fieldDigests`, and those without a key.
#[allow(missing_docs, reason = "it is flattened, so a doc comment would become that of its parents in the CRD")]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fingerprint {
    /// A short keyed digest of each field of the Job, from which Fencepost tells what has changed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 24000))]
    pub field_digests: String,
    /// Which key made fieldDigests. It depends on the hash key and on the namespace.
    #[serde(default, rename = "fieldKeyID", skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub field_key_id: String,
    /// A digest of all that chose which fields are in workloadHash, such as the guard's plan.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub workload_selection: String,
    /// A digest of all that chose which sources are in configHash, such as the guard's config.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub config_selection: String,
    /// The UID of each source that is no hook.
    #[serde(default, rename = "sourceUIDs", skip_serializing_if = "BTreeMap::is_empty")]
    pub source_uids: BTreeMap<String, String>,
    /// The UID of the Secret in which Helm kept the revision that created the Job.
    #[serde(rename = "helmRevisionUID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub helm_revision_uid: Option<String>,
}

/// What the digests of fields show about two Jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fields {
    /// A field that counts now is known to differ.
    Differ,
    /// None is.
    Agree,
    /// The digests cannot be compared.
    Incomparable,
}

impl Fingerprint {
    /// Without a key, it has no digests of fields.
    pub(crate) fn of_workload(workload: &Workload, key: Option<&FieldKey>) -> Self {
        let mut fingerprint = Self { workload_selection: workload.selection.clone(), ..Self::default() };
        if let Some(key) = key.filter(|_| !workload.fields.is_empty()) {
            let lines = workload.fields.iter().map(|field| line(key, &field.digest, &field.path));
            fingerprint.field_digests = lines.collect();
            fingerprint.field_key_id = key.id();
        }
        fingerprint
    }

    /// Whether release 0.1 stored it, so that nothing says how the plan was hashed.
    pub(crate) fn is_of_0_1(&self) -> bool {
        self.workload_selection.is_empty()
    }

    /// Whether it has digests without a key, which confirm a guess at a value.
    pub(crate) fn is_unkeyed(&self) -> bool {
        !self.field_digests.is_empty() && self.field_key_id.is_empty()
    }

    /// Turns digests without a key into those that the same fields get now.
    pub(crate) fn add_key(&mut self, key: &FieldKey) {
        if self.is_unkeyed() {
            self.field_digests = self.lines().map(|(digest, path)| line(key, digest, path)).collect();
            self.field_key_id = key.id();
        }
    }

    /// Keeps only the digest of the whole Job, so that a record can remember many plans.
    pub(crate) fn shorten(&mut self) {
        let whole_job = self.lines().find(|(_, path)| *path == WHOLE_JOB);
        self.field_digests = whole_job.map(|(digest, path)| format!("{digest} {path}\n")).unwrap_or_default();
    }

    fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.field_digests.lines().filter_map(|line| line.split_once(' '))
    }

    /// Two variables may have one name, so a path may have several digests.
    fn by_path(&self) -> BTreeMap<String, String> {
        let mut digests = BTreeMap::<String, String>::new();
        for (digest, path) in self.lines().filter(|(_, path)| *path != WHOLE_JOB) {
            digests.entry(fields::full_path(path)).or_default().push_str(digest);
        }
        digests
    }

    fn can_compare_fields(&self, other: &Self) -> bool {
        self.field_key_id == other.field_key_id && !self.field_digests.is_empty() && !other.field_digests.is_empty()
    }

    /// Whether the two are of one Job, whatever their guards counted of it.
    pub(crate) fn is_of_same_job(&self, other: &Self) -> bool {
        let whole_job =
            |it: &'_ Self| it.lines().find(|(_, path)| *path == WHOLE_JOB).map(|(digest, _)| digest.to_owned());
        self.can_compare_fields(other) && whole_job(self).is_some() && whole_job(self) == whole_job(other)
    }

    /// Compares the fields that count in `workload` with those that this fingerprint has.
    pub(crate) fn compare_fields(&self, workload: &Workload, key: &FieldKey) -> Fields {
        let mut earlier = self.clone();
        earlier.add_key(key);
        let current = Self::of_workload(workload, Some(key));
        if !earlier.can_compare_fields(&current) {
            return Fields::Incomparable;
        }
        let before = earlier.by_path();
        let now = current.by_path();
        let paths = |wanted: fn(Part) -> bool| -> BTreeSet<String> {
            let fields = workload.fields.iter().filter(|field| wanted(field.part));
            fields.map(|Field { path, .. }| fields::full_path(path)).collect()
        };
        let counted = paths(|part| part != Part::Other);
        let has_changed = counted.iter().any(|path| before.get(path).is_some_and(|was| *was != now[path]));
        if self.is_of_0_1() {
            // Those digests cover only what counted then, and have another form under `plan.only`. So one that is
            // missing proves nothing, and neither do digests that all differ.
            let has_same_paths = before.keys().eq(&counted);
            let has_same_form = counted.iter().any(|path| before.get(path) == now.get(path));
            return if has_same_paths || (has_changed && has_same_form) {
                Fields::Differ
            } else {
                Fields::Incomparable
            };
        }
        let lacks = |digests: &BTreeMap<String, String>, path: &String| {
            !digests.keys().any(|other| fields::is_within(other, path) || fields::is_within(path, other))
        };
        let is_new = |path: &String| lacks(&before, path);
        // Nothing says whether a field that is gone would count now.
        let has_lost_field = before.keys().any(|path| lacks(&now, path));
        if has_changed || paths(|part| part == Part::Counted).iter().any(is_new) {
            Fields::Differ
        } else if has_lost_field || paths(|part| part == Part::Named).iter().any(is_new) {
            Fields::Incomparable
        } else {
            Fields::Agree
        }
    }

    /// Says which fields differ in `now`, as far as the digests tell.
    pub(crate) fn changes(&self, now: &Self) -> Vec<String> {
        if !self.can_compare_fields(now) {
            return Vec::new();
        }
        let before = self.by_path();
        let now = now.by_path();
        let edited = now.iter().filter_map(|(path, digest)| match before.get(path) {
            None => Some(format!("{path} is new")),
            Some(was) => (was != digest).then(|| format!("{path} has changed")),
        });
        let gone = before.keys().filter(|path| !now.contains_key(*path)).map(|path| format!("{path} is gone"));
        edited.chain(gone).collect()
    }
}

fn line(key: &FieldKey, digest: &str, path: &str) -> String {
    format!("{} {path}\n", key.digest(path, digest))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::job::{
        plan::Version,
        spec::PlanPaths,
        testing::{field_key, yaml},
    };

    fn with_container(container: &Value) -> Workload {
        let spec = json!({"template": {"spec": {"containers": [container]}}});
        Workload::of(Version::V2, &Value::Null, &spec, &PlanPaths::default(), None)
    }

    fn fingerprint(container: &Value) -> Fingerprint {
        Fingerprint::of_workload(&with_container(container), Some(&field_key("shop")))
    }

    #[test]
    fn each_field_that_differs_is_named() {
        let before = fingerprint(&yaml("{name: main, image: a, args: [a], env: [{name: A, value: a}, {name: B}]}"));
        let now = fingerprint(&yaml(
            "{name: main, image: a, env: [{name: A, value: b}, {name: B}], lifecycle: {postStart: 1}}",
        ));
        let main = "/spec/template/spec/containers/(name=main)";
        assert_eq!(
            before.changes(&now),
            [
                format!("{main}/env/(name=A) has changed"),
                format!("{main}/lifecycle is new"),
                format!("{main}/args is gone")
            ]
        );
    }

    #[test]
    fn no_stored_digest_can_be_made_without_the_key_or_in_another_namespace() {
        let workload = with_container(&yaml("{name: main, env: [{name: A, value: hunter2}]}"));
        let [own, other] = ["shop", "other"].map(|name| Fingerprint::of_workload(&workload, Some(&field_key(name))));
        for digest in workload.fields.iter().map(|field| &*field.digest).chain(other.lines().map(|(digest, _)| digest))
        {
            assert!(!own.field_digests.contains(digest));
        }
        assert_eq!(own.lines().count(), 2);
        assert_eq!(Fingerprint::of_workload(&workload, None).field_digests, "");
    }

    #[test]
    fn very_many_variables_count_as_one_field() {
        let with = |value: u8| {
            let env: Value = (0..2000).map(|index| json!({"name": format!("V{index}"), "value": value})).collect();
            fingerprint(&json!({"name": "main", "env": env}))
        };
        assert_eq!(with(1).changes(&with(2)), ["/spec/template/spec/containers/(name=main)/env has changed"]);
    }
}
