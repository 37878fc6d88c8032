//! The name that `unique` gives a child. Stored children have such names, so how it is made may never change.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::owner::OwnerRef;
use crate::guard::Target;

/// A CronJob's or a StatefulSet's name may have 52 characters, and no other kind allows fewer.
const MAX_PREFIX: usize = 36;
const DIGEST_BYTES: usize = 8;

/// One child's value at each path of `unique.by`, as the path's text and the value's. It is sorted by path.
pub(super) type Key = Vec<(String, String)>;

/// Makes the name from the child's `generateName`, its owner and its key.
pub(super) fn fixed(generate_name: &str, resource: &Target, owner: OwnerRef<'_>, key: &Key) -> String {
    let digest = Sha256::digest(json!([resource.to_string(), owner.name, owner.uid, key]).to_string());
    let prefix = &generate_name[..generate_name.floor_char_boundary(MAX_PREFIX)];
    format!("{prefix}{}", data_encoding::HEXLOWER.encode(&digest[..DIGEST_BYTES]))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::names;

    fn name(prefix: &str, owner: &str, uid: Option<&str>, values: &[&str]) -> String {
        let resource = Target { group: "example.com".into(), resource: "databases".into(), versions: Vec::new() };
        let key = ["/a", "/b"].into_iter().zip(values).map(|(path, value)| (path.into(), (*value).into())).collect();
        fixed(prefix, &resource, OwnerRef { name: owner, uid }, &key)
    }

    #[test]
    fn the_name_is_the_one_that_the_docs_give() {
        assert_eq!(name("step-", "orders", Some("1"), &["x"]), "step-49e7c4d8c407eb09");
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
