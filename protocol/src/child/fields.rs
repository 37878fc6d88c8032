//! Parses no more of an owner or of a stored child than the rules read. Parsed values take far more room than text.

use std::{collections::BTreeMap, marker::PhantomData};

use serde_json::{Map, Value, value::RawValue};

use super::{Fit, Guard, predicate::Role};
use crate::{
    depth,
    path::{Path, Token},
};

/// The parts of an object that a guard reads.
#[derive(Debug)]
pub struct Fields(Vec<Vec<Token>>);

impl Guard {
    /// What judging reads in the owner.
    pub fn owner_fields(&self, fit: &Fit) -> Fields {
        Fields::new(&["uid", "deletionTimestamp"], self.rules_in_force(fit).flat_map(|rule| rule.paths(Role::Owner)))
    }

    /// What the `unique` rules read in a stored child.
    pub fn sibling_fields(&self, fit: &Fit) -> Fields {
        let rules = self.rules_in_force(fit).filter(|rule| rule.unique_by().is_some());
        Fields::new(
            &["name", "labels", "ownerReferences", "deletionTimestamp"],
            rules.flat_map(|it| it.paths(Role::Child)),
        )
    }
}

impl Fields {
    fn new<'a>(metadata: &[&str], paths: impl Iterator<Item = &'a Path>) -> Self {
        let mut all: Vec<_> = metadata.iter().map(|key| Path::of_keys(&["metadata", key]).tokens().to_vec()).collect();
        for tokens in paths.map(Path::tokens) {
            all.push(tokens.to_vec());
            // A path also reads the fields by which it finds the items of a list.
            for (index, token) in tokens.iter().enumerate() {
                let keys = match token {
                    Token::Keyed(fields) => fields.as_slice(),
                    Token::Item { field, .. } => std::slice::from_ref(field),
                    _ => &[],
                };
                all.extend(keys.iter().map(|key| [&tokens[..=index], &[Token::Key(key.clone())]].concat()));
            }
        }
        Self(all)
    }

    /// Whether the object's metadata is enough.
    pub fn are_metadata(&self) -> bool {
        self.0.iter().all(|tokens| matches!(tokens.first(), Some(Token::Key(root)) if root == "metadata"))
    }

    /// Parses an object. Each of the guard's paths finds in the result just what it finds in the whole.
    pub fn parse(&self, text: &str) -> serde_json::Result<Value> {
        parse(text.trim_start(), &self.0.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }
}

/// `paths` start at the value that `text` holds.
fn parse(text: &str, paths: &[&[Token]]) -> serde_json::Result<Value> {
    let below = |enters: &dyn Fn(&Token) -> bool| -> Vec<_> {
        let steps = paths.iter().filter_map(|path| path.split_first());
        steps.filter(|(token, _)| enters(token)).map(|(_, rest)| rest).collect()
    };
    if paths.iter().any(|path| path.is_empty()) || !text.starts_with(['{', '[']) {
        return Ok(depth::parse(text, PhantomData)?);
    }
    if text.starts_with('{') {
        let mut kept = Map::new();
        for (key, member) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text)? {
            let paths = below(&|token| match token {
                Token::Key(name) => *name == key,
                Token::Each(prefix) => key.starts_with(prefix),
                _ => false,
            });
            if !paths.is_empty() {
                kept.insert(key, parse(member.get(), &paths)?);
            }
        }
        return Ok(kept.into());
    }
    let mut kept = Vec::new();
    for (index, item) in serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().enumerate() {
        let paths = below(&|token| match token {
            Token::Key(text) => text.parse() == Ok(index),
            token => matches!(token, Token::Keyed(_) | Token::Item { .. }),
        });
        if !paths.is_empty() {
            kept.resize(index, Value::Null);
            kept.push(parse(item.get(), &paths)?);
        }
    }
    Ok(kept.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::path::Sides;

    fn found(path: &Path, object: &Value) -> Vec<(String, Option<Value>)> {
        let mut found = Vec::new();
        path.walk(Sides { old: None, new: Some(object) }, |it| {
            found.push((path.locate(it.entry), it.value.new.cloned()));
        });
        found
    }

    #[test]
    fn a_path_finds_what_it_finds_in_the_whole_and_nothing_else_is_kept() {
        let whole = json!({"metadata": {"uid": "1", "x": "unread"}, "spec": {
            "racks": [7, {"name": "a", "size": 1, "x": "unread"}, {"name": "b", "size": {"n": 2}}, {"name": "a"}],
            "pools": {"gpu-a": {"size": 3, "x": "unread"}, "gpu-b": {}, "gpu-c": null, "cpu": {"size": "unread"}},
            "text": r#"{"size": 4}"#, "name": "db-5", "x": ["unread"],
        }});
        for text in [
            "/spec/racks/(name)/size",
            "/spec/racks/(name=b)/size/n",
            "/spec/racks/2",
            "/spec/racks/9/size",
            "/spec/pools/gpu-*/size",
            "/spec/text/@json/size",
            "/spec/name/@ordinal",
            "/spec/name/deeper",
            "/spec/x/@json",
            "/status/phase",
        ] {
            let path: Path = text.parse().unwrap();
            let part = Fields::new(&["uid"], [&path].into_iter()).parse(&format!("{whole:#}")).unwrap();
            assert_eq!(found(&path, &part), found(&path, &whole), "{text}");
            assert!(part["metadata"]["uid"] == "1" && !part.to_string().contains("unread"), "{text}: {part}");
        }
    }
}
