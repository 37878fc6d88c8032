//! CEL that reads paths and compares values just as the rules do. An exported admission policy is built from it.
//!
//! A pre-filter may be true too often, because the webhook has the last word. A policy has nobody to ask, so each
//! function here gives the exact answer or says why it cannot.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
};

use super::{
    expression::leading_keys,
    write::{SERVER_METADATA, WriteScope},
};
use crate::{
    cel,
    path::{Path, Schema, Token, overlaps},
};

/// An expression, or the reason why there is no exact one.
pub(crate) type Exact = Result<String, String>;

/// Kubernetes checks a policy's types against the CRD, and `dyn` spares it warnings about tests for other types.
const OLD: &str = "dyn(oldObject)";
const NEW: &str = "dyn(object)";

/// The stored `metadata.generation`, or `null`.
pub(super) const GENERATION: &str = "dyn(oldObject).metadata.?generation.orValue(null)";

/// Items that share a key are paired in order. CEL has no index for a loop, so it pairs only this many.
const POSITIONS: &str = "[0, 1, 2, 3, 4, 5, 6, 7]";

/// One place in the stored and in the new object. Each expression gives `null` if nothing is there.
#[derive(Clone, Default)]
pub(crate) struct Place {
    pub(super) old: String,
    pub(super) new: String,
    tokens: Vec<Token>,
}

impl Place {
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

    fn without_change(&self) -> Self {
        Self { new: self.old.clone(), ..self.clone() }
    }
}

/// One entry of a path. The default is the whole write.
#[derive(Clone, Default)]
pub(crate) struct Entry {
    pub(super) value: Place,
    pub(super) parent: Place,
    /// What each wildcard matched.
    matched: Vec<Place>,
    /// Whether the stored object stands in for the new one.
    is_unchanged: bool,
}

impl Entry {
    /// The entry as it would be if the write changed nothing.
    pub(super) fn without_change(&self) -> Self {
        Self {
            value: self.value.without_change(),
            parent: self.parent.without_change(),
            matched: self.matched.iter().map(Place::without_change).collect(),
            is_unchanged: true,
        }
    }

    /// What the last wildcard matched, if the path has more than `wildcards`.
    pub(super) fn matched_after(&self, wildcards: usize) -> Option<&Place> {
        self.matched.get(wildcards..)?.last()
    }
}

/// Which entries of a path are visited.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    /// Whether an entry that is only in the stored object counts.
    pub(super) removed: bool,
    /// Whether the entries of a list or a map that the write leaves alone count.
    pub(super) unchanged: bool,
}

impl Visit {
    pub(super) const ALL: Self = Self { removed: true, unchanged: true };
}

/// Builds the expressions of one rule.
#[derive(Default)]
pub(crate) struct Reader<'a> {
    /// What the write can change, for a mutating policy. There, `object` is the client's copy of every field.
    mutating: Option<WriteScope>,
    schemas: &'a [&'a Schema],
    variables: Cell<usize>,
    /// The paths whose values are compared whole, although no schema gives their type.
    untyped: RefCell<BTreeSet<String>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(mutating: Option<WriteScope>, schemas: &'a [&'a Schema]) -> Self {
        Self { mutating, schemas, ..Self::default() }
    }

    pub(crate) fn into_untyped(self) -> BTreeSet<String> {
        self.untyped.into_inner()
    }

    /// Whether `test` holds for an entry of `path` that shares its first `shared` wildcards with `within`.
    pub(super) fn any_entry(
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

    fn objects(&self, path: &Path) -> Result<Place, String> {
        let reads = |field| overlaps(path.tokens(), &["metadata", field]);
        let new = match self.mutating {
            _ if reads("managedFields") => return Err(reads_managed_fields(path)),
            Some(scope) if !scope.can_change(path.root()) => OLD,
            Some(_) if SERVER_METADATA.into_iter().any(reads) => {
                return Err(format!("a mutating policy runs before the API server has set {path}"));
            }
            _ => NEW,
        };
        Ok(Place { old: OLD.to_owned(), new: new.to_owned(), tokens: Vec::new() })
    }

    fn descend(&self, at: &Entry, tokens: &[Token], visit: Visit, test: &dyn Fn(&Entry) -> Exact) -> Exact {
        let Some(token) = tokens.first() else { return test(at) };
        let here = &at.value;
        let keys = leading_keys(tokens).len();
        let (step, rest) = tokens.split_at(keys.max(1));
        let enter = |value: Place| {
            self.bind(&value, |value| {
                let mut entry = Entry { value, parent: here.members(&step[..step.len() - 1]), ..at.clone() };
                entry.matched.extend(token.is_wildcard().then(|| entry.value.clone()));
                self.descend(&entry, rest, visit, test)
            })
        };
        // Whether `holds` for a member or an item, named `name`, on a side that is of this `kind`.
        let any_in = |kind: &str, name: &str, holds: String| {
            let search = |side: &str| format!("type({side}) == {kind} && {side}.exists({name}, {holds})");
            let found = if visit.removed {
                let side = self.variable("side");
                format!("[{}, {}].exists({side}, {})", here.old, here.new, search(&side))
            } else {
                search(&here.new)
            };
            cel::all((!visit.unchanged).then(|| format!("{} != {}", here.old, here.new)).into_iter().chain([found]))
        };
        let or_removed = |test: &dyn Fn(&str) -> String, place: &Place| {
            cel::any(visit.removed.then(|| test(&place.old)).into_iter().chain([test(&place.new)]))
        };
        match token {
            Token::Key(_) if keys > 0 => enter(here.members(step)),
            Token::Key(key) => enter(here.below(step, |side| {
                let (index, key) = (key.parse().unwrap_or(u32::MAX).to_string(), cel::quote(key));
                let [item, member] = [index, key].map(|at| index_of(side, &at));
                format!("(type({side}) == list ? {item} : {member})")
            })),
            Token::Item { field, value } => {
                let is_it = is_among(&cel::get("a", &[field]), std::slice::from_ref(value))?;
                enter(here.below(step, |side| {
                    index_of(&format!("(type({side}) == list ? {side}.filter(a, {is_it}) : [])"), "0")
                }))
            }
            Token::Each(prefix) => {
                let key = self.variable("key");
                let value = here.below(step, |side| index_of(&format!("(type({side}) == map ? {side} : {{}})"), &key));
                let has_prefix = (!prefix.is_empty()).then(|| format!("{key}.startsWith({})", cel::quote(prefix)));
                let exists = or_removed(&|side| format!("{side} != null"), &value);
                Ok(any_in("map", &key, cel::all(has_prefix.into_iter().chain([exists, enter(value)?]))))
            }
            Token::Keyed(fields) => {
                let (item, index) = (self.variable("item"), self.variable("i"));
                let agree = |field: &String| {
                    self.compare_whole(&[&here.tokens, step, &[Token::Key(field.clone())]].concat())?;
                    let [a, b] = ["a", &item].map(|item| cel::or_value(&cel::optional(item, &[field]), r#""""#));
                    Ok(same_text(&a, &b))
                };
                let agree = cel::all(fields.iter().map(agree).collect::<Result<Vec<_>, String>>()?);
                let namesakes = here.below(&[], |side| {
                    format!("(type({side}) == list ? {side}.filter(a, type(a) == map && {agree}) : [])")
                });
                let paired = self.bind(&namesakes, |namesakes| {
                    let exists = or_removed(&|side| format!("{index} < size({side})"), &namesakes);
                    let holds = enter(namesakes.below(step, |side| index_of(side, &index)))?;
                    Ok(format!("{POSITIONS}.exists({index}, {exists} && {holds})"))
                })?;
                Ok(any_in("list", &item, format!("type({item}) == map && {paired}")))
            }
            Token::Json => Err("CEL cannot parse the JSON in a string, which @json needs".to_owned()),
            Token::Ordinal => Err("a policy cannot follow @ordinal".to_owned()),
        }
    }

    fn variable(&self, stem: &str) -> String {
        self.variables.set(self.variables.get() + 1);
        format!("{stem}{}", self.variables.get())
    }

    /// Names both sides of `place`, so that `body` can use them often.
    fn bind(&self, place: &Place, body: impl FnOnce(Place) -> Exact) -> Exact {
        let number = self.variable("");
        let (old, new) = (format!("old{number}"), format!("new{number}"));
        let body = body(Place { old: old.clone(), new: new.clone(), tokens: place.tokens.clone() })?;
        Ok(cel::bind(&old, &place.old, &cel::bind(&new, &place.new, &body)))
    }

    /// Whether the write changes the value at `place`.
    pub(super) fn differ(&self, place: &Place) -> Exact {
        self.compare_whole(&place.tokens)?;
        Ok(format!("{} != {}", place.old, place.new))
    }

    /// Whether the values at two places are equal, or have the same text.
    pub(super) fn equal(&self, (place, a): (&Place, &str), b: &str) -> Exact {
        self.compare_whole(&place.tokens)?;
        Ok(same_text(a, b))
    }

    /// Fails if the value at `tokens` may have a `null` inside. To the rules that equals absent, and to CEL it does not.
    fn compare_whole(&self, tokens: &[Token]) -> Result<(), String> {
        let path = Path::of_tokens(tokens);
        if overlaps(tokens, &["metadata", "managedFields"]) {
            return Err(reads_managed_fields(&path));
        }
        let answers: Vec<_> = self.schemas.iter().map(|schema| schema.may_contain_null(&path)).collect();
        if answers.contains(&Some(true)) {
            return Err(format!(
                "{path} may contain a null, which CEL cannot ignore when it compares: name a field in it"
            ));
        }
        if answers.is_empty() || answers.contains(&None) {
            self.untyped.borrow_mut().insert(path.to_string());
        }
        Ok(())
    }
}

/// The item of a list or the member of a map, or `null`.
fn index_of(parent: &str, index: &str) -> String {
    cel::or_value(&format!("{parent}[?{index}]"), "null")
}

fn reads_managed_fields(path: &Path) -> String {
    let subject = if path.tokens().is_empty() { "the whole object".to_owned() } else { path.to_string() };
    format!("{subject} takes in metadata.managedFields, which a policy sees already changed")
}

/// Whether `value` is present and has one of these texts.
pub(super) fn is_among(value: &str, texts: &[String]) -> Exact {
    cel::is_among(value, texts).ok_or_else(|| "a value spells a list, a map or a number such as 3.0".to_owned())
}

/// Whether two values have the same text. That of a missing one is "".
pub(super) fn same_text(a: &str, b: &str) -> String {
    let text = r#"v == null ? "" : type(v) == map || type(v) == list ? v : string(v)"#;
    format!("(type({a}) == type({b}) ? {a} == {b} : [[{a}, {b}].map(v, {text})].all(t, t[0] == t[1]))")
}

/// Evaluates `test` with `x` and `y` as the numbers that `a` and `b` hold, or as `null`.
pub(super) fn with_numbers(a: &str, b: &str, test: &str) -> String {
    with_ordered(a, b, "null", test)
}

/// Whether `a` is a lower number or an earlier time than `b`.
pub(super) fn is_less(a: &str, b: &str) -> String {
    // A time in another form than RFC 3339 is an error, and a policy admits a write that it cannot evaluate.
    let time = r#"v.matches("^[0-9]{4}-?[0-9]{2}-?[0-9]{2}[Tt ][0-9]") ? dyn(timestamp(v)) : null"#;
    let is_number = |v| format!("(type({v}) == int || type({v}) == double)");
    with_ordered(a, b, time, &format!("x != null && y != null && {} == {} && x < y", is_number("x"), is_number("y")))
}

/// Whether the value went down. A positive number that disappears has.
pub(super) fn decreased(Place { old, new, .. }: &Place) -> String {
    cel::choose(&format!("{new} == null"), &with_numbers(old, new, "x != null && x > 0"), &is_less(new, old))
}

/// `other_string` is what a string `v` that holds no number stands for.
fn with_ordered(a: &str, b: &str, other_string: &str, test: &str) -> String {
    let ordered = format!(
        "type(v) == int || type(v) == double ? v : type(v) != string ? null \
         : v.matches(\"^-?[0-8]?[0-9]{{1,18}}$\") ? dyn(int(v)) \
         : v.matches(\"^-?([0-9]+[.]?[0-9]*|[.][0-9]+)$\") ? dyn(double(v)) : {other_string}"
    );
    let test = cel::bind("x", "pair[0]", &cel::bind("y", "pair[1]", test));
    cel::bind("pair", &format!("[dyn({a}), dyn({b})].map(v, {ordered})"), &test)
}
