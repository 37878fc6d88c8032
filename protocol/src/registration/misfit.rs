//! Rules that are off, and what a guard's author is told of them. A guard's other rules stay in force.

use std::{collections::BTreeSet, fmt, num::ParseIntError, str::FromStr};

use super::{Cause, NotReady};
use crate::{guard::Problem, json, path::Path};

/// The answer to a create or an edit of a guard that compiles.
#[derive(Debug)]
pub enum Admission {
    /// Store the guard, and give these warnings.
    Allow(Vec<String>),
    /// Refuse the guard.
    Refuse(Vec<Problem>),
    /// Look the guard's targets up, and ask again.
    NeedsTargets,
}

impl Admission {
    /// Allows a guard whose target's CRD may be yet to come.
    pub(crate) fn every_rule_off(fault: &NotReady) -> Self {
        Self::Allow(vec![warning(&format!("every rule is off. {}", fault.message))])
    }
}

/// Some of a guard's at most 64 rules, by their place in `spec.rules`. A URL holds it in hexadecimal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RuleSet(u64);

impl RuleSet {
    pub(crate) fn off(misfits: &[Misfit<'_>]) -> Self {
        misfits.iter().map(|misfit| misfit.index).collect()
    }

    pub(crate) fn contains(self, index: usize) -> bool {
        self.0 & (1 << index) != 0
    }

    pub(crate) fn len(self) -> u32 {
        self.0.count_ones()
    }
}

impl FromIterator<usize> for RuleSet {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        Self(indices.into_iter().fold(0, |bits, index| bits | (1 << index)))
    }
}

impl fmt::Display for RuleSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

impl FromStr for RuleSet {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// Why a rule is off.
pub(crate) struct Misfit<'a> {
    /// The rule's place in `spec.rules`.
    pub(crate) index: usize,
    pub(crate) rule: &'a str,
    pub(crate) path: &'a Path,
    pub(crate) reason: Cause,
    /// A sentence that names the path.
    pub(crate) cause: String,
}

impl Misfit<'_> {
    pub(crate) fn problem(&self) -> Problem {
        Problem::new(format!("spec.rules[{}]", self.index), self.cause.clone())
    }

    fn is_among(&self, others: &[Misfit<'_>]) -> bool {
        others.iter().any(|other| other.rule == self.rule && other.path == self.path)
    }

    /// Refuses a change that turns a rule off, and warns of those that stay off. `before` is `None` if all were.
    pub(crate) fn admit(before: Option<&[Misfit<'_>]>, after: &[Misfit<'_>]) -> Admission {
        let mut problems = Vec::new();
        let mut warnings = Vec::new();
        for misfit @ Misfit { rule, cause, .. } in after {
            if before.is_some_and(|before| !misfit.is_among(before)) {
                let message = format!("rule {rule:?} would be off: {cause}. Correct the path, or apply the CRD first");
                problems.push(Problem { message, ..misfit.problem() });
            } else {
                warnings.push(warning(&format!("rule {rule:?} is still off: {cause}")));
            }
        }
        if problems.is_empty() { Admission::Allow(warnings) } else { Admission::Refuse(problems) }
    }

    /// Warns of each rule of `guard` that a CRD turns off.
    pub(crate) fn warn_of_crd(guard: &str, before: &[Misfit<'_>], after: &[Misfit<'_>]) -> Vec<String> {
        let describe =
            |it: &Misfit<'_>| warning(&format!("this CRD turns off rule {:?} of {guard}: {}", it.rule, it.cause));
        after.iter().filter(|misfit| !misfit.is_among(before)).map(describe).collect()
    }

    /// Names each rule that is off, with its path and the cause. It returns `None` if all `rule_count` are in force.
    pub(crate) fn fault(misfits: &[Misfit<'_>], rule_count: usize) -> Option<NotReady> {
        let cause = misfits.first()?.reason;
        let names: BTreeSet<_> = misfits.iter().map(|misfit| misfit.rule).collect();
        // The names come first, because a condition's message is cut if it is long.
        let summary = if names.len() == rule_count {
            "Every rule is off.".to_owned()
        } else {
            format!("These rules are off, and the others are in force: {}.", Vec::from_iter(names).join(", "))
        };
        let causes: Vec<_> = misfits.iter().map(|it| format!("Rule {:?}: {}.", it.rule, it.cause)).collect();
        let message =
            format!("{summary} {} Correct the path, remove the rule, or add the field to the CRD.", causes.join(" "));
        Some(NotReady { cause, message })
    }
}

/// A warning is sent as a header, and a path may hold any character.
pub(crate) fn warning(text: &str) -> String {
    json::one_line(text, 500)
}
