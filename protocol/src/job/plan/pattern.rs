//! The patterns of `config.ignore` and `config.only`, such as `configmaps/app-*/version`.

use std::str::FromStr;

use crate::{
    guard::{SourceId, SourceKind},
    json,
};

/// An item of `config.only` or `config.ignore`.
#[derive(Debug)]
pub struct SourcePattern {
    /// `None` means that `name` is that of a volume, whose sources may be of either kind.
    pub(crate) kind: Option<SourceKind>,
    name: String,
    pub(crate) key: Option<String>,
}

impl FromStr for SourcePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let error = |fix: &str| format!("{:?} is no pattern: {fix}", json::one_line(text, 120));
        let form = || error("write configmaps/NAME, secrets/NAME or volumes/NAME, with an optional /KEY");
        let (resource, name, key) = match text.split('/').collect::<Vec<_>>()[..] {
            [resource, name] => (resource, name, None),
            [resource, name, key] => (resource, name, Some(key)),
            _ => return Err(form()),
        };
        let kind =
            if resource == "volumes" { None } else { Some(SourceKind::from_resource(resource).ok_or_else(form)?) };
        let is_made_of = |text: &str, letter: fn(&char) -> bool, others: &str| {
            (1..=253).contains(&text.len())
                && text.chars().all(|c| letter(&c) || c.is_ascii_digit() || others.contains(c))
        };
        if !is_made_of(name, char::is_ascii_lowercase, "-.*") {
            return Err(error("a name has 1 to 253 lower-case letters, digits, '-', '.' or '*'"));
        }
        if key.is_some_and(|key| !is_made_of(key, char::is_ascii_alphabetic, "-_.*")) {
            return Err(error("a key has 1 to 253 letters, digits, '-', '_', '.' or '*'"));
        }
        Ok(Self { kind, name: name.to_owned(), key: key.map(str::to_owned) })
    }
}

impl SourcePattern {
    /// Whether the pattern names the source `id`, which the pod reads through `volume` if that is given.
    pub fn names(&self, id: &SourceId, volume: Option<&str>) -> bool {
        match self.kind {
            Some(kind) => kind == id.kind && matches(&self.name, &id.name),
            None => volume.is_some_and(|volume| matches(&self.name, volume)),
        }
    }
}

/// Whether `text` fits `pattern`, in which each `*` stands for any text.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text, fits) in [
            ("app", "app", true),
            ("app", "app-1", false),
            ("*", "app", true),
            ("app-*", "app-", true),
            ("*-meta", "a-meta-meta", true),
            ("a*a", "a", false),
            ("a*b*c", "axxbxc", true),
            ("a*b*b", "ab", false),
        ] {
            assert_eq!(matches(pattern, text), fits, "{pattern} {text}");
        }
    }
}
