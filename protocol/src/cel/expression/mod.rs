//! The pieces of CEL from which each rule builds its part of a pre-filter.

mod nested;

use std::collections::BTreeSet;

use nested::NestedLists;

use crate::{
    cel,
    path::{Path, Token},
};

/// Longer lists and maps are compared as a whole: pairing is quadratic, and an expression has a cost budget.
pub(crate) const MAX_LIST_ITEMS: usize = 20;

pub(crate) const MAX_MAP_ENTRIES: usize = 50;

/// How many paths of one expression may loop. With the bounds above, that stays under the budget on any object.
const MAX_LOOPS: usize = 4;

/// What a loop may cost, of the 1,000,000 that CEL allows one expression.
const LOOP_COST: usize = 170_000;

/// What the comparison for `quiet` may cost even if other rules have used every loop.
const RESERVED_COST: usize = 150_000;

/// CEL for whether the write sends the annotation `key` itself, rather than inheriting it from the stored object.
pub(crate) fn sends_annotation(key: &str) -> String {
    let [old, new] = cel::OBJECTS.map(|object| cel::optional(object, &["metadata", "annotations", key]));
    format!("{new}.hasValue() && {}", cel::differ(&old, &new))
}

/// The keys of a path that is nothing but map keys.
pub(crate) fn plain_keys(tokens: &[Token]) -> Option<Vec<&str>> {
    let keys = leading_keys(tokens);
    (keys.len() == tokens.len()).then_some(keys)
}

/// The map keys that `tokens` start with.
pub(crate) fn leading_keys(tokens: &[Token]) -> Vec<&str> {
    let keys = tokens.iter().map_while(|token| match token {
        // A number may be an index into a list.
        Token::Key(key) if key.parse::<usize>().is_err() => Some(key.as_str()),
        _ => None,
    });
    keys.collect()
}

/// What each rule builds its pre-filter with.
pub(crate) struct Builder {
    loops_left: usize,
    /// Whether the current rule has used [`Self::mark_unfiltered`].
    pub unfiltered: bool,
    /// The tests of which one is true if something from [`Self::read`] would fail.
    meets_list: BTreeSet<String>,
}

impl Default for Builder {
    fn default() -> Self {
        Self { loops_left: MAX_LOOPS, unfiltered: false, meets_list: BTreeSet::new() }
    }
}

impl Builder {
    /// How much of the expression's cost budget the rules so far have left.
    pub(crate) fn cost_left(&self) -> usize {
        RESERVED_COST + self.loops_left * LOOP_COST
    }

    /// The value below `keys` in `object` or `oldObject`, as an optional.
    ///
    /// It checks no type itself, since the rules of a guard mostly pass through the same few maps. [`Self::finish`]
    /// checks each of those once.
    pub(crate) fn read(&mut self, object: &str, keys: &[&str]) -> String {
        self.meets_list.extend(cel::meets_list(object, keys));
        cel::optional(object, keys)
    }

    /// Makes `terms` safe to evaluate: a write that has a list where they expect a map is passed on unread.
    pub(crate) fn finish(&self, terms: impl IntoIterator<Item = String>) -> String {
        // A test of an inner map can fail on an outer list. CEL ignores that, because the test of the outer one is true.
        cel::any(self.meets_list.iter().cloned().chain(terms))
    }

    /// Returns `term`, and notes that it cannot tell a healthy change from a bad one. The guard's status lists such
    /// rules.
    pub(crate) fn mark_unfiltered(&mut self, term: String) -> String {
        self.unfiltered = true;
        term
    }

    /// Whether, for some entry of `path`, the stored value `o` and the new value `n` differ and satisfy `may_violate`.
    pub(crate) fn any_entry(&mut self, path: &Path, may_violate: &str) -> String {
        self.any_match(path.tokens(), path.ends_at_wildcard(), may_violate)
    }

    /// Does what [`Self::any_entry`] does, for part of a path. With `removal_counts`, a removed entry is tested too.
    pub(crate) fn any_match(&mut self, tokens: &[Token], removal_counts: bool, may_violate: &str) -> String {
        let keys = leading_keys(tokens);
        let test = |old: &str, new: &str, body: &str| cel::bind("o", old, &cel::bind("n", new, body));
        let Some((token, rest)) = tokens[keys.len()..].split_first() else {
            if keys.is_empty() {
                return test("oldObject", "object", may_violate);
            }
            // Most writes leave the value alone, and comparing it costs a fraction of binding it.
            let [old, new] = cel::OBJECTS.map(|object| self.read(object, &keys));
            let may_violate = test(&cel::or_value(&old, "null"), &cel::or_value(&new, "null"), may_violate);
            return cel::all([cel::differ(&old, &new), may_violate]);
        };
        let healthy = |old: &str, new: &str| {
            cel::not(&test(old, new, &cel::all([cel::differ("o", "n"), may_violate.to_owned()])))
        };
        let nested = NestedLists::of(token, rest).filter(|nested| !removal_counts && nested.loops() <= self.loops_left);
        if let Some(nested) = nested {
            self.loops_left -= nested.loops();
            let lists = cel::OBJECTS.map(|object| cel::or_value(&self.read(object, &keys), "[]"));
            return any_pair(lists, &nested.all_healthy(healthy));
        }
        let Some(leaf) = plain_keys(rest).filter(|_| self.loops_left > 0) else {
            return self.mark_unfiltered(subtree_changed(tokens));
        };
        // The item is an optional, and a map if it is there.
        let in_item = |item: &str| cel::get_in_map(item, &leaf);

        let (empty, all_healthy) = match token {
            Token::Each(prefix) => {
                let [old, new] = ["os", "ns"].map(|map| cel::get(&cel::or_value(&format!("{map}[?k]"), "null"), &leaf));
                let entry = healthy(&old, &new);
                let each = |map| format!("{map}.all(k, !k.startsWith({}) || {entry})", cel::quote(prefix));
                let terms = [both(is_small_map), each("ns")].into_iter().chain(removal_counts.then(|| each("os")));
                ("{}", cel::all(terms))
            }
            Token::Keyed(fields) => {
                let same = same_key(fields);
                let new = if leaf.is_empty() { "b".to_owned() } else { in_item("b") };
                let entry = healthy(&in_item(&format!("os.filter(a, {same})[?0]")), &new);
                let paired = format!("ns.all(b, ns.exists_one(a, {same}) && {entry})");
                let kept = format!("os.all(b, ns.exists(a, {same}) && os.exists_one(a, {same}))");
                let terms = [both(|list| is_short_keyed_list(list, fields)), paired];
                ("[]", cel::all(terms.into_iter().chain(removal_counts.then_some(kept))))
            }
            Token::Item { field, value } => {
                let Some(is_it) = cel::is_among(&cel::get("a", &[field]), std::slice::from_ref(value)) else {
                    return self.mark_unfiltered(subtree_changed(tokens));
                };
                let [old, new] = ["os", "ns"].map(|list| in_item(&format!("{list}.filter(a, {is_it})[?0]")));
                ("[]", cel::all([both(is_short_list), healthy(&old, &new)]))
            }
            Token::Key(_) | Token::Json | Token::Ordinal => return self.mark_unfiltered(subtree_changed(tokens)),
        };
        self.loops_left -= 1;
        any_pair(cel::OBJECTS.map(|object| cel::or_value(&self.read(object, &keys), empty)), &all_healthy)
    }
}

/// Whether anything changed below the plain keys that `tokens` start with, and below a `prefix*` that follows them.
pub(crate) fn subtree_changed(tokens: &[Token]) -> String {
    let keys = leading_keys(tokens);
    let prefix = match tokens.get(keys.len()) {
        Some(Token::Each(prefix)) if !prefix.is_empty() => cel::quote(prefix),
        _ => return cel::changed(&keys),
    };
    // Only keys with the prefix are compared, so that a kubelet can write its own annotations while the webhook is down.
    let kept = |a: &str, b: &str| format!("{a}.all(k, !k.startsWith({prefix}) || k in {b} && [{a}[k]] == [{b}[k]])");
    let maps = cel::OBJECTS.map(|object| cel::get_or(object, &keys, "dyn({})"));
    any_pair(maps, &cel::all([both(is_small_map), kept("os", "ns"), kept("ns", "os")]))
}

/// Whether a stored and a new list or map, which are bound to `os` and `ns`, differ and are not `healthy`.
fn any_pair([old, new]: [String; 2], healthy: &str) -> String {
    let body = cel::all([cel::differ("os", "ns"), cel::not(healthy)]);
    cel::bind("os", &old, &cel::bind("ns", &new, &body))
}

/// Whether `test` holds of both `os` and `ns`.
fn both(test: impl Fn(&str) -> String) -> String {
    format!("[os, ns].all(c, {})", test("c"))
}

/// Whether the items `a` and `b`, which have all of `fields`, agree in them.
pub(crate) fn same_key(fields: &[String]) -> String {
    cel::all(fields.iter().map(|field| format!("{} == {}", cel::member("a", field), cel::member("b", field))))
}

/// Whether `map` has few entries, with short keys.
pub(crate) fn is_small_map(map: &str) -> String {
    format!("type({map}) == map && size({map}) <= {MAX_MAP_ENTRIES} && {map}.all(k, size(k) <= 317)")
}

fn is_short_list(list: &str) -> String {
    format!("type({list}) == list && size({list}) <= {MAX_LIST_ITEMS}")
}

/// Whether `list` is short, and each of its items has a short string in each of `fields`.
pub(crate) fn is_short_keyed_list(list: &str, fields: &[String]) -> String {
    let is_short_string = |field: &String| {
        format!("type({}) == string && size({}) <= 253", cel::get("a", &[field]), cel::member("a", field))
    };
    format!("{} && {list}.all(a, {})", is_short_list(list), cel::all(fields.iter().map(is_short_string)))
}
