//! `claim`: of any number of writers that race to consume an approval, exactly one succeeds.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::{Check, Compiled, Failure, PolicyCheck, RuleFinding, each_entry, shown};
use crate::{
    cel::{
        self,
        expression::{Builder, plain_keys, sends_annotation, subtree_changed},
    },
    guard::{Action, FailurePolicy, Problem, predicate::operator::parse_path},
    json::{self, Number},
    names,
    path::{Binding, Bindings, Path, Sides},
    status::{Facts, write::Change},
};

const DO_NOT_ACT: &str = "Read the object again, and do not act.";

/// Violated when the value changes to anything but the approved one, or when a write carries the annotation
/// fencepost.dev/claim and changes neither it nor the attempt. Repair applies only to writes without that annotation.
/// Needs mode Enforce and failurePolicy Fail.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Claim {
    /// Where the operator records what it has consumed, such as /status/consumedPlanHash.
    #[schemars(length(max = 1024))]
    path: String,
    /// Where the approved value is, such as /spec/approvedPlanHash. Its wildcards stand for those of path, in order.
    #[schemars(length(max = 1024))]
    approved: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<Attempt>,
}

/// Two counters, of which a missing one is 0. Raising the approved one permits one more claim of the same value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Attempt {
    /// Where the operator records the attempt that it has consumed, such as /status/consumedAttempt. It can only rise
    /// to the approved one. It has the wildcards of the claim's path.
    #[schemars(length(max = 1024))]
    path: String,
    /// Where the approved attempt is, such as /spec/approvedAttempt.
    #[schemars(length(max = 1024))]
    approved: String,
}

impl Claim {
    pub(super) fn compile(&self, failure_policy: FailurePolicy) -> Compiled {
        let (path, approved) = parse_pair(&self.path, &self.approved)?;
        if failure_policy != FailurePolicy::Fail {
            return Err(Problem::new(
                "",
                "a claimant acts on its 200, so the guard needs mode: Enforce and failurePolicy: Fail",
            ));
        }
        let mut check = ClaimCheck { consumed: vec![path], approved: vec![approved] };
        if let Some(attempt) = &self.attempt {
            let (path, approved) =
                parse_pair(&attempt.path, &attempt.approved).map_err(|problem| problem.within("attempt"))?;
            if path.wildcards() != check.consumed[0].wildcards() {
                return Err(Problem::new(
                    "attempt.path",
                    "it must name one counter for each claim: give it as many wildcards as the claim's path",
                ));
            }
            if [&check.consumed[0], &check.approved[0], &approved].contains(&&path) {
                return Err(Problem::new("attempt.path", "the rule already uses this path: give the counter its own"));
            }
            check.consumed.push(path);
            check.approved.push(approved);
        }
        Ok(Box::new(check))
    }
}

fn parse_pair(path: &str, approved: &str) -> Result<(Path, Path), Problem> {
    let path = parse_path("path", path)?;
    let approved = parse_path("approved", approved)?;
    if approved.wildcards() > path.wildcards() {
        return Err(Problem::new(
            "approved",
            "it must name one value for each claim: give it no more wildcards than path",
        ));
    }
    Ok((path, approved))
}

/// Each list holds the path of the value, and then that of the attempt if the rule has one.
#[derive(Debug)]
struct ClaimCheck {
    consumed: Vec<Path>,
    approved: Vec<Path>,
}

/// The values that a write would leave at a path.
struct Values<'a> {
    path: &'a Path,
    by_entry: BTreeMap<Bindings, Value>,
}

impl<'a> Values<'a> {
    fn at(path: &'a Path, change: Change<'_>) -> Self {
        let mut by_entry = BTreeMap::new();
        path.walk(change.objects, |found| {
            if let Some(value) = found.value.new {
                by_entry.insert(keys_of(found.entry), value.clone());
            }
        });
        Self { path, by_entry }
    }

    /// The value for an entry of a path that has at least as many wildcards.
    fn get(&self, entry: &[Binding]) -> Option<&Value> {
        self.by_entry.get(&keys_of(&entry[..self.path.wildcards()]))
    }

    fn approves(&self, entry: &[Binding], value: Option<&Value>) -> bool {
        value.is_some() && json::same(self.get(entry), value)
    }
}

/// A list's item with the key `a` stands for the `a` of a map, so that one path may have a list and the other a map.
fn keys_of(entry: &[Binding]) -> Bindings {
    let key = |binding: &Binding| match binding {
        Binding::Item { values, nth: 0 } if values.len() == 1 => Binding::Key(values[0].as_str().into()),
        _ => binding.clone(),
    };
    entry.iter().map(key).collect()
}

/// Reads a counter. Go omits a zero, so a missing one is 0. Anything but a number is `None`, which is below all numbers.
fn count(value: Option<&Value>) -> Option<Number> {
    value.map_or(Some(Number::Integer(0)), Number::of)
}

fn count_changed(counter: Sides<'_>) -> bool {
    count(counter.old) != count(counter.new)
}

impl ClaimCheck {
    fn attempt(&self) -> Option<(&Path, &Path)> {
        self.consumed.get(1).zip(self.approved.get(1))
    }

    /// Finds each entry that goes while its value is approved, since it could come back and win again.
    ///
    /// An approval that entries share cannot be withdrawn for one of them. There, only a claim may not remove one.
    fn removal_findings(&self, change: Change<'_>, approvals: &Values<'_>) -> Vec<RuleFinding<'_>> {
        let path = &self.consumed[0];
        let is_shared = approvals.path.wildcards() < path.wildcards();
        if path.ends_at_wildcard() || (is_shared && !change.write.client.claims) {
            return Vec::new();
        }
        let mut findings = Vec::new();
        path.walk(change.objects, |found| {
            if found.entry_root.new.is_none() && approvals.approves(found.entry, found.value.old) {
                let why = format!("this must stay while it is the value at {}. {DO_NOT_ACT}", approvals.path);
                findings.push(RuleFinding::Failure(Failure::at(path, found, why)));
            }
        });
        findings
    }

    /// Finds each counter that moves to anything but a higher, approved attempt of an approved value, and each that a
    /// claim leaves behind.
    fn attempt_findings(&self, change: Change<'_>, approvals: &Values<'_>) -> Vec<RuleFinding<'_>> {
        let Some((path, approved)) = self.attempt() else { return Vec::new() };
        let values = Values::at(&self.consumed[0], change);
        let approved_attempts = Values::at(approved, change);
        let mut findings = Vec::new();
        path.walk(change.objects, |found| {
            let counter = found.value;
            let approved_attempt = approved_attempts.get(found.entry);
            // An entry may go once its approved attempt has. Before that, it could come back and win again.
            if !count_changed(counter) || (found.entry_root.new.is_none() && approved_attempt.is_none()) {
                return;
            }
            let why = if count(counter.new) < count(counter.old) || count(counter.new) != count(approved_attempt) {
                format!("this may only rise, and only to the value at {approved}. {DO_NOT_ACT}")
            } else if !approvals.approves(found.entry, values.get(found.entry)) {
                format!("this may only rise while {} has the value at {}. {DO_NOT_ACT}", values.path, approvals.path)
            } else {
                return;
            };
            findings.push(RuleFinding::Failure(Failure::at(path, found, why)));
        });
        // If a claim could take the value alone, a second claimant could take the attempt.
        if change.write.client.claims && findings.is_empty() {
            let attempts = Values::at(path, change);
            return each_entry(&self.consumed[0], change, |found| {
                let behind = count(attempts.get(found.entry)) < count(approved_attempts.get(found.entry));
                (found.value.differ() && behind)
                    .then(|| format!("a claim must also raise {path} to the value at {approved}. {DO_NOT_ACT}"))
            });
        }
        findings
    }

    /// The failure of a claiming write that consumes nothing.
    fn lost_race(&self, change: Change<'_>) -> Option<Failure<'_>> {
        let mut consumes = false;
        let mut values = None;
        self.consumed[0].walk_judged(change.objects, |found| {
            consumes |= found.value.differ();
            values = found.entry.is_empty().then(|| shown(found.value));
        });
        let mut why =
            "this write claims, but does not change the value: another writer was first. Do not act.".to_owned();
        if let Some((path, approved)) = self.attempt() {
            path.walk_judged(change.objects, |found| consumes |= count(found.value.new) > count(found.value.old));
            why = format!("{why} Raising {approved} permits one more claim.");
        }
        (!consumes).then(|| Failure { path: Some(&self.consumed[0]), values, ..Failure::about(String::new(), why) })
    }

    /// CEL for whether the value may change to something that is not approved.
    fn may_change_unapproved(&self) -> String {
        let path = &self.consumed[0];
        let approved = &self.approved[0];
        let changed = subtree_changed(path.tokens());
        // The API server sets some of the metadata itself, so neither object need show what would be stored there.
        let in_metadata = path.root() == "metadata" || approved.root() == "metadata";
        let (Some(path), Some(approved), false) =
            (plain_keys(path.tokens()), plain_keys(approved.tokens()), in_metadata)
        else {
            return changed;
        };
        // Which object has the approval that counts depends on the endpoint, so both must agree.
        let new = cel::get("object", &path);
        let differs = ["oldObject", "object"].map(|object| cel::differ(&new, &cel::get(object, &approved)));
        cel::all([changed, cel::any([format!("{new} == null")].into_iter().chain(differs))])
    }
}

impl Check for ClaimCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<RuleFinding<'_>> {
        let approvals = Values::at(&self.approved[0], change);
        let mut findings = each_entry(&self.consumed[0], change, |found| {
            (found.value.differ() && !approvals.approves(found.entry, found.value.new))
                .then(|| format!("this may only change to the value at {}. {DO_NOT_ACT}", approvals.path))
        });
        findings.extend(self.removal_findings(change, &approvals));
        findings.extend(self.attempt_findings(change, &approvals));
        if change.write.client.claims
            && let Some(failure) = self.lost_race(change)
        {
            findings.push(RuleFinding::Failure(failure));
        }
        findings
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        let mut terms = vec![sends_annotation(names::CLAIM), self.may_change_unapproved()];
        if let Some((path, _)) = self.attempt() {
            terms.push(subtree_changed(path.tokens()));
        }
        builder.mark_unfiltered(cel::any(terms))
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Err("a claim needs the receipt that only the webhook can give")
    }

    fn paths(&self) -> &[Path] {
        &self.consumed
    }

    fn compared_paths(&self) -> &[Path] {
        &self.approved
    }

    fn judges_claims(&self) -> bool {
        true
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Deny, Action::Repair]
    }

    fn reads_client_metadata(&self) -> bool {
        true
    }
}
