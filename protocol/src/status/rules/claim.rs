//! `claim`: of any number of writers that race to consume an approval, exactly one succeeds.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, Failure, Finding, each_entry, shown};
use crate::{
    cel,
    guard::{Action, FailurePolicy, Problem},
    json, names,
    path::Path,
    status::{
        Facts,
        expression::{Builder, sends_annotation, subtree_changed},
        predicate::parse_path,
        write::Change,
    },
};

/// Violated when the value changes to anything but the approved one, or when a write carries the annotation
/// fencepost.dev/claim and does not change it. Needs mode Enforce and failurePolicy Fail.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Claim {
    /// Where the operator records what it has consumed, such as /status/consumedPlanHash.
    #[schemars(length(max = 1024))]
    path: String,
    /// Where the approved value is, such as /spec/approvedPlanHash. Its wildcards stand for those of path, in order.
    #[schemars(length(max = 1024))]
    approved: String,
}

impl Claim {
    pub(super) fn compile(&self, failure_policy: FailurePolicy) -> Compiled {
        let (path, approved) = (parse_path("path", &self.path)?, parse_path("approved", &self.approved)?);
        if failure_policy != FailurePolicy::Fail {
            return Err(Problem::new(
                "",
                "a claimant acts on its 200, so the guard needs mode: Enforce and failurePolicy: Fail",
            ));
        }
        if approved.wildcards() > path.wildcards() {
            return Err(Problem::new(
                "approved",
                "it must name one value for each claim: give it no more wildcards than path",
            ));
        }
        Ok(Box::new(ClaimCheck { path, approved }))
    }
}

#[derive(Debug)]
struct ClaimCheck {
    path: Path,
    approved: Path,
}

impl Check for ClaimCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<Finding<'_>> {
        let mut approvals = BTreeMap::new();
        self.approved.walk(change.objects, |found| {
            approvals.extend(found.value.new.map(|value| (found.entry.to_vec(), value.clone())));
        });
        let mut findings = each_entry(&self.path, change, |found| {
            let approved = approvals.get(&found.entry[..self.approved.wildcards()]);
            (found.value.differ() && (approved.is_none() || !json::same(approved, found.value.new))).then(|| {
                format!(
                    "this may only change to the value at {}. Read the object again, and do not act.",
                    self.approved
                )
            })
        });
        if change.write.client.claims {
            let (mut changes_value, mut values) = (false, None);
            self.path.walk_judged(change.objects, |found| {
                changes_value |= found.value.differ();
                values = found.entry.is_empty().then(|| shown(found.value));
            });
            if !changes_value {
                let why = "this write claims, but does not change the value: another writer was first. Do not act.";
                let failure =
                    Failure { path: Some(&self.path), values, ..Failure::about(String::new(), why.to_owned()) };
                findings.push(Finding::Failure(failure));
            }
        }
        findings
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        builder.mark_unfiltered(cel::any([sends_annotation(names::CLAIM), subtree_changed(self.path.tokens())]))
    }

    fn paths(&self) -> &[Path] {
        std::slice::from_ref(&self.path)
    }

    fn compared_path(&self) -> Option<&Path> {
        Some(&self.approved)
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Deny]
    }

    fn reads_client_metadata(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::violated;

    #[test]
    fn each_entry_consumes_its_own_approval_once() {
        let rule = "claim: {path: /status/used/*, approved: /spec/ok/*}";
        let claim = |used| {
            let sent = format!("{{metadata: {{annotations: {{fencepost.dev/claim: x}}}}, status: {{used: {used}}}}}");
            violated(rule, "{spec: {ok: {a: p, b: q}}, status: {used: {a: p}}}", &sent)
        };
        assert_eq!(claim("{a: p, b: q}"), [""; 0]);
        assert_eq!(claim("{a: p, b: p}"), ["/status/used/b"]);
        assert_eq!(claim("{a: p}"), ["/status/used/*"]);
    }

    #[test]
    fn a_claim_is_not_forgotten_when_its_approval_is_withdrawn() {
        assert_eq!(
            violated("claim: {path: /status/used, approved: /spec/ok}", "status: {used: p}", "status: {}"),
            ["/status/used"]
        );
    }
}
