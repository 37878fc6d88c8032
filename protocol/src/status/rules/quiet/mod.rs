//! `quiet`: a write that only moves a timestamp, a request ID or the order of a list is no change.
//!
//! A rule's findings are the changes that it would put back. They are violations only if the write changes nothing
//! else, which the judge decides for all of a guard's `quiet` rules together.

mod edit;
pub mod ids;

use k8s_openapi::jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::{Check, Compiled, Failure, PolicyCheck, RuleFinding, each_entry};
use crate::{
    cel::{
        self,
        expression::{Builder, leading_keys},
    },
    guard::{Action, Problem, predicate::operator::parse_path},
    json,
    path::{Fix, Path, Token},
    status::{Facts, Write, write::Change},
};

/// The longest `every`. CEL's durations are bounded.
const LONGEST: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Matches only times that both CEL and the judge can read: CEL's `timestamp` fails on a day that does not exist.
const TIME_PATTERN: &str = concat!(
    r"^20(\d\d-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)",
    r"|([02468][048]|[13579][26])-02-29)",
    r"T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-][01]\d:[0-5]\d)$",
);

/// Violated by a write that changes nothing but these values and the order of the keyed lists that hold them, as in a
/// timestamp hot loop. The write is undone. A value that appears or disappears is a real change.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Quiet {
    /// The values, as JSON Pointers such as /status/conditions/(type)/lastTransitionTime.
    #[schemars(length(min = 1, max = 16), inner(length(max = 1024)))]
    paths: Vec<String>,
    /// A duration, such as 1m. An RFC 3339 time that is at least this much later than the stored one is a real change,
    /// so that heartbeats and deadlines go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    every: Option<String>,
    /// If true, text is put back only if it differs in nothing but numbers and IDs, so that another error is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    only_ids: Option<bool>,
}

impl Quiet {
    pub(super) fn compile(&self) -> Compiled {
        if self.paths.is_empty() {
            return Err(Problem::new("paths", "give at least one"));
        }
        let every = self.every.as_deref().map(parse_every).transpose()?;
        let only_ids = self.only_ids == Some(true);
        let mut paths = Vec::new();
        let mut lists = Vec::new();
        for (index, text) in self.paths.iter().enumerate() {
            let field = format!("paths[{index}]");
            let path = parse_path(&field, text)?;
            let is_item = matches!(path.tokens().last(), Some(Token::Keyed(_) | Token::Item { .. }));
            if is_item && (every.is_some() || only_ids) {
                let (option, needs) = if only_ids { ("onlyIds", "text") } else { ("every", "a time") };
                let fix = format!("add the field that holds it, or remove {option}");
                return Err(Problem::new(field, format!("{path} is a list's item, and {option} needs {needs}: {fix}")));
            }
            for list in path.keyed_lists() {
                if !lists.contains(&list) {
                    lists.push(list);
                }
            }
            paths.push(path);
        }
        Ok(Box::new(QuietCheck { paths, lists, every, only_ids, test: value_test(every, only_ids) }))
    }
}

fn parse_every(text: &str) -> Result<SignedDuration, Problem> {
    let every = text.parse().ok().filter(|every| (SignedDuration::from_secs(1)..=LONGEST).contains(every));
    every.ok_or_else(|| Problem::new("every", "write a duration between 1s and 8760h, such as 30s, 1m or 2h"))
}

/// CEL that is true wherever [`QuietCheck::puts_back`] is, for the stored value `o` and the new value `n`.
fn value_test(every: Option<SignedDuration>, only_ids: bool) -> String {
    let mut terms = vec!["o != null && n != null".to_owned()];
    if let Some(every) = every {
        let is_time = format!("type(t) == string && size(t) <= 35 && t.matches({})", cel::quote(TIME_PATTERN));
        let is_due = format!(r#"timestamp(n) - timestamp(o) >= duration("{}ns")"#, every.as_nanos());
        terms.push(cel::not(&format!("[o, n].all(t, {is_time}) && {is_due}")));
    }
    if only_ids {
        let is_number = "[o, n].all(v, type(v) == int || type(v) == double)".to_owned();
        terms.push(cel::any([is_number, format!("type(o) == string && type(n) == string && {}", ids::may_be_alike())]));
    }
    cel::all(terms)
}

#[derive(Debug)]
struct QuietCheck {
    paths: Vec<Path>,
    /// The starts of `paths` that end at a `(key)`.
    lists: Vec<Path>,
    every: Option<SignedDuration>,
    only_ids: bool,
    test: String,
}

impl QuietCheck {
    /// Whether the move from `old` to `new` is no real change.
    fn puts_back(&self, old: &Value, new: &Value) -> bool {
        if let (Some(every), Some(old), Some(new)) = (self.every, json::time(old), json::time(new))
            && new.duration_since(old) >= every
        {
            return false;
        }
        match (old, new) {
            (Value::String(old), Value::String(new)) if self.only_ids => ids::are_alike(old, new),
            (Value::Number(_), Value::Number(_)) => true,
            _ => !self.only_ids,
        }
    }
}

impl Check for QuietCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<RuleFinding<'_>> {
        let mut findings = Vec::new();
        // The first write after an edit is news: the same field may now hold the result of another spec.
        let is_news = |path: &Path| change.objects.old.is_some_and(|stored| edit::follows_last_write(stored, path));
        for path in self.paths.iter().filter(|path| !is_news(path)) {
            findings.extend(each_entry(path, change, |found| {
                let is_needless = found.value.differ() && self.puts_back(found.value.old?, found.value.new?);
                is_needless.then(|| "nothing else changed with this value. Write it only when something does.".into())
            }));
        }
        for list in &self.lists {
            for entry in list.displaced(change.objects) {
                let why = "this item only changed its place. Write the list in a stable order.".to_owned();
                let failure = Failure::about(String::new(), why);
                findings.push(RuleFinding::Failure(Failure {
                    path: Some(list),
                    entry,
                    in_status: list.in_status(),
                    ..failure
                }));
            }
        }
        findings
    }

    fn prefilter(&self, _: &mut Builder, _: bool) -> String {
        cel::any(self.paths.iter().map(|path| cel::changed(&leading_keys(path.tokens()))))
    }

    fn quiet_test(&self) -> Option<&str> {
        Some(&self.test)
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Err("a policy cannot put back single values, because it cannot correct managedFields")
    }

    fn paths(&self) -> &[Path] {
        &self.paths
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Repair]
    }
}

/// Puts back in `new` what the `failures` of `quiet` rules name. Returns `None` if a real change is left.
pub(crate) fn undo<'a>(
    write: &Write,
    new: &Value,
    failures: impl IntoIterator<Item = &'a [Failure<'a>]>,
) -> Option<Value> {
    let old = write.old.as_ref()?;
    let mut undone = new.clone();
    // The failure of a displaced item has no values.
    let fix = |failure: &Failure<'_>| if failure.values.is_some() { Fix::Restore } else { Fix::Reorder };
    for of_rule in failures {
        for alike in of_rule.chunk_by(|a, b| a.path == b.path && fix(a) == fix(b)) {
            let first = alike.first()?;
            let entries = alike.iter().map(|failure| failure.entry.clone());
            first.path?.fix(fix(first), entries.collect(), old, &mut undone);
        }
    }
    // To other rules `null` equals absent. But the API server stores the difference, so here it is a real change.
    let mut fields = old.as_object()?.keys().chain(undone.as_object()?.keys());
    let is_identical = fields.all(|field| field == "metadata" || old.get(field) == undone.get(field));
    (is_identical && write.is_no_op(&undone)).then_some(undone)
}

#[cfg(test)]
mod tests;
