//! Words for people.

/// A number with its noun, as in `1 gap` or `2 gaps`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
