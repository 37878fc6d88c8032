//! Proposes a guard for a finding. The command then proves it against the real webhook.
//!
//! [`family`] and [`switch`] learn from the clean runs what follows the owner. [`children`] and [`status`] make the rules
//! that say so, and one is kept only if it refuses a write of the finding and none of any clean run. [`jobs`] answers a
//! Job that counted for the wrong config. A [`Proposal`] grows while its trial still does harm, and [`file`] writes it.

mod children;
mod family;
mod file;
mod jobs;
mod status;
mod switch;
#[cfg(test)]
mod tests;

use fencepost_protocol::{json, names};
use serde_json::{Value, json};

pub use self::file::Proof;
use super::{Difference, Harm, OperatorWrite, Play, Sample};

/// Where the operator's user belongs.
const WRITER: &str = "system:serviceaccount:NAMESPACE:NAME";

/// What rules are learned from.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    /// The samples, which own the children.
    pub samples: &'a [Sample],
    /// The clean runs of all workloads.
    pub cleans: &'a [&'a Play],
    /// A play that did harm.
    pub play: &'a Play,
    /// How that differs from the clean runs.
    pub differences: &'a [Difference],
}

impl Evidence<'_> {
    /// The writes from the fault on, to the resources that came to harm.
    fn suspects(&self) -> impl Iterator<Item = &OperatorWrite> {
        let is_harmed = |resource: &str| self.differences.iter().any(|it| it.resource() == resource);
        self.play
            .writes
            .iter()
            .filter(move |write| Some(write.at) >= self.play.fault_at && is_harmed(&write.id.resource))
    }
}

/// One write that may have done harm.
trait Suspect {
    /// The guards to try, each with one rule. Those that hold by their meaning, or that refuse least, come first.
    fn candidates(&self) -> Vec<Draft>;
    fn is_refused_by(&self, draft: &Draft) -> bool;
    fn refuses_a_clean_write(&self, draft: &Draft) -> bool;
}

/// Picks a guard for each suspect that those before it let through.
fn pick(suspects: impl Iterator<Item = impl Suspect>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for suspect in suspects {
        if !drafts.iter().any(|draft| suspect.is_refused_by(draft)) {
            let fits = |draft: &Draft| suspect.is_refused_by(draft) && !suspect.refuses_a_clean_write(draft);
            drafts.extend(suspect.candidates().into_iter().find(fits));
        }
    }
    drafts
}

/// Some guards that belong together.
#[derive(Clone, Debug, Default)]
pub struct Proposal {
    guards: Vec<Draft>,
}

/// One guard.
#[derive(Clone, Debug)]
struct Draft {
    kind: &'static str,
    name: String,
    /// The fields of its spec, but for the mode and the rules.
    fields: Vec<(&'static str, Value)>,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    name: String,
    /// What it means, in a sentence.
    meaning: String,
    check: (&'static str, Value),
    when: Vec<Value>,
    unless: Vec<Value>,
}

impl Proposal {
    /// Adds the rules that stop what `evidence` shows. Returns whether any was new.
    pub fn extend(&mut self, evidence: Evidence<'_>) -> bool {
        let drafts = if evidence.differences.iter().any(|it| it.harm == Harm::StaleJob) {
            jobs::drafts(evidence)
        } else {
            [children::drafts(evidence), status::drafts(evidence)].concat()
        };
        let before = self.manifests();
        for draft in drafts {
            self.add(draft);
        }
        self.manifests() != before
    }

    fn add(&mut self, mut draft: Draft) {
        let rules = std::mem::take(&mut draft.rules);
        let index = self.guards.iter().position(|known| known.kind == draft.kind && known.fields == draft.fields);
        let index = index.unwrap_or_else(|| {
            if self.guards.iter().any(|known| known.name == draft.name) {
                draft.name = format!("{}-{}", draft.name, self.guards.len() + 1);
            }
            self.guards.push(draft);
            self.guards.len() - 1
        });
        let known = &mut self.guards[index].rules;
        for mut rule in rules {
            if known.iter().any(|it| it.check == rule.check && it.when == rule.when && it.unless == rule.unless) {
                continue;
            }
            if known.iter().any(|it| it.name == rule.name) {
                rule.name = format!("{}-{}", rule.name, known.len() + 1);
            }
            known.push(rule);
        }
    }

    /// The guards, in Warn.
    pub fn manifests(&self) -> Vec<Value> {
        self.guards.iter().map(|guard| guard.manifest("Warn")).collect()
    }
}

impl Draft {
    /// Its name is made of the plurals of `resources`.
    fn new(kind: &'static str, resources: &[&str], fields: Vec<(&'static str, Value)>) -> Self {
        let plurals: Vec<_> = resources.iter().map(|resource| split(resource).0).collect();
        Self { kind, name: plurals.join("-"), fields, rules: Vec::new() }
    }

    fn with(&self, rule: Rule) -> Self {
        Self { rules: vec![rule], ..self.clone() }
    }

    fn manifest(&self, mode: &str) -> Value {
        let mut spec: Value = self.fields.iter().cloned().collect();
        spec["mode"] = mode.into();
        json::put(
            &mut spec,
            &["rules"],
            (!self.rules.is_empty()).then(|| self.rules.iter().map(Rule::manifest).collect()),
        );
        let version = format!("{}/v1alpha1", names::GROUP);
        json!({"apiVersion": version, "kind": self.kind, "metadata": {"name": self.name}, "spec": spec})
    }
}

impl Rule {
    fn new(name: &str, meaning: String, check: (&'static str, Value)) -> Self {
        Self { name: name.to_owned(), meaning, check, when: Vec::new(), unless: Vec::new() }
    }

    fn when(self, when: Vec<Value>) -> Self {
        Self { when, ..self }
    }

    fn manifest(&self) -> Value {
        let mut rule = json!({"name": self.name, self.check.0: self.check.1});
        for (field, predicates) in [("when", &self.when), ("unless", &self.unless)] {
            json::put(&mut rule, &[field], (!predicates.is_empty()).then(|| predicates.clone().into()));
        }
        rule
    }
}

/// Splits a resource such as `jobs.batch` into its plural and its group.
fn split(resource: &str) -> (&str, &str) {
    resource.split_once('.').unwrap_or((resource, ""))
}

fn target(resource: &str) -> Value {
    let (plural, group) = split(resource);
    json!({"group": group, "resource": plural})
}
