//! Words for people.

use fencepost_protocol::mark::Marker;

/// A number with its noun, as in `1 gap` or `2 gaps`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Shows one key of a path in `object`. A schema may leave its fields open, so what is written like a field's name or an
/// index is taken for one.
pub(crate) fn shown_key(key: &str, object: &str, marker: Option<&Marker>) -> String {
    let is_field = key.starts_with(char::is_lowercase) && key.chars().all(|letter| letter.is_ascii_alphabetic());
    let is_plain = is_field
        || key.is_empty()
        || key.starts_with("(type=")
        || key.starts_with("(name=")
        || key.parse::<u8>().is_ok();
    marker.filter(|_| !is_plain).map_or_else(|| key.to_owned(), |marker| marker.key(object, key))
}
