//! The names that `unique` gives to children. Stored children have such names, so how they are made may never change.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::owner::OwnerRef;
use crate::guard::Target;

/// A CronJob's or a StatefulSet's name may have 52 characters, and no other kind allows fewer.
const MAX_PREFIX: usize = 36;

/// One child's value at each path of `unique.by`, as the path's text and the value's. It is sorted by path.
pub(super) type Key = Vec<(String, String)>;

/// The names of one child and of those that replace it while it still exists. Their suffixes are consecutive numbers.
pub(super) struct FixedNames {
    prefix: String,
    first: u64,
}

impl FixedNames {
    /// Makes the names from the child's `generateName`, its owner and its key. `rule` tells apart rules with one key.
    pub(super) fn new(
        generate_name: &str,
        resource: &Target,
        owner: OwnerRef<'_>,
        key: &Key,
        rule: Option<&str>,
    ) -> Self {
        let mut parts = vec![json!(resource.to_string()), json!(owner.name), json!(owner.uid), json!(key)];
        parts.extend(rule.map(Value::from));
        let digest = Sha256::digest(Value::from(parts).to_string());
        Self {
            prefix: generate_name[..generate_name.floor_char_boundary(MAX_PREFIX)].to_owned(),
            first: digest.iter().take(8).fold(0, |number, byte| (number << 8) | u64::from(*byte)),
        }
    }

    pub(super) fn nth(&self, index: u64) -> String {
        format!("{}{:016x}", self.prefix, self.first.wrapping_add(index))
    }

    /// Which of the names `object` has, if it has one.
    pub(super) fn index_of(&self, object: &Value) -> Option<u32> {
        let suffix = object["metadata"]["name"].as_str()?.strip_prefix(&self.prefix).filter(|it| it.len() == 16)?;
        u64::from_str_radix(suffix, 16).ok()?.wrapping_sub(self.first).try_into().ok()
    }

    /// The first name if none of `children` has it, and otherwise the one after the last that is taken. Racing creates
    /// that see the same children get the same name.
    pub(super) fn free_among(&self, children: &[Value]) -> String {
        let taken: Vec<_> = children.iter().filter_map(|child| self.index_of(child)).collect();
        let last = taken.iter().max().filter(|_| taken.contains(&0));
        self.nth(last.map_or(0, |last| u64::from(*last) + 1))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::names;

    fn name(prefix: &str, owner: &str, uid: Option<&str>, values: &[&str]) -> String {
        let resource = Target { group: "example.com".into(), resource: "databases".into(), versions: Vec::new() };
        let key = ["/a", "/b"].into_iter().zip(values).map(|(path, value)| (path.into(), (*value).into())).collect();
        FixedNames::new(prefix, &resource, OwnerRef { name: owner, uid }, &key, None).nth(0)
    }

    #[test]
    fn the_name_is_the_one_that_the_docs_give() {
        assert_eq!(name("step-", "orders", Some("1"), &["x"]), "step-49e7c4d8c407eb09");
    }

    #[test]
    fn a_replacement_gets_the_name_after_the_last_that_is_taken() {
        let names = FixedNames { prefix: "a-".into(), first: u64::MAX };
        for (taken, expected) in [(&[][..], 0), (&[0], 1), (&[0, 1, 3], 4), (&[2], 0)] {
            let children: Vec<_> = taken.iter().map(|index| json!({"metadata": {"name": names.nth(*index)}})).collect();
            assert_eq!(names.free_among(&children), names.nth(expected), "{taken:?}");
        }
        assert_eq!(names.index_of(&json!({"metadata": {"name": "a-7000000000000000"}})), None);
    }

    #[test]
    fn a_name_is_valid_wherever_a_generated_one_would_be() {
        for prefix in ["a", "a-", "a.b.", &"a".repeat(253), &format!("{}.b-", "a".repeat(35))] {
            let name = name(prefix, "orders", None, &[]);
            assert!(name.len() <= 52 && names::is_subdomain(&name), "{name}");
        }
    }

    #[test]
    fn names_differ_even_where_the_prefix_is_cut_or_the_values_run_together() {
        let prefix = "a".repeat(60);
        let names = [
            name(&prefix, "o", None, &["ab", "c"]),
            name(&prefix, "o", None, &["a", "bc"]),
            name(&prefix, "o", None, &["A", "bc"]),
            name(&prefix, "o", Some("1"), &["a", "bc"]),
            name(&prefix, "o1", None, &["a", "bc"]),
        ];
        assert_eq!(BTreeSet::from(names.clone()).len(), names.len());
    }
}
