//! `transitions`: a phase leaves a state only by the listed ways.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::{Check, Compiled, PolicyCheck, REREAD, RuleFinding, each_entry};
use crate::{
    cel::{
        self, comparison,
        exact::{self, Entry, Exact, Reader},
        expression::Builder,
    },
    guard::{Problem, predicate::operator::parse_path},
    json,
    path::Path,
    status::{Facts, write::Change},
};

/// Violated when the value leaves a terminal state, or leaves another by a way that is not listed. Absent is "".
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Transitions {
    /// The value, as a JSON Pointer such as /status/phase.
    #[schemars(length(max = 1024))]
    path: String,
    /// The states that the value may never leave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 256)))]
    terminal: Vec<String>,
    /// The only ways out of some states. A state that is not listed may be left for any other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    exits: Vec<Exit>,
    /// Whether the value, or its parent, may be removed. Any value may follow a missing one, unless exits says otherwise of "".
    #[serde(skip_serializing_if = "Option::is_none")]
    allow_missing: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Exit {
    /// A state.
    #[schemars(length(max = 256))]
    from: String,
    /// The states that it may be left for.
    #[schemars(length(max = 64), inner(length(max = 256)))]
    to: Vec<String>,
}

impl Transitions {
    pub(super) fn compile(&self) -> Compiled {
        let path = parse_path("path", &self.path)?;
        if self.terminal.is_empty() && self.exits.is_empty() {
            return Err(Problem::new("", "give terminal, exits or both; without them the rule can never be violated"));
        }
        for (index, Exit { from, .. }) in self.exits.iter().enumerate() {
            if self.terminal.contains(from) || self.exits[..index].iter().any(|earlier| earlier.from == *from) {
                let fix = format!("{from:?} is already terminal or has exits: list each state once");
                return Err(Problem::new(format!("exits[{index}].from"), fix));
            }
        }
        let allow_missing = self.allow_missing == Some(true);
        Ok(Box::new(TransitionsCheck {
            path,
            terminal: self.terminal.clone(),
            exits: self.exits.clone(),
            allow_missing,
        }))
    }
}

#[derive(Debug)]
struct TransitionsCheck {
    path: Path,
    terminal: Vec<String>,
    exits: Vec<Exit>,
    allow_missing: bool,
}

/// CEL for whether `value` is one of `states`.
fn is_in(value: &str, states: &[String]) -> Exact {
    let is_missing = states.iter().any(String::is_empty).then(|| format!("{value} == null"));
    Ok(cel::any(is_missing.into_iter().chain([exact::is_among(value, states)?])))
}

impl Check for TransitionsCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<RuleFinding<'_>> {
        each_entry(&self.path, change, |found| {
            let [from, to] = [found.value.old, found.value.new].map(|value| value.map(json::text).unwrap_or_default());
            if from == to || !found.value.differ() || (self.allow_missing && found.value.new.is_none()) {
                return None;
            }
            if self.terminal.iter().any(|state| *state == from) {
                return Some(format!("the stored value is terminal. {REREAD}"));
            }
            let exit = self.exits.iter().find(|exit| exit.from == from)?;
            (!exit.to.iter().any(|state| *state == to))
                .then(|| format!("that is not a listed exit from the stored value. {REREAD}"))
        })
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        let may_be_in = |states: &[String]| is_in("o", states).unwrap_or_else(|_| cel::ALWAYS.to_owned());
        let exits = self.exits.iter().map(|Exit { from, to }| {
            let takes_exit = is_in("n", to).unwrap_or_else(|_| cel::NEVER.to_owned());
            cel::all([may_be_in(std::slice::from_ref(from)), cel::not(&takes_exit)])
        });
        let leaves = cel::any([may_be_in(&self.terminal)].into_iter().chain(exits));
        let stays_present = self.allow_missing.then(|| "n != null".to_owned());
        builder.any_entry(&self.path, &cel::all(stays_present.into_iter().chain([leaves])))
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Ok(self)
    }

    fn paths(&self) -> &[Path] {
        std::slice::from_ref(&self.path)
    }
}

impl PolicyCheck for TransitionsCheck {
    fn fails(&self, _: &Reader<'_>, Entry { value, .. }: &Entry) -> Exact {
        let old = &value.old;
        let new = &value.new;
        let mut ways = vec![is_in(old, &self.terminal)?];
        for Exit { from, to } in &self.exits {
            ways.push(cel::all([is_in(old, std::slice::from_ref(from))?, cel::not(&is_in(new, to)?)]));
        }
        // A state such as "" or "3" is the text of two different values.
        let mut states = self.terminal.iter().chain(self.exits.iter().map(|exit| &exit.from));
        let is_ambiguous = states.any(|state| state.is_empty() || serde_json::from_str::<Value>(state).is_ok());
        let moves = if is_ambiguous { cel::not(&comparison::same_text(old, new)) } else { value.differs() };
        Ok(cel::all(
            [moves].into_iter().chain(self.allow_missing.then(|| format!("{new} != null"))).chain([cel::any(ways)]),
        ))
    }

    fn advice(&self) -> String {
        format!("the stored value may not be left for this one. {REREAD}")
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::assert_rows;

    #[test]
    fn with_allow_missing_a_terminal_state_or_its_parent_may_go_but_not_change() {
        assert_rows(
            "transitions: {path: /status/v/p, terminal: [Done], allowMissing: true}",
            &[("{p: Done}", "{}", false), ("{p: Done}", "null", false), ("{p: Done}", "{p: ''}", true)],
        );
    }

    #[test]
    fn listed_states_are_left_only_by_their_exits() {
        let rule = "transitions: {path: /status/v, terminal: [Done, 'true'], exits: [{from: '', to: [New]}, {from: Run, to: [Done, '']}]}";
        assert_rows(
            rule,
            &[
                ("Done", "Run", true),
                ("Done", "null", true),
                ("true", "false", true),
                ("null", "Run", true),
                ("Run", "New", true),
                ("null", "''", false),
                ("Run", "null", false),
                ("Run", "Done", false),
                ("Other", "Anything", false),
            ],
        );
    }
}
