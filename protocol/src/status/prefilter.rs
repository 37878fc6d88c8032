//! Compiles rules into a `matchCondition`, so that a write that cannot violate one never leaves the API server.
//!
//! A pre-filter never errors and never skips a violation. So it checks each type before it relies on it, orders only
//! values whose order is certain, and bounds every loop. Where it cannot tell, it passes the write on.

use super::{guard::Rule, rules::Scope, write::MESSAGES};
use crate::{
    cel,
    path::{Path, Token},
};

/// Longer lists and maps are compared as a whole: pairing is quadratic, and an expression has a cost budget.
const MAX_LIST_ITEMS: usize = 20;
const MAX_MAP_ENTRIES: usize = 50;
/// How many paths of one expression may loop. With the bounds above, that stays under the budget on any object.
const MAX_LOOPS: usize = 4;
/// CEL parses at most 100,000 characters, and all guards share one webhook configuration.
const MAX_LENGTH: usize = 16_000;

/// One phase's pre-filter.
pub(crate) struct Prefilter {
    pub(crate) expression: String,
    /// The rules for which every change to what they read is passed on.
    pub(crate) unfiltered: Vec<String>,
}

/// `gate` says that the entry takes both the main resource and `/status`, and that every version has the latter.
pub(crate) fn compile(rules: &[&Rule], gate: bool) -> Prefilter {
    let mut builder = Builder { loops: MAX_LOOPS, coarse: false };
    let mut unfiltered = Vec::new();
    let terms = rules.iter().map(|rule| {
        builder.coarse = false;
        let term = builder.rule(rule, gate);
        unfiltered.extend(builder.coarse.then(|| rule.name.clone()));
        term
    });
    let expression = cel::any(terms.collect::<Vec<_>>());
    if expression.len() <= MAX_LENGTH {
        return Prefilter { expression, unfiltered };
    }
    let terms = rules.iter().flat_map(|rule| match rule.check.scope() {
        Scope::Object => vec![cel::ALWAYS.to_owned()],
        _ => rule.triggers().into_iter().map(Path::root).chain(["status"]).map(|root| cel::changed(&[root])).collect(),
    });
    let expression = cel::any(terms.chain(MESSAGES.map(carries)));
    let expression = if expression.len() <= MAX_LENGTH { expression } else { cel::ALWAYS.to_owned() };
    Prefilter { expression, unfiltered: rules.iter().map(|rule| rule.name.clone()).collect() }
}

/// Whether the write does more than remove finalizers, for the rules whose pre-filters would pass such a write on.
pub(crate) fn more_than_finalizers(rules: &[&Rule]) -> Option<String> {
    let finalizers = ["metadata", "finalizers"];
    let reaches = |path: &&Path| leading_keys(path.tokens()).iter().zip(finalizers).all(|(key, wanted)| *key == wanted);
    rules.iter().find(|rule| rule.check.scope() == Scope::Object || rule.triggers().iter().any(reaches))?;
    let same = |old: &str, new: &str, but: &str| {
        let within = |a: &str, b: &str| {
            format!("size({a}) <= {MAX_MAP_ENTRIES} && {a}.all(k, k in {but} || k in {b} && [{a}[k]] == [{b}[k]])")
        };
        cel::all([within(old, new), within(new, old)])
    };
    let [old, new] = ["oldObject", "object"].map(|object| cel::get_or(object, &finalizers, "dyn([])"));
    let only_removes = cel::all([
        format!("size({new}) < size({old}) && size({old}) <= {MAX_LIST_ITEMS} && {new}.all(f, f in {old})"),
        same("oldObject", "object", r#"["metadata"]"#),
        same("oldObject.metadata", "object.metadata", r#"["finalizers", "managedFields"]"#),
    ]);
    Some(cel::not(&only_removes))
}

/// Whether the write brings one of Fencepost's two annotations, other than by inheriting it.
pub(crate) fn carries(key: &str) -> String {
    let (old, new) = (cel::annotation("oldObject", key), cel::annotation("object", key));
    format!("({new} != null && {})", cel::differ(&old, &new))
}

/// The keys of a path that is nothing but map keys.
pub(crate) fn plain_keys(tokens: &[Token]) -> Option<Vec<&str>> {
    let keys = leading_keys(tokens);
    (keys.len() == tokens.len()).then_some(keys)
}

fn leading_keys(tokens: &[Token]) -> Vec<&str> {
    let keys = tokens.iter().map_while(|token| match token {
        // A number may be an index into a list.
        Token::Key(key) if key.parse::<usize>().is_err() => Some(key.as_str()),
        _ => None,
    });
    keys.collect()
}

/// What each rule builds its pre-filter with.
pub(crate) struct Builder {
    loops: usize,
    coarse: bool,
}

impl Builder {
    fn rule(&mut self, rule: &Rule, gate: bool) -> String {
        let triggers = rule.triggers();
        let in_status = !triggers.is_empty() && triggers.iter().all(|path| path.in_status());
        // Such a rule is violated only by a write that changes status, and then the client's status is the real one.
        let status_is_real = in_status && !rule.check.reads_client_metadata();
        let door = (gate && status_is_real).then(|| cel::ON_STATUS.to_owned());
        let touched = (rule.check.scope() == Scope::State)
            .then(|| cel::any(triggers.iter().map(|path| subtree_changed(path.tokens()))));
        let suspect = rule.check.prefilter(self, status_is_real);
        let when = rule.when.iter().map(|predicate| cel::not(&predicate.surely(false, status_is_real)));
        let unless = rule.unless.iter().map(|predicate| cel::not(&predicate.surely(true, status_is_real)));
        cel::all(door.into_iter().chain(touched).chain([suspect]).chain(when).chain(unless))
    }

    /// Notes that `term` cannot tell a healthy change from a bad one.
    pub(crate) fn coarse(&mut self, term: String) -> String {
        self.coarse = true;
        term
    }

    /// Whether, for some entry of `path`, the stored value `o` and the new value `n` differ and satisfy `suspect`.
    pub(crate) fn any_entry(&mut self, path: &Path, suspect: &str) -> String {
        self.any_match(path.tokens(), path.ends_at_wildcard(), suspect)
    }

    /// The same for part of a path. `removal_counts` says that an entry that is gone is suspect too.
    pub(crate) fn any_match(&mut self, tokens: &[Token], removal_counts: bool, suspect: &str) -> String {
        let keys = leading_keys(tokens);
        let test = |old: &str, new: &str| {
            let body = cel::all([cel::differ("o", "n"), suspect.to_owned()]);
            cel::bind("o", old, &cel::bind("n", new, &body))
        };
        let Some((token, rest)) = tokens[keys.len()..].split_first() else {
            return test(&cel::get("oldObject", &keys), &cel::get("object", &keys));
        };
        let Some(leaf) = plain_keys(rest).filter(|_| self.loops > 0) else {
            return self.coarse(subtree_changed(tokens));
        };
        let healthy = |old: &str, new: &str| cel::not(&test(&cel::get(old, &leaf), &cel::get(new, &leaf)));

        let (empty, all_healthy) = match token {
            Token::Each(prefix) => {
                let entry = healthy("(k in os ? os[k] : null)", "(k in ns ? ns[k] : null)");
                let each = |map| format!("{map}.all(k, !k.startsWith({}) || {entry})", cel::quote(prefix));
                (
                    "dyn({})",
                    cel::all(
                        [small("os"), small("ns"), each("ns")].into_iter().chain(removal_counts.then(|| each("os"))),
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
                        [tidy("os", fields), tidy("ns", fields), paired]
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
                ("dyn([])", cel::all([tidy("os", fields), tidy("ns", fields), both]))
            }
            Token::Key(_) | Token::Json => return self.coarse(subtree_changed(tokens)),
        };
        self.loops -= 1;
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
    // A kubelet must be able to write its own annotations while the webhook is down.
    let kept = |a: &str, b: &str| format!("{a}.all(k, !k.startsWith({prefix}) || k in {b} && [{a}[k]] == [{b}[k]])");
    any_pair(&keys, "dyn({})", &cel::all([small("os"), small("ns"), kept("os", "ns"), kept("ns", "os")]))
}

/// Whether the stored and the new list or map below `keys`, which are `os` and `ns`, differ and are not `healthy`.
fn any_pair(keys: &[&str], empty: &str, healthy: &str) -> String {
    let body = cel::all([cel::differ("os", "ns"), cel::not(healthy)]);
    let [old, new] = ["oldObject", "object"].map(|object| cel::get_or(object, keys, empty));
    cel::bind("os", &old, &cel::bind("ns", &new, &body))
}

/// Whether `map` has few entries, with short keys.
fn small(map: &str) -> String {
    format!("type({map}) == map && size({map}) <= {MAX_MAP_ENTRIES} && {map}.all(k, size(k) <= 317)")
}

/// Whether `list` is short, and each of its items has a short string in each of `fields`.
fn tidy(list: &str, fields: &[String]) -> String {
    let keyed = fields
        .iter()
        .map(|field| format!("{0} in a && type(a[{0}]) == string && size(a[{0}]) <= 253", cel::quote(field)));
    format!(
        "type({list}) == list && size({list}) <= {MAX_LIST_ITEMS} && {list}.all(a, type(a) == map && {})",
        cel::all(keyed)
    )
}
