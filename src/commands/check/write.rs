//! The one write that `fencepost check --old --new` judges.

use anyhow::{Result, anyhow, bail, ensure};
use fencepost_protocol::{
    User, WriteScope,
    guard::Violation,
    registration::Served,
    status::{Answer, Facts, Guard, Write},
};
use kube::{api::ApiResource, core::GroupVersionKind};
use serde::Serialize;
use serde_json::Value;

use super::metadata;
use crate::{
    files::{Document, crd_of},
    ui::output::{Line, Tone},
};

#[derive(Serialize)]
pub(super) struct Judgement {
    guard: String,
    /// The code that the client would get.
    code: u16,
    rules: Vec<RuleVerdict>,
    /// What would be stored instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    repaired: Option<Value>,
}

#[derive(Serialize)]
struct RuleVerdict {
    name: String,
    judged: bool,
    violations: Vec<Violation>,
}

pub(super) fn judge(
    guards: &[Guard],
    crds: &[Document],
    old: &Document,
    mut new: Value,
    user: User,
) -> Result<Vec<Judgement>> {
    metadata::validate(&old.value).map_err(|why| anyhow!("--old: {why}"))?;
    metadata::validate(&new).map_err(|why| anyhow!("--new: {why}"))?;
    for field in ["/apiVersion", "/kind", "/metadata/name"] {
        let values = old.value.pointer(field).zip(new.pointer(field));
        ensure!(
            values.is_none_or(|(old, new)| old == new),
            "--old and --new are not the same object: they differ in {field}"
        );
    }
    ensure!(
        new.get("stringData").is_none(),
        "--new has stringData, which the API server turns into data before it asks a webhook: give data"
    );
    let api_version = old.value["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let targets = |guard: &&Guard| {
        let Some(kind) = old.value["kind"].as_str() else { return true };
        let target = &guard.spec.target;
        let guessed = || ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)).plural == target.resource;
        target.group == group && crd_of(target, crds).map_or_else(guessed, |crd| crd["spec"]["names"]["kind"] == kind)
    };
    let guards: Vec<_> = guards
        .iter()
        .filter(targets)
        .filter(|guard| guard.common.selects(&old.value, None) || guard.common.selects(&new, None))
        .collect();
    let Some(first) = guards.first() else {
        bail!(
            "{}: no StatusGuard targets and selects this object; if its plural is irregular, give --crd",
            old.place("kind")
        )
    };
    let has_status_subresource = crd_of(&first.spec.target, crds)
        .map(|crd| Served::of_crd(crd).shape().with_subresource.iter().any(|name| name == version));
    // Two saved versions differ in their resourceVersion, and the API server would refuse the write for that alone.
    if let Some(metadata) = new["metadata"].as_object_mut() {
        metadata.remove("resourceVersion");
    }
    let write =
        Write::new(WriteScope::between(&old.value, &new, has_status_subresource), user, Some(old.value.clone()), &new);

    let judgement = |guard: &Guard| {
        let verdict = guard.judge(&write, None, &Facts::default());
        let rule = |rule: &fencepost_protocol::status::rules::RuleSpec| RuleVerdict {
            name: rule.name.clone(),
            judged: !rule.needs_lease() && verdict.unjudged.iter().all(|unjudged| unjudged.rule != rule.name),
            violations: verdict.violations.iter().filter(|violation| violation.rule == rule.name).cloned().collect(),
        };
        let rules = guard.spec.rules.iter().map(rule).collect();
        let (code, repaired) = match verdict.answer {
            Answer::Deny(refusal) => (refusal.reason.code(), None),
            Answer::Amend(amended) => (200, Some(amended).filter(|_| guard.spec.target.to_string() != "secrets")),
            Answer::Allow => (200, None),
        };
        Judgement { guard: guard.common.name.clone(), code, rules, repaired }
    };
    Ok(guards.into_iter().map(judgement).collect())
}

impl Judgement {
    pub(super) fn is_judged(&self) -> bool {
        self.rules.iter().any(|rule| rule.judged)
    }

    pub(super) fn is_violated(&self) -> bool {
        self.rules.iter().any(|rule| !rule.violations.is_empty())
    }

    pub(super) fn lines(&self) -> Result<Vec<Line>> {
        let Self { guard, code, rules, repaired } = self;
        let mut lines = Vec::new();
        for RuleVerdict { name, judged, violations } in rules {
            let rule = format!("StatusGuard {guard:?}, rule {name:?}");
            lines.extend(
                violations
                    .iter()
                    .map(|violation| Line(Tone::Bad, violation.consequence().as_str(), violation.to_string())),
            );
            if !judged {
                lines.push(Line(Tone::Doubt, "not judged", format!("{rule} needs a live read")));
            } else if violations.is_empty() {
                lines.push(Line(Tone::Good, "passed", rule));
            }
        }
        let stores = if repaired.is_some() { ", and this is stored:" } else { "" };
        lines.push(Line(Tone::Plain, "answer", format!("{code} from StatusGuard {guard:?}{stores}")));
        let repaired = repaired.as_ref().map(serde_saphyr::to_string).transpose()?.unwrap_or_default();
        lines.extend(repaired.lines().map(|line| Line(Tone::Plain, "", line.to_owned())));
        Ok(lines)
    }
}
