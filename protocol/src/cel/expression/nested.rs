//! The pre-filter of a path through a keyed list inside a keyed list, as the conditions of a route's parents are.

use super::{any_pair, both, is_short_keyed_list, leading_keys, plain_keys, same_key};
use crate::{cel, path::Token};

/// These are the bounds of the Gateway API's lists. A write that changes a longer list is passed on.
const MAX_OUTER_ITEMS: usize = 32;
const MAX_INNER_ITEMS: usize = 8;
/// A key of the outer list may be a map of this many scalars, as a reference to an object is.
const MAX_KEY_MEMBERS: usize = 8;

/// The part of a path that has the form `(outer)/between/(inner)/leaf`.
pub(super) struct NestedLists<'a> {
    outer: &'a [String],
    between: Vec<&'a str>,
    inner: &'a [String],
    leaf: Vec<&'a str>,
}

impl<'a> NestedLists<'a> {
    pub(super) fn of(first: &'a Token, rest: &'a [Token]) -> Option<Self> {
        let between = leading_keys(rest);
        match (first, &rest[between.len()..]) {
            (Token::Keyed(outer), [Token::Keyed(inner), leaf @ ..]) if !between.is_empty() && !leaf.is_empty() => {
                Some(Self { outer, between, inner, leaf: plain_keys(leaf)? })
            }
            _ => None,
        }
    }

    /// How many loops over one list cost as much.
    pub(super) fn loops(&self) -> usize {
        1 + self.outer.len() + self.inner.len()
    }

    /// Whether `healthy` is sure to hold of the stored and the new value of each entry, in the lists `os` and `ns`.
    pub(super) fn all_healthy(&self, healthy: impl Fn(&str, &str) -> String) -> String {
        let same = same_key(self.inner);
        let [old, new] = [&format!("os.filter(a, {same})[?0]"), "b"].map(|item| cel::get_in_map(item, &self.leaf));
        let inner = cel::all([
            both(|list| format!("{} && size({list}) <= {MAX_INNER_ITEMS}", is_short_keyed_list(list, self.inner))),
            format!("ns.all(b, ns.exists_one(a, {same}) && {})", healthy(&old, &new)),
        ]);

        // Comparing inside a list costs the same for any two keys.
        let [a, b] = ["a", "b"]
            .map(|item| self.outer.iter().map(|field| cel::member(item, field)).collect::<Vec<_>>().join(", "));
        let same = format!("[{a}] == [{b}]");
        let lists = ["p", "b"].map(|item| cel::get_or(item, &self.between, "dyn([])"));
        let partner = cel::or_value(&format!("os.filter(a, {same})[?0]"), "{}");
        let item = cel::bind("p", &partner, &cel::not(&any_pair(lists, &inner)));
        cel::all([both(|list| self.can_pair(list)), format!("ns.all(b, ns.exists_one(a, {same}) && {item})")])
    }

    /// Whether `list` is short, and its keys are equal in CEL exactly if their texts are.
    fn can_pair(&self, list: &str) -> String {
        let is_text = r#"type(k) == string && size(k) <= 253 && !k.startsWith("{")"#;
        let is_reference = format!(
            "type(k) == map && size(k) <= {MAX_KEY_MEMBERS} && k.all(f, type(k[f]) == string || type(k[f]) == int)"
        );
        let keys: Vec<_> = self.outer.iter().map(|field| cel::get("a", &[field])).collect();
        format!(
            "type({list}) == list && size({list}) <= {MAX_OUTER_ITEMS} \
             && {list}.all(a, [{}].all(k, {is_text} || {is_reference}))",
            keys.join(", ")
        )
    }
}
