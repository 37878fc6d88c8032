//! What `explain` says about a ChildGuard, and about a child that one selects.

use fencepost_protocol::{
    child::{Facts, Fit, Guard, Need, Operation, Verdict, Write, spec::ChildGuard},
    guard::{Mode, Problem},
    names,
    registration::OptIn,
};
use kube::ResourceExt;
use serde_json::Value;

use super::explanation::Explanation;
use crate::commands::report::unready::{CHECK_THE_CONTROLLER, Unready};

impl Explanation {
    /// `has_entry` says whether the webhook configurations hold the guard, if they could be read. `lacking` has the
    /// rights that the webhook is known to lack.
    pub(crate) fn of_child_guard(stored: &ChildGuard, has_entry: Option<bool>, lacking: &[OptIn]) -> Self {
        let name = stored.name_any();
        let mode = stored.spec.mode;
        let finding = Unready::of(&serde_json::json!(stored));
        let state = match (has_entry, &finding) {
            (Some(false), _) => "is not in force: the webhook configurations have no entry for it",
            (_, None) => "is in force",
            (Some(true), Some(_)) => "is in the webhook configurations, but may not be wholly in force",
            (None, Some(_)) => "may not be in force",
        };
        let fine = finding.is_none() && has_entry != Some(false) && lacking.is_empty();
        let mut facts = vec![format!("ChildGuard {name} ({mode:?}) {state}.")];
        let mut next = Vec::new();
        if let Some(finding) = &finding {
            facts.push(format!("The reason is that {}.", finding.problem));
            next.push(finding.fix.clone());
        } else if has_entry == Some(false) {
            next.push(CHECK_THE_CONTROLLER.to_owned());
        }
        match Guard::compile(stored) {
            Err(problems) => facts.push(format!("It is invalid: {}", Problem::join(&problems))),
            Ok(guard) => {
                facts.extend(guard.describe());
                for right in guard.permissions() {
                    let needs = if lacking.contains(&right) { "lacks" } else { "needs" };
                    facts.push(format!("Fencepost {needs} the right to {} {}.", right.verb, right.target));
                }
            }
        }
        for right in lacking {
            if !next.iter().any(|said| said.contains(&right.fix)) {
                next.push(right.fix.clone());
            }
        }
        Self { fine, facts, next }
    }
}

/// The delete of a stored child, as the operator of one guard would send it.
#[derive(Debug)]
pub(crate) struct OperatorDelete<'a> {
    guard: &'a Guard,
    fit: &'a Fit,
    write: Write,
}

impl<'a> OperatorDelete<'a> {
    /// The guard must select `child`.
    pub(crate) fn new(guard: &'a Guard, fit: &'a Fit, child: &Value) -> Self {
        Self { guard, fit, write: Write { operation: Operation::Delete, user: guard.operator(), child: child.clone() } }
    }

    /// The name of the owner to read, if the verdict depends on it.
    pub(crate) fn owner_to_read(&self) -> Option<String> {
        self.judge(None).needs.into_iter().find_map(|need| match need {
            Need::Owner(name) => Some(name),
            Need::NameHolder(_) | Need::Children(_) => None,
        })
    }

    /// Says which owner the child names, and what would come of the delete. `owner` is as in [`Facts::owner`].
    pub(crate) fn explain(&self, owner: Option<Value>) -> Vec<String> {
        let Self { guard, fit, write } = self;
        let mut facts = Vec::new();
        let named = guard.owner_of(fit, &write.child);
        if let Some((name, uid)) = named {
            let state = match &owner {
                None => "",
                Some(Value::Null) => ", which does not exist",
                Some(it) if uid.is_some_and(|uid| it["metadata"]["uid"] != uid) => ", which now has another UID",
                Some(it) if !it["metadata"]["deletionTimestamp"].is_null() => ", which is being deleted",
                Some(_) => ", which exists",
            };
            facts.push(format!(
                "It names the owner {}/{}{state}.",
                guard.owner,
                fencepost_protocol::json::one_line(name, 253)
            ));
        }
        if let Some(why) = guard.why_ignored(fit, write) {
            facts.push(format!("The operator's delete would not be judged: {why}."));
            return facts;
        }
        let verdict = self.judge(owner);
        let mode = guard.spec.mode;
        facts.push(match (&verdict.refusal, verdict.violations.first()) {
            (Some(refusal), _) => format!("The operator's delete would be refused now: {refusal}"),
            (None, Some(violation)) if mode == Mode::Enforce => {
                format!("The operator's delete would be allowed with a warning: {violation}")
            }
            (None, Some(violation)) => {
                format!("The operator's delete would be allowed under {mode:?}, and reported: {violation}")
            }
            (None, None) => "The operator's delete would be allowed now: no rule keeps it.".to_owned(),
        });
        if verdict.refusal.is_some()
            && write.child["metadata"]["annotations"][names::OVERRIDE] == guard.common.name.as_str()
        {
            facts.push(format!(
                "It has the annotation {}, so a writer who may override is let through.",
                names::OVERRIDE
            ));
        }
        facts
    }

    fn judge(&self, owner: Option<Value>) -> Verdict {
        self.guard.judge(self.fit, &self.write, &Facts { owner, ..Facts::default() })
    }
}
