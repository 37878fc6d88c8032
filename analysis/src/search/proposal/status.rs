//! The StatusGuard rules that would have refused a write of the finding, and no write of a clean run.

use fencepost_protocol::{
    User, WriteScope, json,
    status::{Facts, Guard, Write},
};
use serde_json::{Value, json};

use super::{
    Draft, Evidence, Rule, Suspect,
    family::{self, Follows},
    pick,
    switch::Switch,
    target,
};
use crate::search::{OperatorWrite, Play, Version, fields};

pub(super) fn drafts(evidence: Evidence<'_>) -> Vec<Draft> {
    let case = |write| Some(Case { evidence, write, version: evidence.play.version_of(write)? });
    pick(evidence.suspects().filter(|write| evidence.play.samples.contains(&write.id)).filter_map(case))
}

pub(super) fn draft(resource: &str) -> Draft {
    Draft::new("StatusGuard", &[resource], vec![("target", target(resource))])
}

/// A write to a sample.
struct Case<'a> {
    evidence: Evidence<'a>,
    write: &'a OperatorWrite,
    version: &'a Version,
}

impl Suspect for Case<'_> {
    fn candidates(&self) -> Vec<Draft> {
        let rules = [self.on_generations(), self.on_repeats(), self.on_switches()].concat();
        rules.into_iter().map(|rule| draft(&self.write.id.resource).with(rule)).collect()
    }

    fn is_refused_by(&self, draft: &Draft) -> bool {
        compile(draft).is_some_and(|guard| refuses(&guard, self.evidence.play, self.write))
    }

    fn refuses_a_clean_write(&self, draft: &Draft) -> bool {
        let mut writes = self.evidence.cleans.iter().flat_map(|play| play.writes.iter().map(move |it| (play, it)));
        compile(draft).is_none_or(|guard| writes.any(|(play, write)| refuses(&guard, play, write)))
    }
}

impl Case<'_> {
    /// The sample at the end of each step of the clean runs.
    fn settled(&self) -> impl Iterator<Item = &Value> {
        family::settled_moments(self.evidence.cleans).filter_map(|(play, at)| play.object_at(&self.write.id, at))
    }

    /// A status that names its generation says which spec it is for.
    fn on_generations(&self) -> Vec<Rule> {
        let paths = self.version.fields.keys().filter(|it| fields::is_observed_generation(it) && fields::is_steady(it));
        let not_older = paths.clone().map(|path| {
            let meaning = "The status never goes back to an older spec.".to_owned();
            Rule::new("not-older", meaning, ("generation", json!({"path": path})))
        });
        let current = paths.map(|path| {
            let meaning = "The status changes only for the spec as it is now.".to_owned();
            Rule::new("for-this-spec", meaning, ("generation", json!({"path": path, "level": "Current"})))
        });
        not_older.chain(current).collect()
    }

    /// So does one that repeats a field of the spec. A number may only be counting its way there.
    fn on_repeats(&self) -> Vec<Rule> {
        let follows =
            family::follows(self.settled().map(|object| (object, object)), |path| path.starts_with("/status/"));
        let rule = |Follows { path, field }| {
            let check = json!({"path": path, "operator": "Equals", "valueFrom": {"path": field}});
            let when = ["Changed", "Exists"].map(|operator| json!({"path": path, "operator": operator}));
            Rule::new("repeats-the-spec", format!("{path} changes only to the value of {field}."), ("require", check))
                .when(when.into())
        };
        follows
            .into_iter()
            .filter(|it| !self.version.fields.get(&it.path).is_some_and(Value::is_number))
            .map(rule)
            .collect()
    }

    /// So does a flag, a condition or a whole field that it has only while a switch stands one way.
    fn on_switches(&self) -> Vec<Rule> {
        let settled: Vec<_> = self.settled().map(fields::of).collect();
        let mut rules = Vec::new();
        for (path, old) in
            self.version.replaced.iter().filter(|(it, _)| it.starts_with("/status/") && fields::is_steady(it))
        {
            let Some(new) = self.version.fields.get(path) else { continue };
            let is_flag = new.is_boolean() || new == "True" || new == "False";
            let (becomes, test) = match old {
                _ if is_flag => (json::text(new), json!({"path": path, "operator": "In", "values": [json::text(new)]})),
                None => ("set".into(), json!({"path": path, "operator": "Exists"})),
                Some(_) => continue,
            };
            let holds = |object: &fields::Fields| object.get(path).is_some_and(|value| !is_flag || value == new);
            for switch in Switch::needed(settled.iter().map(|object| (object.clone(), holds(object)))) {
                let meaning = format!("{path} becomes {becomes} only while {switch}.");
                let rule = Rule::new("follows-its-switch", meaning, ("freeze", json!({"path": path})));
                rules.push(Rule { when: vec![test.clone()], unless: vec![switch.predicate()], ..rule });
            }
        }
        rules
    }
}

fn compile(draft: &Draft) -> Option<Guard> {
    Guard::compile(&serde_json::from_value(draft.manifest("Enforce")).ok()?).ok()
}

fn refuses(guard: &Guard, play: &Play, write: &OperatorWrite) -> bool {
    let version = play.version_of(write).filter(|_| guard.spec.target.to_string() == write.id.resource);
    let Some((old, new)) = version.and_then(|it| it.before.as_deref().zip(it.after.as_deref())) else { return false };
    let mut new = new.clone();
    json::put(&mut new, &["metadata", "resourceVersion"], None);
    let write = Write::new(WriteScope::between(old, &new, None), User::default(), Some(old.clone()), &new);
    !guard.judge(&write, None, &Facts::default()).violations.is_empty()
}
