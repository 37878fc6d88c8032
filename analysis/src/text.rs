//! Words for people.

use fencepost_protocol::{mark::Marker, names};

/// A number with its noun, as in `1 gap` or `2 gaps`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Shows one key of a path in `object`. A schema may leave its fields open, so what is written like a field's name or an
/// index is taken for one. So is a name with a domain, such as that of an annotation.
pub(crate) fn shown_key(key: &str, object: &str, marker: Option<&Marker>) -> String {
    let is_field = key.starts_with(char::is_lowercase) && key.chars().all(|letter| letter.is_ascii_alphabetic());
    let is_name =
        |name: &str| name.len() <= 63 && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    let parts = key.split_once('/').or_else(|| key.split_once("~1"));
    let is_qualified =
        parts.is_some_and(|(domain, name)| domain.contains('.') && names::is_subdomain(domain) && is_name(name));
    let is_plain = is_field
        || is_qualified
        || key.is_empty()
        || key.starts_with("(type=")
        || key.starts_with("(name=")
        || key.parse::<u8>().is_ok();
    marker.filter(|_| !is_plain).map_or_else(|| key.to_owned(), |marker| marker.key(object, key))
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::status::testing::marker;

    use super::*;

    #[test]
    fn the_name_of_a_field_or_an_annotation_is_shown_and_any_other_key_is_marked() {
        let is_shown = |key| shown_key(key, "", Some(&marker("fence: {}"))) == key;
        assert!(["readyReplicas", "keda.sh/paused-replicas", "keda.sh~1paused"].into_iter().all(is_shown));
        assert!(!["s3cr3t", "bob/s3cr3t", "example.com/a?token=1", "https://example.com/a"].into_iter().any(is_shown));
    }
}
