//! The ten rules. Each file holds one: its fields, its check, its pre-filter and its tests.

pub(crate) mod after_job;
pub(crate) mod check;
pub(crate) mod claim;
pub(crate) mod fence;
pub(crate) mod freeze;
pub(crate) mod generation;
pub(crate) mod leader;
pub(crate) mod monotonic;
pub mod quiet;
pub(crate) mod require;
pub(crate) mod transitions;

use check::{Check, Compiled};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::guard::{Action, FailurePolicy, Problem, predicate::PredicateSpec};

/// Returns the rule's one check, and the name of its field. `failure_policy` is the failure policy that is in force.
pub(crate) fn compile(
    rule: &RuleSpec,
    failure_policy: FailurePolicy,
) -> Result<(&'static str, Box<dyn Check>), Problem> {
    let checks = [
        ("fence", rule.fence.map(|fence| -> Compiled { Ok(Box::new(fence)) })),
        ("generation", rule.generation.as_ref().map(generation::Generation::compile)),
        ("monotonic", rule.monotonic.as_ref().map(monotonic::Monotonic::compile)),
        ("transitions", rule.transitions.as_ref().map(transitions::Transitions::compile)),
        ("freeze", rule.freeze.as_ref().map(freeze::Freeze::compile)),
        ("require", rule.require.as_ref().map(require::Require::compile)),
        ("quiet", rule.quiet.as_ref().map(quiet::Quiet::compile)),
        ("claim", rule.claim.as_ref().map(|claim| claim.compile(failure_policy))),
        ("leader", rule.leader.as_ref().map(|leader| leader.compile(&rule.when))),
        ("afterJob", rule.after_job.as_ref().map(after_job::AfterJob::compile)),
    ];
    let mut given = checks.into_iter().filter_map(|(kind, check)| Some((kind, check?)));
    match (given.next(), given.next()) {
        (Some((kind, check)), None) => Ok((kind, check.map_err(|problem| problem.within(kind))?)),
        _ => Err(Problem::new("", RuleSpec::ONE_CHECK)),
    }
}

/// One rule: a name, exactly one check, and optionally when it applies and what to do about a violation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.fence), has(self.generation), has(self.monotonic), has(self.transitions), has(self.freeze), \
             has(self.require), has(self.quiet), has(self.claim), has(self.leader), has(self.afterJob)]\
             .exists_one(given, given)",
    "message": RuleSpec::ONE_CHECK,
}]))]
#[expect(missing_docs, reason = "in the CRD, a comment on a field would replace the description of its type")]
pub struct RuleSpec {
    /// Names the rule in refusals, Events and metrics.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The rule applies only if all of these hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub when: Vec<PredicateSpec>,
    /// The rule does not apply if any of these holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub unless: Vec<PredicateSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fence: Option<fence::Fence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) generation: Option<generation::Generation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) monotonic: Option<monotonic::Monotonic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) transitions: Option<transitions::Transitions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) freeze: Option<freeze::Freeze>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) require: Option<require::Require>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) quiet: Option<quiet::Quiet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) claim: Option<claim::Claim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leader: Option<leader::Leader>,
    #[serde(rename = "afterJob", skip_serializing_if = "Option::is_none")]
    pub(crate) after_job: Option<after_job::AfterJob>,
}

impl RuleSpec {
    /// Whether the rule reads a Lease, and so can never be judged without a cluster.
    pub fn needs_lease(&self) -> bool {
        self.leader.is_some()
    }

    /// Whether the rule reads Jobs and their config, which only the webhook does.
    pub fn needs_jobs(&self) -> bool {
        self.after_job.is_some()
    }

    pub(crate) const ONE_CHECK: &str = "give exactly one of fence, generation, monotonic, transitions, freeze, require, \
                                        quiet, claim, leader and afterJob; for one without fields, write `fence: {}`";
}
