//! CEL for whether a write may change nothing but what `quiet` rules put back.
//!
//! It follows the rules' paths through both objects at once, and compares all that lies beside them. At each step, `o`
//! is the stored value and `n` the new one. Where it cannot tell, it takes a change for a quiet one, and the webhook
//! decides.

use std::collections::BTreeSet;

use crate::{
    WriteScope,
    cel::{
        self,
        expression::{MAX_LIST_ITEMS, MAX_MAP_ENTRIES, is_short_keyed_list, is_small_map, leading_keys, same_key},
    },
    path::{Path, Token},
    scope::SERVER_METADATA,
    status::write::REQUEST_ANNOTATIONS,
};

/// CEL's parser bounds how deep an expression may nest.
const MAX_DEPTH: usize = 7;

/// Upper estimates of what CEL charges: for one key of a map, for each name or prefix that it is tested against, and
/// for comparing one field of two items.
const KEY_COST: usize = 70;
const NAME_COST: usize = 3;
const PREFIX_COST: usize = 40;
const FIELD_COST: usize = 45;

/// A test's cost is mostly that of its patterns, which grows with their length.
const TEST_COST_PER_BYTE: usize = 10;

/// The rest of a path, from the value at hand.
#[derive(Clone, Copy)]
struct Tail<'a> {
    tokens: &'a [Token],
    /// CEL for whether the value at the path's end may change from `o` to `n`.
    test: &'a str,
}

/// Picks the tails whose first token is `wanted`, and takes that token off.
fn below<'a>(tails: &[Tail<'a>], wanted: impl Fn(&Token) -> bool) -> Vec<Tail<'a>> {
    let step = |tail: &Tail<'a>| {
        let (_, tokens) = tail.tokens.split_first().filter(|(token, _)| wanted(token))?;
        Some(Tail { tokens, ..*tail })
    };
    tails.iter().filter_map(step).collect()
}

fn below_key<'a>(tails: &[Tail<'a>], key: &str) -> Vec<Tail<'a>> {
    below(tails, |token| match token {
        Token::Key(name) => name == key,
        Token::Each(prefix) => key.starts_with(prefix),
        _ => false,
    })
}

/// Where in the object a value lies.
#[derive(Clone, Copy)]
struct Nesting {
    depth: usize,
    /// How many times the loops around it can evaluate its expression.
    times: usize,
}

impl Nesting {
    fn inside(self, entries: usize) -> Self {
        Self { depth: self.depth + 1, times: self.times.saturating_mul(entries) }
    }
}

/// Builds the expression, within a cost budget.
pub(super) struct QuietFilter {
    budget: usize,
    /// Whether a part of some path could not be followed, so that any change there is passed on.
    pub(super) gave_up: bool,
}

impl QuietFilter {
    pub(super) fn new(budget: usize) -> Self {
        Self { budget, gave_up: false }
    }

    /// Whether a write of one of `scopes` may change nothing but `paths`, each as its test allows.
    pub(super) fn nothing_else_changed(&mut self, paths: &[(&Path, &str)], scopes: &[WriteScope]) -> String {
        let server = SERVER_METADATA.map(|field| Path::of_keys(&["metadata", field]));
        let request = REQUEST_ANNOTATIONS.map(|key| Path::of_keys(&["metadata", "annotations", key]));
        let apart = ["status", "metadata"].map(|field| Path::of_keys(&[field]));
        let quiet = paths.iter().map(|(path, test)| Tail { tokens: path.tokens(), test });
        let tails: Vec<_> = quiet.chain(server.iter().chain(&request).map(ignored)).collect();

        let place = Nesting { depth: 0, times: 1 };
        let on_status = |scope| if scopes.contains(&scope) { cel::ON_STATUS } else { cel::NEVER }.to_owned();
        let mut field = |name| {
            let [old, new] = ["oldObject", "object"].map(|object| cel::get(object, &[name]));
            self.pair(&old, &new, &below_key(&tails, name), place)
        };
        // The API server discards what the client sent in the fields that a write cannot change.
        let discards_status = scopes.contains(&WriteScope::Main);
        let discards_status = if discards_status { cel::not(cel::ON_STATUS) } else { cel::NEVER.to_owned() };
        let mut terms = vec![cel::any([discards_status, field("status")])];
        if scopes.iter().any(|scope| scope.can_change("metadata")) {
            terms.push(cel::any([on_status(WriteScope::CustomStatus), field("metadata")]));
        }
        if scopes.iter().any(|scope| scope.can_change("spec")) {
            let tails: Vec<_> = tails.iter().copied().chain(apart.iter().map(ignored)).collect();
            terms.push(cel::any([cel::ON_STATUS.to_owned(), self.pair("oldObject", "object", &tails, place)]));
        }
        cel::all(terms)
    }

    /// Whether the values `old` and `new` may differ in nothing but `tails`.
    fn pair(&mut self, old: &str, new: &str, tails: &[Tail<'_>], place: Nesting) -> String {
        if tails.is_empty() {
            return format!("[{old}] == [{new}]");
        }
        let tests: BTreeSet<_> = tails.iter().filter(|tail| tail.tokens.is_empty()).map(|tail| tail.test).collect();
        if tests.contains(cel::ALWAYS) {
            return cel::ALWAYS.to_owned();
        }
        let is_opaque = |tail: &Tail<'_>| match tail.tokens.first() {
            Some(Token::Json) => true,
            Some(Token::Key(_)) => leading_keys(tail.tokens).is_empty(),
            _ => false,
        };
        let cost = tests.iter().map(|test| test.len() * TEST_COST_PER_BYTE).sum();
        if tails.iter().any(is_opaque) || place.depth > MAX_DEPTH || !self.spend(cost, place) {
            return self.give_up();
        }
        let ways = ["[o] == [n]"].into_iter().chain(tests).map(str::to_owned);
        let body = cel::any(ways.chain([self.maps(tails, place), self.lists(tails, place)]));
        if body == cel::ALWAYS { body } else { cel::bind("o", old, &cel::bind("n", new, &body)) }
    }

    /// Whether `o` and `n` are maps that may differ in nothing but `tails`.
    fn maps(&mut self, tails: &[Tail<'_>], place: Nesting) -> String {
        let mut names = BTreeSet::new();
        let mut prefixes = BTreeSet::new();
        for token in tails.iter().filter_map(|tail| tail.tokens.first()) {
            match token {
                Token::Key(name) => names.insert(name.clone()),
                Token::Each(prefix) => prefixes.insert(prefix.as_str()),
                _ => continue,
            };
        }
        if names.is_empty() && prefixes.is_empty() {
            return cel::NEVER.to_owned();
        }
        if !self.spend(MAX_MAP_ENTRIES * (KEY_COST + NAME_COST * names.len() + PREFIX_COST * prefixes.len()), place) {
            return self.give_up();
        }
        let mut members = Vec::new();
        for name in &names {
            let [old, new] = ["o", "n"].map(|map| cel::get(map, &[name]));
            members.push(self.pair(&old, &new, &below_key(tails, name), place.inside(1)));
        }
        // A prefix sorts before those that start with it, so the longest one is tested first.
        let mut other = "[o[k]] == [n[k]]".to_owned();
        for prefix in prefixes {
            let tails = below(tails, |token| matches!(token, Token::Each(shorter) if prefix.starts_with(shorter)));
            let entry = self.pair("o[k]", "n[k]", &tails, place.inside(MAX_MAP_ENTRIES));
            other = format!("(k.startsWith({}) ? {entry} : {other})", cel::quote(prefix));
        }
        let is_named =
            if names.is_empty() { String::new() } else { format!("k in {} || ", cel::list(&Vec::from_iter(names))) };
        let rest = format!("n.all(k, {is_named}k in o && {other}) && o.all(k, {is_named}k in n)");
        let too_large = cel::not(&cel::all(["o", "n"].map(is_small_map)));
        let same = cel::all(members.into_iter().chain([cel::any([too_large, rest])]));
        let same = format!("type(o) == map && type(n) == map && {same}");
        if !tails.iter().any(|tail| tail.test == cel::ALWAYS && tail.tokens.len() == 1) {
            return same;
        }
        // A map that holds only ignored keys equals no map.
        cel::bind("o", "o == null ? dyn({}) : o", &cel::bind("n", "n == null ? dyn({}) : n", &same))
    }

    /// Whether `o` and `n` are lists that may differ in nothing but `tails`.
    fn lists(&mut self, tails: &[Tail<'_>], place: Nesting) -> String {
        let mut keys = BTreeSet::new();
        let mut values = BTreeSet::new();
        let mut any_order = false;
        for token in tails.iter().filter_map(|tail| tail.tokens.first()) {
            match token {
                Token::Keyed(fields) => {
                    keys.insert(fields.as_slice());
                    any_order = true;
                }
                Token::Item { field, value } => {
                    keys.insert(std::slice::from_ref(field));
                    values.insert((field, value));
                }
                _ => {}
            }
        }
        let Some(fields) = keys.pop_first() else { return cel::NEVER.to_owned() };
        let cost = MAX_LIST_ITEMS * (MAX_LIST_ITEMS + 4 + values.len()) * FIELD_COST * fields.len();
        if !keys.is_empty() || !self.spend(cost, place) {
            return self.give_up();
        }
        let is_keyed = |token: &Token| matches!(token, Token::Keyed(_));
        let mut item = self.pair("p[0]", "b", &below(tails, is_keyed), place.inside(MAX_LIST_ITEMS));
        for (field, value) in values {
            let is_it = |token: &Token| matches!(token, Token::Item { value: other, .. } if other == value);
            let tails = below(tails, |token| is_keyed(token) || is_it(token));
            let named = self.pair("p[0]", "b", &tails, place.inside(MAX_LIST_ITEMS));
            item = format!("(b[{}] == {} ? {named} : {item})", cel::quote(field), cel::quote(value));
        }
        let partners = format!("o.filter(a, {})", same_key(fields));
        let mut same =
            vec![format!("n.all(b, {})", cel::bind("p", &partners, &format!("size(p) > 1 || size(p) == 1 && {item}")))];
        if !any_order {
            same.extend(fields.iter().map(|field| format!("o.map(a, a[{0}]) == n.map(a, a[{0}])", cel::quote(field))));
        }
        let cannot_pair = cel::not(&cel::all(["o", "n"].map(|list| is_short_keyed_list(list, fields))));
        format!(
            "type(o) == list && type(n) == list && size(o) == size(n) && {}",
            cel::any([cannot_pair, cel::all(same)])
        )
    }

    /// Takes `cost` from the budget for each evaluation at `place`, if there is enough left.
    fn spend(&mut self, cost: usize, place: Nesting) -> bool {
        let left = self.budget.checked_sub(place.times.saturating_mul(cost));
        self.budget = left.unwrap_or(self.budget);
        left.is_some()
    }

    fn give_up(&mut self) -> String {
        self.gave_up = true;
        cel::ALWAYS.to_owned()
    }
}

/// A value that may change, appear and disappear.
fn ignored(path: &Path) -> Tail<'_> {
    Tail { tokens: path.tokens(), test: cel::ALWAYS }
}
