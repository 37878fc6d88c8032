//! Restores, removes or sets the values of some entries, in one pass over the object.

use std::{collections::BTreeSet, mem};

use serde_json::Value;

use super::{
    Binding, Bindings, Path, Sides, Token,
    walk::{Positions, embedded, pair, position},
};
use crate::json;

/// How a repair changes a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fix<'a> {
    /// Make the value what is stored.
    Restore,
    /// Remove the value.
    Remove,
    /// Make the value this one. Missing maps on the way are made, but a missing list item is not.
    Set(&'a Value),
    /// Move the items of a keyed list back to their stored indexes.
    Reorder,
}

impl Path {
    /// Restores, removes or sets, in `new`, the values of the given entries of this path.
    pub(crate) fn fix(&self, fix: Fix<'_>, mut entries: Vec<Bindings>, old: &Value, new: &mut Value) {
        if entries.is_empty() {
            return;
        }
        entries.sort();
        // The API server drops these maps once they are empty. An empty one is put back first, because restoring a
        // missing parent would bring back all of its members and not only the guarded one.
        for map in [&["metadata", "annotations"][..], &["metadata", "labels"], &["data"]] {
            let at = |object: &Value| {
                map.iter().try_fold(object, |parent, key| json::member(Some(parent), key)).map(Value::is_object)
            };
            let is_inside = self.tokens.len() > map.len() && self.tokens.starts_with(&Self::of_keys(map).tokens);
            if is_inside && at(old) == Some(true) && at(new).is_none() {
                json::put(new, map, Some(Value::Object(serde_json::Map::new())));
            }
        }
        let pending = PendingFix { fix, tokens: &self.tokens, entries: &entries, depth: 0 };
        *new = pending.apply(Some(old), Some(mem::take(new))).unwrap_or_default();
    }
}

/// The part of a fix that is still to be applied below one value. All `entries` agree in their first `depth` bindings.
#[derive(Clone, Copy)]
struct PendingFix<'a> {
    fix: Fix<'a>,
    tokens: &'a [Token],
    entries: &'a [Bindings],
    depth: usize,
}

impl<'a> PendingFix<'a> {
    fn apply(self, old: Option<&Value>, new: Option<Value>) -> Option<Value> {
        let old = old.and_then(json::present);
        let Some((token, tokens)) = self.tokens.split_first() else {
            return match self.fix {
                Fix::Restore => old.cloned(),
                Fix::Remove | Fix::Reorder => None,
                Fix::Set(value) => Some(value.clone()),
            };
        };
        let mut new = new;
        // A stored ancestor that the write has removed comes back whole, as it does for a restore.
        if matches!(self.fix, Fix::Set(_)) && new.as_ref().is_none_or(Value::is_null) {
            let is_key = matches!(token, Token::Key(key) if key.parse::<usize>().is_err());
            new = old.cloned().or_else(|| is_key.then(|| Value::Object(serde_json::Map::new())));
        }
        let below = Self { tokens, ..self };
        let document = if *token == Token::Json { new.as_ref().and_then(embedded) } else { None };
        // A numeric key finds a value in a list and in a map alike.
        let changed_kind =
            |new: &Value| old.is_some_and(|old| old.is_array() && new.is_object() || old.is_object() && new.is_array());
        let edited = match (token, new) {
            (Token::Key(_), Some(new)) if self.fix == Fix::Restore && changed_kind(&new) => return old.cloned(),
            (Token::Key(key), Some(map @ Value::Object(_))) => edit_map(old, map, [(key.as_str(), below)]),
            (Token::Each(_), Some(map @ Value::Object(_))) => {
                let keys = below.groups().filter_map(|(binding, edit)| match binding {
                    Binding::Key(key) => Some((&**key, edit)),
                    Binding::Item { .. } => None,
                });
                edit_map(old, map, keys)
            }
            (Token::Keyed(fields), Some(list @ Value::Array(_))) if self.fix == Fix::Reorder && tokens.is_empty() => {
                let pairs = pair(fields, Sides { old, new: Some(&list) });
                reorder(list, below.groups().filter_map(|(binding, _)| pairs.get(binding).copied()))
            }
            (Token::Keyed(fields), Some(list @ Value::Array(_))) => {
                let pairs = pair(fields, Sides { old, new: Some(&list) });
                edit_list(old, list, below.groups().filter_map(|(binding, edit)| Some((*pairs.get(binding)?, edit))))
            }
            (Token::Key(_) | Token::Item { .. }, Some(list @ Value::Array(_)))
                if matches!(token, Token::Item { .. }) || position(token, &list).is_some() =>
            {
                let positions = (old.and_then(|old| position(token, old)), position(token, &list));
                edit_list(old, list, [(positions, below)])
            }
            (Token::Key(_), Some(Value::Array(items))) if self.fix == Fix::Restore => {
                return old.map(|old| lengthen(old, items, token).unwrap_or_else(|| old.clone()));
            }
            (Token::Json, _) if document.is_some() => {
                let stored = old.and_then(embedded);
                let edited = below.apply(stored.as_ref(), document)?;
                // Keep the stored text if it means the same. New formatting would turn a no-op into a write.
                let unchanged = json::same(stored.as_ref(), Some(&edited));
                return if unchanged { old.cloned() } else { Some(Value::String(edited.to_string())) };
            }
            // An ancestor is gone. All of it comes back, since a child without its required siblings is invalid.
            (_, _) if self.fix == Fix::Restore => return old.cloned(),
            (_, new) => return new,
        };
        let empty =
            edited.as_object().is_some_and(serde_json::Map::is_empty) || edited.as_array().is_some_and(Vec::is_empty);
        (old.is_some() || !empty).then_some(edited)
    }

    /// Splits the entries by their next binding.
    fn groups(self) -> impl Iterator<Item = (&'a Binding, Self)> {
        self.entries.chunk_by(move |a, b| a.get(self.depth) == b.get(self.depth)).filter_map(move |entries| {
            Some((entries.first()?.get(self.depth)?, Self { entries, depth: self.depth + 1, ..self }))
        })
    }
}

/// Gives a list that has become too short for `index` its stored items up to there. It gives `None` if one of them would
/// then be there twice.
fn lengthen(old: &Value, mut items: Vec<Value>, index: &Token) -> Option<Value> {
    let returning = json::items(old).get(items.len()..=position(index, old)?)?;
    if returning.iter().any(|item| items.contains(item)) {
        return None;
    }
    items.extend_from_slice(returning);
    Some(items.into())
}

fn edit_map<'a>(
    old: Option<&Value>,
    mut new: Value,
    edits: impl IntoIterator<Item = (&'a str, PendingFix<'a>)>,
) -> Value {
    for (key, edit) in edits {
        let child = edit.apply(json::member(old, key), new.get_mut(key).map(mem::take));
        json::put(&mut new, &[key], child);
    }
    new
}

/// Moves items from their new indexes to their old ones. It does nothing unless they only take each other's places.
fn reorder(list: Value, moves: impl Iterator<Item = Positions>) -> Value {
    let Value::Array(mut items) = list else { return list };
    let (to, from): (Vec<_>, Vec<_>) = moves.filter_map(|(was, is)| was.zip(is)).unzip();
    if BTreeSet::from_iter(&to) == BTreeSet::from_iter(&from) {
        let moving: Vec<_> = from.into_iter().map(|index| mem::take(&mut items[index])).collect();
        for (index, item) in to.into_iter().zip(moving) {
            items[index] = item;
        }
    }
    Value::Array(items)
}

fn edit_list<'a>(
    old: Option<&Value>,
    new: Value,
    edits: impl IntoIterator<Item = (Positions, PendingFix<'a>)>,
) -> Value {
    let Value::Array(items) = new else { return new };
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    let mut returning = Vec::new();
    for ((was, is), edit) in edits {
        let stored = was.and_then(|index| old?.get(index));
        match is.and_then(|index| items.get_mut(index)) {
            Some(item) => *item = edit.apply(stored, item.take()),
            None => returning.extend(was.zip(edit.apply(stored, None))),
        }
    }
    let mut staying = items.into_iter().flatten();
    let mut merged = Vec::new();
    returning.sort_by_key(|(index, _)| *index);
    for (index, item) in returning {
        merged.extend(staying.by_ref().take(index.saturating_sub(merged.len())));
        merged.push(item);
    }
    merged.extend(staying);
    Value::Array(merged)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn restored(path: &str, old: &Value, mut new: Value) -> Value {
        let path: Path = path.parse().unwrap();
        let mut entries = Vec::new();
        path.walk_judged(Sides { old: Some(old), new: Some(&new) }, |found| {
            if found.value.differ() {
                entries.push(found.entry.to_vec());
            }
        });
        path.fix(Fix::Restore, entries, old, &mut new);
        new
    }

    #[test]
    fn the_highest_removed_ancestor_comes_back_whole() {
        let old = json!({"s": {"a": {"v": 1, "required": 2}, "b": 1}});
        assert_eq!(
            restored("/s/a/v", &old, json!({"s": {"b": 2}})),
            json!({"s": {"a": {"v": 1, "required": 2}, "b": 2}})
        );
    }

    #[test]
    fn one_annotation_comes_back_without_the_others() {
        let old = json!({"metadata": {"annotations": {"a": "1", "b": "2"}}});
        assert_eq!(
            restored("/metadata/annotations/a", &old, json!({"metadata": {}})),
            json!({"metadata": {"annotations": {"a": "1"}}})
        );
    }

    #[test]
    fn removed_items_return_to_their_places_and_added_ones_go() {
        let old = json!({"l": [{"k": "c"}, {"k": "b"}, {"k": "a"}]});
        assert_eq!(restored("/l/(k)", &old, json!({"l": [{"k": "x"}, {"k": "b"}]})), old);
    }

    #[test]
    fn a_list_that_is_too_short_for_the_index_keeps_its_new_items() {
        let old = json!({"l": ["a", "b", "c", "d"]});
        assert_eq!(restored("/l/2", &old, json!({"l": ["x"]})), json!({"l": ["x", "b", "c"]}));
        assert_eq!(restored("/l/2", &old, json!({"l": ["b", "c"]})), old);
    }

    #[test]
    fn a_parent_that_only_held_the_added_value_goes_too() {
        assert_eq!(restored("/s/a/v", &json!({"x": 1}), json!({"x": 1, "s": {"a": {"v": 1}}})), json!({"x": 1}));
    }

    #[test]
    fn embedded_json_keeps_its_other_changes_or_its_stored_text() {
        let old = json!({"s": r#"{ "v": 1, "w": 1 }"#});
        assert_eq!(restored("/s/@json/v", &old, json!({"s": r#"{"w":2}"#})), json!({"s": r#"{"v":1,"w":2}"#}));
        assert_eq!(restored("/s/@json/v", &old, json!({"s": r#"{"w":1}"#})), old);
    }
}
