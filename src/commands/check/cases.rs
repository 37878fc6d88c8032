//! The files of test cases that `fencepost check` runs. docs/enforcing.md gives their format.

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    guards::{Guards, child_guard},
    status_case::CaseResult,
};
use crate::{
    files::{Document, crd_of},
    ui::output::{Line, Tone},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Suite {
    guard: Option<String>,
    kind: TargetKind,
    cases: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "struct Kind")]
struct TargetKind {
    status_subresource: Option<bool>,
}

#[derive(Serialize)]
pub(super) struct CaseReport {
    name: String,
    place: String,
    #[serde(flatten)]
    result: CaseResult,
}

impl CaseReport {
    pub(super) fn is_judged(&self) -> bool {
        !matches!(self.result, CaseResult::NotJudged(_))
    }

    pub(super) fn failed(&self) -> bool {
        matches!(self.result, CaseResult::Failed(_))
    }
}

/// Whether the document is a list of cases, or an object with `cases`.
pub(super) fn is_suite(document: &Document) -> bool {
    document.value["cases"].is_array() || document.value[0].get("write").is_some() || is_of_child(&document.value[0])
}

fn is_of_child(case: &serde_json::Value) -> bool {
    ["create", "delete", "owner", "children"].iter().any(|field| case.get(field).is_some())
}

/// Runs each case with its own rules, or else with the one of `guards` that the suite is for.
pub(super) fn run(suite: &Document, guards: &Guards, crds: &[Document]) -> Result<Vec<CaseReport>> {
    let head = if suite.value.is_array() { Ok(Suite::default()) } else { Suite::deserialize(&suite.value) };
    let Suite { guard: named, kind, cases } = head.map_err(|error| anyhow!("{}: {error}", suite.place("")))?;
    ensure!(suite.value.is_array() || !cases.is_empty(), "{}: there are no cases", suite.place("cases"));
    let has_status_subresource = kind.status_subresource != Some(false);
    let is_meant = |name: &str| named.as_ref().is_none_or(|named| named == name);
    let run = |document: Document| {
        let place = document.place("");
        let (name, result) = if is_of_child(&document.value) {
            let case =
                super::child_case::Case::deserialize(&document.value).map_err(|error| anyhow!("{place}: {error}"))?;
            let guard = match case.own_guard() {
                Some(value) => &child_guard(&document.with_value(value), crds)?,
                None => only(
                    guards.child.iter().filter(|guard| is_meant(guard.common.name.as_str())),
                    "ChildGuard",
                    &place,
                )?,
            };
            let owner_kind = crd_of(&guard.owner, crds).and_then(|crd| crd["spec"]["names"]["kind"].as_str());
            let result = case.run(guard, owner_kind).map_err(|why| anyhow!("{place}: {why}"))?;
            (case.name, result)
        } else {
            let case =
                super::status_case::Case::deserialize(&document.value).map_err(|error| anyhow!("{place}: {error}"))?;
            let guard = match case.own_guard() {
                Some(value) => &document.with_value(value).status_guard()?,
                None => only(
                    guards.status.iter().filter(|guard| is_meant(guard.common.name.as_str())),
                    "StatusGuard",
                    &place,
                )?,
            };
            let result = case.run(guard, has_status_subresource).map_err(|why| anyhow!("{place}: {why}"))?;
            (case.name, result)
        };
        Ok(CaseReport { name, place, result })
    };
    suite.clone().into_items(if suite.value.is_array() { "" } else { "cases" }).into_iter().map(run).collect()
}

/// The guard for a case that brings none.
fn only<G>(mut guards: impl Iterator<Item = G>, kind: &str, place: &str) -> Result<G> {
    guards.next().filter(|_| guards.next().is_none()).ok_or_else(|| {
        anyhow!("{place}: this case has no rules, so give its guard with -f; of several, name one with `guard:`. It must be a {kind}")
    })
}

pub(super) fn lines(cases: &[CaseReport]) -> Vec<Line> {
    let notable = cases.iter().filter_map(|CaseReport { name, place, result }| match result {
        CaseResult::Passed => None,
        CaseResult::Failed(why) => Some(Line(Tone::Bad, "failed", format!("{place}: {name}: {why}"))),
        CaseResult::NotJudged(why) => Some(Line(Tone::Doubt, "not judged", format!("{place}: {name}: {why}"))),
    });
    let passed = cases.iter().filter(|case| case.result == CaseResult::Passed).count();
    let failed = cases.iter().filter(|case| case.failed()).count();
    let summary = format!("{passed} passed, {failed} failed, {} not judged", cases.len() - passed - failed);
    notable.chain((!cases.is_empty()).then_some(Line(Tone::Plain, "cases", summary))).collect()
}
