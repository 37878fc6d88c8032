//! `generation`: an observed generation never goes back, and never runs ahead.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, PolicyCheck, REREAD, RuleFinding, each_entry};
use crate::{
    WriteScope,
    cel::{
        self, comparison,
        exact::{Entry, Exact, GENERATION, Reader},
        expression::{Builder, plain_keys, subtree_changed},
    },
    guard::predicate::operator::parse_path,
    json::Number,
    path::Path,
    status::{Facts, write::Change},
};

/// Violated when an observed generation falls, or changes to one above metadata.generation. A first value may be
/// above it, as that of a restored backup is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Generation {
    /// Where the operator keeps the generation that it observed. The default is /status/observedGeneration.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<Level>,
    /// Whether the value, or its parent, may be removed. Any value may follow a missing one.
    #[serde(skip_serializing_if = "Option::is_none")]
    allow_missing: Option<bool>,
}

/// NotOlder is the default. With Current, nothing in the value's parent may change either, unless the value is
/// metadata.generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum Level {
    NotOlder,
    Current,
}

impl Generation {
    pub(super) fn compile(&self) -> Compiled {
        let path = match &self.path {
            Some(path) => parse_path("path", path)?,
            None => Path::of_keys(&["status", "observedGeneration"]),
        };
        let current = self.level == Some(Level::Current);
        let allow_missing = self.allow_missing == Some(true);
        Ok(Box::new(GenerationCheck { path, current, allow_missing }))
    }
}

#[derive(Debug)]
struct GenerationCheck {
    path: Path,
    current: bool,
    allow_missing: bool,
}

impl Check for GenerationCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<RuleFinding<'_>> {
        let generation = change.stored_metadata("generation").and_then(serde_json::Value::as_i64).map(i128::from);
        // Without a status subresource this very write raises the generation, and the writer may count on that.
        let headroom = i128::from(change.write.scope == WriteScope::Whole && self.path.in_status());
        each_entry(&self.path, change, |found| {
            if self.allow_missing && found.value.new.is_none() {
                return None;
            }
            let old = found.value.old.and_then(Number::of);
            let new = found.value.new.and_then(Number::of);
            let above = |value: Option<Number>, by| {
                value.zip(generation).is_some_and(|(value, g)| value > Number::Integer(g + by))
            };
            let below = new.zip(generation).is_some_and(|(new, generation)| new < Number::Integer(generation));
            let generation = generation.unwrap_or_default();
            let has_observed = old.is_some_and(|old| old > Number::Integer(0));
            let falls = if found.value.new.is_none() { has_observed } else { new.is_some() && new < old };
            // A restore writes the generation of the object that was backed up into a status that has observed none.
            // The value may then fall from there.
            if !has_observed && above(new, headroom) {
                None
            } else if falls && !above(old, 0) {
                Some(format!("this status is for an older spec than the stored one. {REREAD}"))
            } else if above(new, headroom) && new != old {
                Some(format!("the object is only at generation {generation}. {REREAD}"))
            } else if self.current && (below || above(new, headroom)) && found.parent.differ() {
                Some(format!("the object is at generation {generation}, and this status is not for that. {REREAD}"))
            } else {
                None
            }
        })
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        let (parent, leaf) = self.path.tokens().split_at(self.path.tokens().len() - 1);
        let or_missing = |value: &str, healthy: &str| {
            cel::any(self.allow_missing.then(|| format!("{value} == null")).into_iter().chain([healthy.to_owned()]))
        };
        let generation = cel::optional("oldObject", &["metadata", "generation"]);
        match plain_keys(leaf) {
            _ if !self.current => {
                let rises = format!(
                    "type(n) == int && (o == null || type(o) == int && o <= n && (o <= 0 || n <= {generation}.orValue(0)))"
                );
                builder.any_entry(&self.path, &cel::not(&or_missing("n", &rises)))
            }
            Some(leaf) => {
                let is_current = format!("type(v) == int && v == {generation}.orValue(null)");
                let current = cel::bind("v", &cel::get("n", &leaf), &or_missing("v", &is_current));
                builder.any_match(parent, false, &cel::not(&current))
            }
            None => builder.mark_unfiltered(subtree_changed(parent)),
        }
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Ok(self)
    }

    fn paths(&self) -> &[Path] {
        std::slice::from_ref(&self.path)
    }
}

impl PolicyCheck for GenerationCheck {
    fn fails(&self, reader: &Reader<'_>, entry: &Entry) -> Exact {
        let old = &entry.value.old;
        let new = &entry.value.new;
        // Only a kind without a status subresource has its status written through the main resource.
        let most = if self.path.in_status() { format!("g + ({} ? 0 : 1)", cel::ON_STATUS) } else { "g".to_owned() };
        let mut terms = vec![
            format!("x != null && (g == null || x <= g) && ({new} == null ? x > 0 : y != null && y < x)"),
            format!("y != null && g != null && y > {most} && x != null && x > 0 && x != y"),
        ];
        let changed = if self.current {
            terms.push(format!("y != null && g != null && (y < g || y > {most} && x != null && x > 0)"));
            reader.differ(&entry.parent)?
        } else {
            entry.value.differs()
        };
        let fails = cel::bind("g", GENERATION, &comparison::with_numbers(old, new, &cel::any(terms)));
        Ok(cel::all([changed].into_iter().chain(self.allow_missing.then(|| format!("{new} != null"))).chain([fails])))
    }

    fn advice(&self) -> String {
        let wanted = if self.current {
            "for the object's generation"
        } else {
            "between the stored one and the object's generation"
        };
        format!("this status is not {wanted}. {REREAD}")
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::{assert_rows, violated};

    #[test]
    fn the_value_stays_between_the_stored_one_and_the_generation() {
        assert_rows(
            "generation: {path: /status/v}",
            &[
                ("4", "3", true),
                ("4", "null", true),
                ("4", "6", true),
                ("'4'", "'3'", true),
                ("-1", "3", false),
                ("null", "5", false),
                ("null", "41", false),
                ("-1", "41", false),
                ("0", "41", false),
                ("7", "1", false),
                ("7", "null", false),
                ("7", "'7'", false),
                ("4", "abc", false),
            ],
        );
    }

    #[test]
    fn with_allow_missing_the_value_or_its_parent_may_go_but_not_fall() {
        for level in ["NotOlder", "Current"] {
            let rule = format!("generation: {{path: /status/v/g, level: {level}, allowMissing: true}}");
            assert_rows(&rule, &[("{g: 4}", "{}", false), ("{g: 4}", "null", false), ("{g: 4}", "{g: 3}", true)]);
        }
    }

    #[test]
    fn at_level_current_the_siblings_wait_for_the_value() {
        let changes = |old, new| {
            let status = |generation, ok| format!("status: {{observedGeneration: {generation}, ok: {ok}}}");
            violated("generation: {level: Current}", &status(old, false), &status(new, true)).is_empty()
        };
        assert!(!changes("4", "4") && !changes("3", "4") && !changes("7", "7"));
        assert!(changes("4", "5") && changes("5", "5") && changes("null", "null") && changes("null", "41"));
    }
}
