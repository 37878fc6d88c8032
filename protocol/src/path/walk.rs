//! Walks a path through the stored and the new object at once, in time linear in what it visits.
//!
//! An *entry* of a path is one choice for each of its wildcards, and has nothing to do with a webhook's entry. The path
//! `/status/conditions/(type)/status` has an entry for each condition. For the one whose type is `Ready`, the entry's
//! *root* is that condition, and its value is that condition's `status`. [`Sides`] holds each as it is in both objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    marker::PhantomData,
    rc::Rc,
};

use serde_json::Value;

use super::{Binding, Bindings, Path, Token};
use crate::{depth, json};

/// One place in the stored and in the new object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sides<'a> {
    /// In the stored object.
    pub old: Option<&'a Value>,
    /// In the new one.
    pub new: Option<&'a Value>,
}

impl<'a> Sides<'a> {
    /// Whether the two differ.
    pub fn differ(self) -> bool {
        !json::same(self.old, self.new)
    }

    /// Whether the value differs in more than the spelling of a quantity.
    pub(crate) fn changed(self) -> bool {
        self.differ() && !self.old.zip(self.new).is_some_and(|(old, new)| json::same_quantity(old, new))
    }

    fn map(self, step: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self {
            old: self.old.and_then(&step).and_then(json::present),
            new: self.new.and_then(&step).and_then(json::present),
        }
    }

    pub(crate) fn member(self, key: &str) -> Self {
        self.map(|parent| parent.get(key))
    }
}

/// One entry of a path, whether or not the leaf exists.
#[derive(Clone, Copy, Debug)]
pub struct Match<'a> {
    /// What each wildcard stands for.
    pub(crate) entry: &'a [Binding],
    /// What the path finds.
    pub value: Sides<'a>,
    pub(crate) parent: Sides<'a>,
    /// The value that the last wildcard matched, or the whole object if the path has no wildcard.
    pub(crate) entry_root: Sides<'a>,
}

impl Match<'_> {
    /// The entry as it would be if the write left its value as stored.
    pub(crate) fn without_change(self) -> Self {
        Self { value: Sides { old: self.value.old, new: self.value.old }, ..self }
    }
}

impl Path {
    /// Visits each entry that is in either object.
    pub fn walk(&self, objects: Sides<'_>, mut visit: impl FnMut(Match<'_>)) {
        let root = Match { entry: &[], value: objects, parent: Sides::default(), entry_root: objects };
        descend(&self.tokens, root, &mut visit);
    }

    /// Visits each entry that a rule on this path judges. A removed entry is skipped, unless the path ends at its
    /// wildcard.
    pub(crate) fn walk_judged(&self, objects: Sides<'_>, mut visit: impl FnMut(Match<'_>)) {
        self.walk(objects, |found| {
            if found.entry_root.new.is_some() || self.ends_at_wildcard() {
                visit(found);
            }
        });
    }

    /// For a path that ends at a `(key)`, finds the entries that have another index in the new list than in the old.
    pub(crate) fn displaced(&self, objects: Sides<'_>) -> Vec<Bindings> {
        let Some((Token::Keyed(fields), list)) = self.tokens.split_last() else { return Vec::new() };
        let mut displaced = Vec::new();
        Self { tokens: list.to_vec() }.walk(objects, |found| {
            for (binding, positions) in pair(fields, found.value) {
                if matches!(positions, (Some(old), Some(new)) if old != new) {
                    displaced.push([found.entry, &[binding]].concat());
                }
            }
        });
        displaced
    }

    /// Whether an entry came or went, or the value of one changed.
    pub fn changed(&self, objects: Sides<'_>) -> bool {
        let mut changed = false;
        self.walk(objects, |found| {
            changed =
                changed || found.entry_root.old.is_some() != found.entry_root.new.is_some() || found.value.differ();
        });
        changed
    }
}

fn descend(tokens: &[Token], at: Match<'_>, visit: &mut dyn FnMut(Match<'_>)) {
    let Some((token, rest)) = tokens.split_first() else { return visit(at) };
    let here = at.value;
    let mut enter = |binding: Binding, value: Sides<'_>| {
        let entry = [at.entry, &[binding]].concat();
        descend(rest, Match { entry: &entry, value, parent: here, entry_root: value }, visit);
    };
    match token {
        Token::Each(prefix) => {
            let maps = [here.old, here.new].into_iter().flatten().filter_map(Value::as_object);
            let members = maps.flatten().filter(|(key, value)| key.starts_with(prefix) && !value.is_null());
            for key in members.map(|(key, _)| key).collect::<BTreeSet<_>>() {
                enter(Binding::Key(key.as_str().into()), here.member(key));
            }
        }
        Token::Keyed(fields) => {
            for (binding, (old, new)) in pair(fields, here) {
                let old = old.and_then(|index| here.old?.get(index));
                let new = new.and_then(|index| here.new?.get(index));
                enter(binding, Sides { old, new });
            }
        }
        Token::Key(_) | Token::Item { .. } => {
            let value = here.map(|parent| match (token, parent) {
                (Token::Key(key), Value::Object(map)) => map.get(key),
                _ => parent.get(position(token, parent)?),
            });
            descend(rest, Match { value, parent: here, ..at }, visit);
        }
        Token::Json | Token::Ordinal => {
            let read = if *token == Token::Json { embedded } else { ordinal };
            let old = here.old.and_then(read);
            let new = here.new.and_then(read);
            descend(rest, Match { value: Sides { old: old.as_ref(), new: new.as_ref() }, parent: here, ..at }, visit);
        }
    }
}

/// The document inside a string. A string that holds none counts as absent.
pub(super) fn embedded(value: &Value) -> Option<Value> {
    depth::parse(value.as_str()?, PhantomData).ok().filter(|document: &Value| !document.is_null())
}

/// The number that ends a string, as the 2 in `data-db-2` does.
fn ordinal(value: &Value) -> Option<Value> {
    let text = value.as_str()?;
    text[text.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse::<u64>().ok().map(Value::from)
}

/// Where in `list` the one item that `token` names is.
pub(super) fn position(token: &Token, list: &Value) -> Option<usize> {
    let items = list.as_array()?;
    match token {
        Token::Key(index) => index.parse().ok().filter(|index| *index < items.len()),
        Token::Item { field, value } => items
            .iter()
            .position(|item| json::member(Some(item), field).is_some_and(|found| json::text(found) == *value)),
        _ => None,
    }
}

/// An item's index in the old list and in the new one.
pub(super) type Positions = (Option<usize>, Option<usize>);

/// Pairs the items of two lists by `fields`.
pub(super) fn pair(fields: &[String], lists: Sides<'_>) -> BTreeMap<Binding, Positions> {
    let mut groups = BTreeMap::<Rc<[String]>, [Vec<usize>; 2]>::new();
    for (side, list) in [lists.old, lists.new].into_iter().enumerate() {
        let items = list.map(json::items).unwrap_or_default();
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
            let text =
                |field: &String| json::member(Some(item), field).map(json::text).unwrap_or_default().into_owned();
            groups.entry(fields.iter().map(text).collect()).or_default()[side].push(index);
        }
    }
    let pairs = groups.into_iter().flat_map(|(values, [old, new])| {
        (0..old.len().max(new.len())).map(move |nth| {
            (Binding::Item { values: values.clone(), nth }, (old.get(nth).copied(), new.get(nth).copied()))
        })
    });
    pairs.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judged(path: &str, old: &Value, new: &Value) -> Vec<String> {
        let path: Path = path.parse().unwrap();
        let mut seen = Vec::new();
        path.walk_judged(Sides { old: Some(old), new: Some(new) }, |found| {
            let old = json::show(found.value.old);
            let new = json::show(found.value.new);
            seen.push(format!("{} {old} {new}", path.locate(found.entry)));
        });
        seen
    }

    #[test]
    fn items_pair_by_their_fields_not_their_order() {
        let old = json!({"l": [{"k": "a", "v": 1}, {"k": "b", "v": 2}, {"k": "b", "v": 3}]});
        let new = json!({"l": [{"k": "b", "v": 4}, 7, {"k": "a"}, {"k": "b", "v": 5}]});
        assert_eq!(judged("/l/(k)/v", &old, &new), ["/l/(k=a)/v 1 nothing", "/l/(k=b)/v 2 4", "/l/(k=b)/v 3 5"]);
    }

    #[test]
    fn a_removed_entry_concerns_only_a_path_that_ends_at_it() {
        let old = json!({"m": {"a": {"v": 1}}});
        let new = json!({"m": {"a": null}});
        assert_eq!(judged("/m/*/v", &old, &new), [""; 0]);
        assert_eq!(judged("/m/*", &old, &new), [r#"/m/a {"v":1} nothing"#]);
    }

    #[test]
    fn a_named_item_is_no_wildcard() {
        let old = json!({"l": [{"k": 1, "v": true}]});
        let new = json!({"l": []});
        assert_eq!(judged("/l/(k=1)/v", &old, &new), ["/l/(k=1)/v true nothing"]);
    }

    #[test]
    fn a_string_that_is_not_json_holds_nothing() {
        let old = json!({"s": r#"{"v": 1}"#});
        let new = json!({"s": "{"});
        assert_eq!(judged("/s/@json/v", &old, &new), ["/s/@json/v 1 nothing"]);
    }
}
