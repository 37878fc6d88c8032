//! CEL that reads paths and compares values just as the rules do. An exported admission policy is built from it.
//!
//! A pre-filter may be true too often, because the webhook has the last word. A policy has nobody to ask, so each
//! function here gives the exact answer or says why it cannot.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

use super::{comparison, cost, expression::leading_keys};
use crate::{
    WriteScope, cel,
    path::{Path, Schema, Token, overlaps},
    scope::SERVER_METADATA,
};

/// An expression, or the reason why there is no exact one.
pub(crate) type Exact = Result<String, String>;

/// Kubernetes checks a policy's types against the CRD, and `dyn` spares it warnings about tests for other types.
const OLD: &str = "dyn(oldObject)";
const NEW: &str = "dyn(object)";

/// The stored `metadata.generation`, or `null`.
pub(crate) const GENERATION: &str = "dyn(oldObject).metadata.?generation.orValue(null)";

/// One place in the stored and in the new object. Each expression gives `null` if nothing is there.
#[derive(Clone, Default)]
pub(crate) struct CelSides {
    pub old: String,
    pub new: String,
    tokens: Vec<Token>,
}

impl CelSides {
    /// The place that `tokens` lead to from here. `step` takes the expression of one side there.
    fn below(&self, tokens: &[Token], step: impl Fn(&str) -> String) -> Self {
        Self { old: step(&self.old), new: step(&self.new), tokens: [&self.tokens, tokens].concat() }
    }

    /// The place below some map keys.
    fn members(&self, tokens: &[Token]) -> Self {
        let keys = leading_keys(tokens);
        let is_no_list = matches!(self.tokens.last(), None | Some(Token::Keyed(_) | Token::Item { .. }));
        let get = if is_no_list && !keys.is_empty() { cel::get_in_map } else { cel::get };
        self.below(tokens, |side| get(side, &keys))
    }

    /// Whether the two sides differ, if only in a `null` inside them.
    pub(crate) fn differs(&self) -> String {
        cel::differ(&self.old, &self.new)
    }

    fn without_change(&self) -> Self {
        Self { new: self.old.clone(), ..self.clone() }
    }
}

/// One entry of a path. The default is the whole write.
#[derive(Clone, Default)]
pub(crate) struct Entry {
    pub value: CelSides,
    pub parent: CelSides,
    /// What each wildcard matched.
    matched: Vec<CelSides>,
    /// Whether the stored object stands in for the new one.
    is_unchanged: bool,
}

impl Entry {
    /// The entry as it would be if the write changed nothing.
    pub(crate) fn without_change(&self) -> Self {
        Self {
            value: self.value.without_change(),
            parent: self.parent.without_change(),
            matched: self.matched.iter().map(CelSides::without_change).collect(),
            is_unchanged: true,
        }
    }

    /// What the last wildcard matched, if the path has more than `wildcards`.
    pub(crate) fn matched_after(&self, wildcards: usize) -> Option<&CelSides> {
        self.matched.get(wildcards..)?.last()
    }
}

/// Which entries of a path are visited.
#[derive(Clone, Copy)]
pub(crate) struct Visit {
    /// Whether an entry that is only in the stored object counts.
    pub removed: bool,
    /// Whether the entries of a list or a map that the write leaves alone count.
    pub unchanged: bool,
}

impl Visit {
    pub(crate) const ALL: Self = Self { removed: true, unchanged: true };
}

/// A list or a map that may have more entries than an expression judges.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TooLong {
    pub path: String,
    /// The field of the schema that bounds it.
    pub keyword: &'static str,
}

/// Builds the expressions of one rule.
#[derive(Default)]
pub(crate) struct Reader<'a> {
    /// What the write can change, for a mutating policy. There, `object` is the client's copy of every field.
    mutating: Option<WriteScope>,
    /// The schema of each version. There is at least one.
    schemas: &'a [&'a Schema],
    /// The most entries of one list or map that the expressions judge.
    reach: u64,
    variables: Cell<usize>,
    /// How often each loop can run, by its variable.
    loops: RefCell<BTreeMap<String, u64>>,
    too_long: RefCell<Vec<TooLong>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(mutating: Option<WriteScope>, schemas: &'a [&'a Schema], reach: u64) -> Self {
        Self { mutating, schemas, reach, ..Self::default() }
    }

    /// The most that an expression of this reader can cost, if the API server would evaluate it to its end.
    pub(crate) fn cost(&self, expression: &str) -> Option<u64> {
        cost::of(expression, &self.loops.borrow()).filter(|cost| *cost < cost::EXPRESSION_BUDGET)
    }

    /// The lists and maps that the schema lets grow beyond the reader's reach.
    pub(crate) fn into_too_long(self) -> Vec<TooLong> {
        let mut too_long = self.too_long.into_inner();
        too_long.sort();
        too_long.dedup();
        too_long
    }

    /// Whether `test` holds for an entry of `path` that shares its first `shared` wildcards with `within`.
    pub(crate) fn any_entry(
        &self,
        path: &Path,
        (within, shared): (&Entry, usize),
        visit: Visit,
        test: &dyn Fn(&Entry) -> Exact,
    ) -> Exact {
        let objects = self.objects(path)?;
        let objects = if within.is_unchanged { objects.without_change() } else { objects };
        let matched = within.matched[..shared].to_vec();
        let value = matched.last().cloned().unwrap_or(objects);
        let rest = &path.tokens()[value.tokens.len()..];
        self.descend(&Entry { value, matched, ..within.clone() }, rest, visit, test)
    }

    fn objects(&self, path: &Path) -> Result<CelSides, String> {
        let reads = |field| overlaps(path.tokens(), &["metadata", field]);
        let new = match self.mutating {
            _ if reads("managedFields") => return Err(reads_managed_fields(path)),
            Some(scope) if !scope.can_change(path.root()) => OLD,
            Some(_) if SERVER_METADATA.into_iter().any(reads) => {
                return Err(format!("a mutating policy runs before the API server has set {path}"));
            }
            _ => NEW,
        };
        Ok(CelSides { old: OLD.to_owned(), new: new.to_owned(), tokens: Vec::new() })
    }

    fn descend(&self, at: &Entry, tokens: &[Token], visit: Visit, test: &dyn Fn(&Entry) -> Exact) -> Exact {
        let Some(token) = tokens.first() else { return test(at) };
        let here = &at.value;
        let keys = leading_keys(tokens).len();
        let (step, rest) = tokens.split_at(keys.max(1));
        let enter = |value: CelSides| {
            self.bind(&value, |value| {
                let mut entry = Entry { value, parent: here.members(&step[..step.len() - 1]), ..at.clone() };
                entry.matched.extend(token.is_wildcard().then(|| entry.value.clone()));
                self.descend(&entry, rest, visit, test)
            })
        };
        let if_changed = |found| cel::all((!visit.unchanged).then(|| here.differs()).into_iter().chain([found]));
        match token {
            Token::Key(_) if keys > 0 => enter(here.members(step)),
            Token::Key(key) => enter(here.below(step, |side| {
                let index = key.parse().unwrap_or(u32::MAX).to_string();
                let key = cel::quote(key);
                let [item, member] = [index, key].map(|at| index_of(side, &at));
                format!("(type({side}) == list ? {item} : {member})")
            })),
            Token::Item { field, value } => {
                let item = self.loop_variable("item", self.most_entries(here, token));
                let is_it = is_among(&cel::get(&item, &[field]), std::slice::from_ref(value))?;
                enter(here.below(step, |side| index_of(&format!("{}.filter({item}, {is_it})", as_list(side)), "0")))
            }
            Token::Each(prefix) => {
                let key = self.loop_variable("key", self.most_entries(here, token));
                let value = here.below(step, |side| index_of(&format!("(type({side}) == map ? {side} : {{}})"), &key));
                let sides = |place: &CelSides| {
                    visit.removed.then(|| place.old.clone()).into_iter().chain([place.new.clone()]).collect::<Vec<_>>()
                };
                let exists = cel::any(sides(&value).iter().map(|side| format!("{side} != null")));
                let holds = cel::all([starts_with(&key, prefix), exists, enter(value)?]);
                let side = self.variable("side");
                let search = format!("type({side}) == map && {side}.exists({key}, {holds})");
                Ok(if_changed(format!("[{}].exists({side}, {search})", sides(here).join(", "))))
            }
            Token::Keyed(fields) => {
                for field in fields {
                    self.compare_whole(&[&here.tokens, step, &[Token::Key(field.clone())]].concat())?;
                }
                let most = self.most_entries(here, token);
                // An item of either list is in at most one pair.
                let pair = self.loop_variable("pair", if visit.removed { 2 * most } else { most });
                let item = |side: &str, which| index_of(&as_list(side), &format!("{pair}[{which}]"));
                let tokens = [&here.tokens, step].concat();
                let holds = enter(CelSides { old: item(&here.old, 0), new: item(&here.new, 1), tokens })?;
                Ok(if_changed(format!("{}.exists({pair}, {holds})", self.pairs(here, fields, most, visit))))
            }
            Token::Json => Err("CEL cannot parse the JSON in a string, which @json needs".to_owned()),
            Token::Ordinal => Err("a policy cannot follow @ordinal".to_owned()),
        }
    }

    /// A list with the stored and the new index of each item of `lists`. An index beyond a list's end stands for no item.
    ///
    /// The nth item with some values in `fields` is paired with the nth on the other side.
    fn pairs(&self, lists: &CelSides, fields: &[String], most: u64, visit: Visit) -> String {
        let [item, i, j] = ["item", "i", "j"].map(|stem| self.loop_variable(stem, most));
        let values: Vec<_> =
            fields.iter().map(|field| cel::or_value(&cel::optional(&item, &[field]), "null")).collect();
        let key = format!("type({item}) == map ? dyn([{}].map(v, {})) : null", values.join(", "), comparison::TEXT);
        let [old_keys, new_keys] = [&lists.old, &lists.new].map(|side| format!("{}.map({item}, {key})", as_list(side)));
        // CEL has no index for a loop, so the indexes are written out.
        let indexes: Vec<_> = (0..most.max(1)).map(|index| index.to_string()).collect();
        let is_item = |keys| format!("{i} < size({keys}) && {keys}[{i}] != null");
        let partner = |from, to| {
            let nth = format!("size(on.at.filter({j}, {j} < {i} && {from}[{j}] == {from}[{i}]))");
            format!("on.at.filter({j}, {j} < size({to}) && {to}[{j}] == {from}[{i}])[?{nth}].orValue(size({to}))")
        };
        let mut pairs =
            format!("on.at.map({i}, {}, [dyn({}), dyn({i})])", is_item("on.new"), partner("on.new", "on.old"));
        if visit.removed {
            let is_removed = format!("{} && {} == size(on.new)", is_item("on.old"), partner("on.old", "on.new"));
            pairs = format!("{pairs} + on.at.map({i}, {is_removed}, [dyn({i}), dyn(size(on.new))])");
        }
        let on = format!(r#"{{"at": dyn([{}]), "old": dyn({old_keys}), "new": dyn({new_keys})}}"#, indexes.join(", "));
        format!("[{on}].map(on, {pairs})[0]")
    }

    /// How many entries a loop over the list or map at `place` must cover. `token` selects from them.
    fn most_entries(&self, place: &CelSides, token: &Token) -> u64 {
        let of_each = self.schemas.iter().map(|schema| schema.most_entries(&place.tokens, token).unwrap_or(u64::MAX));
        let most = of_each.max().unwrap_or(u64::MAX);
        if most > self.reach {
            let keyword = if matches!(token, Token::Each(_)) { "maxProperties" } else { "maxItems" };
            self.too_long.borrow_mut().push(TooLong { path: Path::of_tokens(&place.tokens).to_string(), keyword });
        }
        most.min(self.reach)
    }

    /// Names the variable of a loop that runs up to `rounds` times.
    fn loop_variable(&self, stem: &str, rounds: u64) -> String {
        let name = self.variable(stem);
        self.loops.borrow_mut().insert(name.clone(), rounds);
        name
    }

    fn variable(&self, stem: &str) -> String {
        self.variables.set(self.variables.get() + 1);
        format!("{stem}{}", self.variables.get())
    }

    /// Names both sides of `place`, so that `body` can use them often.
    fn bind(&self, place: &CelSides, body: impl FnOnce(CelSides) -> Exact) -> Exact {
        let number = self.variable("");
        let old = format!("old{number}");
        let new = format!("new{number}");
        let body = body(CelSides { old: old.clone(), new: new.clone(), tokens: place.tokens.clone() })?;
        Ok(cel::bind(&old, &place.old, &cel::bind(&new, &place.new, &body)))
    }

    /// Whether the value at `place` differs between the two objects.
    pub(crate) fn differ(&self, place: &CelSides) -> Exact {
        self.compare_whole(&place.tokens)?;
        Ok(place.differs())
    }

    /// Whether the value at `place` differs in more than the spelling of a quantity.
    pub(crate) fn changed(&self, place: &CelSides) -> Exact {
        let is_respelt = self.may_be(place, "string").then(|| comparison::same_quantity(&place.old, &place.new));
        Ok(cel::all([self.differ(place)?].into_iter().chain(is_respelt.as_deref().map(cel::not))))
    }

    /// Whether two values are equal. Each is one side of its place.
    pub(crate) fn equal(&self, (a_place, a): (&CelSides, &str), (b_place, b): (&CelSides, &str)) -> Exact {
        for (place, other) in [(a_place, b_place), (b_place, a_place)] {
            self.compare_whole(&place.tokens)?;
            if self.may_be(place, "number") && self.may_be(other, "string") {
                let [number, text] = [place, other].map(|place| Path::of_tokens(&place.tokens));
                return Err(format!(
                    "CEL cannot compare the number at {number} with the text at {text}: give both one type"
                ));
            }
        }
        Ok(cel::any([comparison::same_text(a, b), comparison::same_quantity(a, b)]))
    }

    fn may_be(&self, place: &CelSides, name: &str) -> bool {
        self.schemas.iter().any(|schema| schema.may_be(&place.tokens, name))
    }

    /// Fails if the value at `tokens` may have a `null` inside. To the rules that equals absent, and to CEL it does not.
    fn compare_whole(&self, tokens: &[Token]) -> Result<(), String> {
        let path = Path::of_tokens(tokens);
        if overlaps(tokens, &["metadata", "managedFields"]) {
            return Err(reads_managed_fields(&path));
        }
        if self.schemas.iter().any(|schema| schema.may_contain_null(tokens)) {
            return Err(format!(
                "{path} may contain a null, which CEL cannot ignore when it compares: name a field in it, or give it a \
                 type with no nullable or unknown fields in the CRD"
            ));
        }
        Ok(())
    }
}

fn as_list(value: &str) -> String {
    format!("(type({value}) == list ? {value} : [])")
}

/// Whether `key` starts with `prefix`. CEL charges `startsWith` by the key's length, and this by the prefix's.
fn starts_with(key: &str, prefix: &str) -> String {
    let stem = prefix.trim_end_matches(char::MAX);
    let next = stem.char_indices().next_back().and_then(|(index, last)| {
        let following = (last..=char::MAX).nth(1)?;
        Some(format!("{}{following}", &stem[..index]))
    });
    let from = (!prefix.is_empty()).then(|| format!("{key} >= {}", cel::quote(prefix)));
    cel::all(from.into_iter().chain(next.map(|next| format!("{key} < {}", cel::quote(&next)))))
}

/// The item of a list or the member of a map, or `null`.
fn index_of(parent: &str, index: &str) -> String {
    cel::or_value(&format!("{parent}[?{index}]"), "null")
}

fn reads_managed_fields(path: &Path) -> String {
    let subject = if path.tokens().is_empty() { "the whole object".to_owned() } else { path.to_string() };
    format!("{subject} takes in metadata.managedFields, which a policy sees already changed")
}

const UNCOMPARABLE: &str = "a value spells a list, a map or a number such as 3.0";

/// Whether `value` is present and has one of these texts.
pub(crate) fn is_among(value: &str, texts: &[String]) -> Exact {
    cel::is_among(value, texts).ok_or_else(|| UNCOMPARABLE.to_owned())
}

/// Whether `value` is present, and has one of these texts or is the same quantity as one.
pub(crate) fn is_listed(value: &str, texts: &[String]) -> Exact {
    comparison::is_listed(value, texts).ok_or_else(|| UNCOMPARABLE.to_owned())
}
