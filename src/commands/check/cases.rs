//! The files of test cases that `fencepost check` runs. docs/testing-guards.md gives their format.

use anyhow::{Result, anyhow, bail, ensure};
use fencepost_protocol::status::{Case, CaseResult, Guard};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{
    input::Document,
    output::{Line, Tone},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Suite {
    guard: Option<String>,
    kind: Kind,
    cases: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Kind {
    status_subresource: Option<bool>,
    /// `name` and `version` are accepted and ignored. Only a run of the cases against a cluster needs them.
    #[serde(rename = "name")]
    _name: IgnoredAny,
    #[serde(rename = "version")]
    _version: IgnoredAny,
}

#[derive(Serialize)]
pub(super) struct CaseReport {
    name: String,
    place: String,
    #[serde(flatten)]
    result: CaseResult,
}

impl CaseReport {
    pub(super) fn failed(&self) -> bool {
        matches!(self.result, CaseResult::Failed(_))
    }
}

/// Whether the document is a list of cases, or an object with `cases`.
pub(super) fn is_suite(document: &Document) -> bool {
    document.value["cases"].is_array() || document.value[0].get("write").is_some()
}

/// Runs each case with its own rules, or else with the one of `guards` that the suite is for.
pub(super) fn run(suite: &Document, guards: &[Guard]) -> Result<Vec<CaseReport>> {
    let head = if suite.value.is_array() { Ok(Suite::default()) } else { Suite::deserialize(&suite.value) };
    let Suite { guard: named, kind, cases } = head.map_err(|error| anyhow!("{}: {error}", suite.place("")))?;
    ensure!(suite.value.is_array() || !cases.is_empty(), "{}: there are no cases", suite.place("cases"));
    let has_status_subresource = kind.status_subresource != Some(false);
    let candidates: Vec<_> =
        guards.iter().filter(|guard| named.as_ref().is_none_or(|name| guard.name() == name)).collect();
    let run = |document: Document| {
        let place = document.place("");
        let case = Case::deserialize(&document.value).map_err(|error| anyhow!("{place}: {error}"))?;
        let result = match (case.own_guard(), &candidates[..]) {
            (Some(value), _) => case.run(&document.with_value(value).status_guard()?, has_status_subresource),
            (None, [guard]) => case.run(guard, has_status_subresource),
            (None, _) => {
                bail!("{place}: this case has no rules, so give its guard with -f; of several, name one with `guard:`")
            }
        };
        Ok(CaseReport { name: case.name, place, result })
    };
    suite.items(if suite.value.is_array() { "" } else { "cases" }).into_iter().map(run).collect()
}

pub(super) fn lines(cases: &[CaseReport]) -> Vec<Line> {
    let notable = cases.iter().filter_map(|CaseReport { name, place, result }| match result {
        CaseResult::Passed => None,
        CaseResult::Failed(why) => Some(Line(Tone::Bad, "failed", format!("{place}: {name}: {why}"))),
        CaseResult::NotJudged(why) => Some(Line(Tone::Doubt, "not judged", format!("{place}: {name}: {why}"))),
    });
    let (passed, failed) = (
        cases.iter().filter(|case| case.result == CaseResult::Passed).count(),
        cases.iter().filter(|case| case.failed()).count(),
    );
    let summary = format!("{passed} passed, {failed} failed, {} not judged", cases.len() - passed - failed);
    notable.chain((!cases.is_empty()).then_some(Line(Tone::Plain, "cases", summary))).collect()
}
