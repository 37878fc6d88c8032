//! The pieces of CEL from which each rule builds its part of a pre-filter.

use crate::{
    cel,
    path::{Path, Token},
};

/// Longer lists and maps are compared as a whole: pairing is quadratic, and an expression has a cost budget.
pub(super) const MAX_LIST_ITEMS: usize = 20;

pub(super) const MAX_MAP_ENTRIES: usize = 50;

/// How many paths of one expression may loop. With the bounds above, that stays under the budget on any object.
const MAX_LOOPS: usize = 4;

/// What a loop may cost, of the 1,000,000 that CEL allows one expression.
const LOOP_COST: usize = 170_000;

/// What the comparison for `quiet` may cost even if other rules have used every loop.
const RESERVED_COST: usize = 150_000;

/// CEL for whether the write sends the annotation `key` itself, rather than inheriting it from the stored object.
pub(crate) fn sends_annotation(key: &str) -> String {
    let (old, new) = (cel::annotation("oldObject", key), cel::annotation("object", key));
    format!("({new} != null && {})", cel::differ(&old, &new))
}

/// The keys of a path that is nothing but map keys.
pub(crate) fn plain_keys(tokens: &[Token]) -> Option<Vec<&str>> {
    let keys = leading_keys(tokens);
    (keys.len() == tokens.len()).then_some(keys)
}

/// The map keys that `tokens` start with.
pub(super) fn leading_keys(tokens: &[Token]) -> Vec<&str> {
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
    pub(super) unfiltered: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self { loops_left: MAX_LOOPS, unfiltered: false }
    }
}

impl Builder {
    /// How much of the expression's cost budget the rules so far have left.
    pub(super) fn cost_left(&self) -> usize {
        RESERVED_COST + self.loops_left * LOOP_COST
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
        let test = |old: &str, new: &str| {
            let body = cel::all([cel::differ("o", "n"), may_violate.to_owned()]);
            cel::bind("o", old, &cel::bind("n", new, &body))
        };
        let Some((token, rest)) = tokens[keys.len()..].split_first() else {
            return test(&cel::get("oldObject", &keys), &cel::get("object", &keys));
        };
        let Some(leaf) = plain_keys(rest).filter(|_| self.loops_left > 0) else {
            return self.mark_unfiltered(subtree_changed(tokens));
        };
        let healthy = |old: &str, new: &str| cel::not(&test(&cel::get(old, &leaf), &cel::get(new, &leaf)));

        let (empty, all_healthy) = match token {
            Token::Each(prefix) => {
                let entry = healthy("(k in os ? os[k] : null)", "(k in ns ? ns[k] : null)");
                let each = |map| format!("{map}.all(k, !k.startsWith({}) || {entry})", cel::quote(prefix));
                (
                    "dyn({})",
                    cel::all(
                        [is_small_map("os"), is_small_map("ns"), each("ns")]
                            .into_iter()
                            .chain(removal_counts.then(|| each("os"))),
                    ),
                )
            }
            Token::Keyed(fields) => {
                let same_field = |field: &String| format!("a[{0}] == b[{0}]", cel::quote(field));
                let same = cel::all(fields.iter().map(same_field));
                let partner = format!("(os.filter(a, {same}) + [dyn(null)])[0]");
                let paired =
                    format!("ns.all(b, ns.exists_one(a, {same}) && {})", cel::bind("p", &partner, &healthy("p", "b")));
                let kept = format!("os.all(b, ns.exists(a, {same}) && os.exists_one(a, {same}))");
                (
                    "dyn([])",
                    cel::all(
                        [is_short_keyed_list("os", fields), is_short_keyed_list("ns", fields), paired]
                            .into_iter()
                            .chain(removal_counts.then_some(kept)),
                    ),
                )
            }
            Token::Item { field, value } => {
                let item = |list| {
                    format!("({list}.filter(a, a[{}] == {}) + [dyn(null)])[0]", cel::quote(field), cel::quote(value))
                };
                let fields = std::slice::from_ref(field);
                let both = cel::bind("p", &item("os"), &cel::bind("q", &item("ns"), &healthy("p", "q")));
                ("dyn([])", cel::all([is_short_keyed_list("os", fields), is_short_keyed_list("ns", fields), both]))
            }
            Token::Key(_) | Token::Json | Token::Ordinal => return self.mark_unfiltered(subtree_changed(tokens)),
        };
        self.loops_left -= 1;
        any_pair(&keys, empty, &all_healthy)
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
    any_pair(&keys, "dyn({})", &cel::all([is_small_map("os"), is_small_map("ns"), kept("os", "ns"), kept("ns", "os")]))
}

/// Whether the stored and the new list or map below `keys`, which are `os` and `ns`, differ and are not `healthy`.
fn any_pair(keys: &[&str], empty: &str, healthy: &str) -> String {
    let body = cel::all([cel::differ("os", "ns"), cel::not(healthy)]);
    let [old, new] = ["oldObject", "object"].map(|object| cel::get_or(object, keys, empty));
    cel::bind("os", &old, &cel::bind("ns", &new, &body))
}

/// Whether `map` has few entries, with short keys.
pub(super) fn is_small_map(map: &str) -> String {
    format!("type({map}) == map && size({map}) <= {MAX_MAP_ENTRIES} && {map}.all(k, size(k) <= 317)")
}

/// Whether `list` is short, and each of its items has a short string in each of `fields`.
pub(super) fn is_short_keyed_list(list: &str, fields: &[String]) -> String {
    let keyed = fields
        .iter()
        .map(|field| format!("{0} in a && type(a[{0}]) == string && size(a[{0}]) <= 253", cel::quote(field)));
    format!(
        "type({list}) == list && size({list}) <= {MAX_LIST_ITEMS} && {list}.all(a, type(a) == map && {})",
        cel::all(keyed)
    )
}
