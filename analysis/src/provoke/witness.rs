//! Judges the operator's writes, which the proxy sees together with what they replaced.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fencepost_protocol::{
    User, WriteScope,
    child::{self, Operation},
    guard::{Target, Violation},
    json,
    mark::Marker,
    recording::Event,
    status::{Guard, Write},
};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{
    Call, Rewind, Schedule, Step, diff,
    history::{History, View},
};
use crate::{
    audit::{Judgement, Symptom},
    loops::Loops,
    stream::{self, Version},
};

/// The state of the operator's caches when one of its writes reached the proxy.
#[derive(Clone, Debug, Default)]
pub struct Arrival {
    /// When the write arrived, into the run.
    pub at: Duration,
    /// How long the proxy then held it.
    pub held: Duration,
    /// For each resource whose events were being held back, since when.
    pub lags: BTreeMap<String, Duration>,
}

/// An update that the API server has accepted.
pub struct Update {
    /// Who the API server takes the operator for.
    pub user: User,
    /// Whether the kind has a status subresource.
    pub has_status_subresource: bool,
    /// The object just before.
    pub stored: Value,
    /// The `metadata` in the request's body, if it has any.
    pub sent_metadata: Value,
    /// The object just after.
    pub result: Value,
}

/// Something that the operator got wrong.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The kind of finding.
    pub finding: Symptom,
    /// The object's resource.
    pub resource: String,
    /// The object's `namespace/name`, or its name if it is cluster-scoped.
    pub object: String,
    /// What the operator had seen, what was stored, and what it wrote.
    pub timeline: Vec<Step>,
    /// The rules that would have stopped it. A hot loop may have none.
    pub violations: Vec<Violation>,
}

/// What one run has seen so far.
#[derive(Default)]
pub struct Witness {
    /// What keeps free text out of the findings. Without it, they show values as they are.
    pub marker: Option<Marker>,
    resources: BTreeMap<String, (History, Loops)>,
    /// The resources whose status the operator writes. It acts on their edits.
    reconciled: BTreeSet<String>,
}

impl Witness {
    /// Takes an event of a watch that is never delayed. `is_listed` is true of an object from before that watch began.
    pub fn observe(&mut self, target: &Target, event: Event, at: Duration, is_listed: bool) {
        let (history, loops) = self.resources.entry(target.to_string()).or_default();
        loops.follow(&event);
        let event = event.redacted();
        if history.is_edited(&event.object) {
            loops.edited(stream::key(&event.object));
        }
        history.observe(event, at, is_listed, self.marker.as_ref());
    }

    /// Chooses the older list for the `nth` restart. There is none if nothing has been edited of late.
    pub fn rewind(&self, schedule: Schedule, nth: u64, now: Duration) -> Option<Rewind> {
        let edits = |only_reconciled: bool| -> Vec<_> {
            let resources =
                self.resources.iter().filter(|(name, _)| !only_reconciled || self.reconciled.contains(*name));
            resources.flat_map(|(_, (history, _))| history.recent_edits(now)).collect()
        };
        [true, false].into_iter().find_map(|only_reconciled| schedule.pick(nth, &edits(only_reconciled)).copied())
    }

    /// Judges an update by the guards of its resource, as the mutating phase would have seen it.
    pub fn judge_update(
        &mut self,
        call: &Call,
        arrival: &Arrival,
        guards: &[Guard],
        update: Update,
    ) -> Option<Finding> {
        let stored = Version::new(update.stored);
        let result = Version::new(update.result);
        let old = &stored.object;
        let new = &result.object;
        if stored.resource_version == result.resource_version || stream::key(old) != stream::key(new) {
            return None;
        }
        let scope = match (update.has_status_subresource, call.subresource.is_empty()) {
            (false, _) => WriteScope::Whole,
            (true, true) => WriteScope::Main,
            (true, false) => WriteScope::BuiltInStatus,
        };
        let mut sent = new.clone();
        for field in ["generation", "uid"] {
            let value = update.sent_metadata.get(field).or(old["metadata"].get(field));
            json::put(&mut sent, &["metadata", field], value.cloned());
        }
        let write = Write::new(scope, update.user, Some(old.clone()), &sent);
        let marker = self.marker.as_ref();
        let Judgement { stale, quiet_path, .. } = Judgement::of(guards, &write, marker);

        let resource = call.target.to_string();
        let object = stream::object_name(new);
        if old["status"] != write.new["status"] {
            self.reconciled.insert(resource.clone());
        }
        let (history, loops) = self.resources.entry(resource.clone()).or_default();
        let landed = arrival.at + arrival.held;
        if stale.is_empty() {
            let time = Timestamp::UNIX_EPOCH.checked_add(landed).ok()?;
            let found = loops.see(old, &write.new, quiet_path.as_deref(), time)?;
            let timeline = vec![Step::new(landed, "wrote", found.detail)];
            return Some(Finding { finding: Symptom::HotLoop, resource, object, timeline, violations: stale });
        }
        let view = View { as_of: arrival.view_of(&resource), sent: &update.sent_metadata };
        let mut timeline = history.timeline(&object, &view, stored.resource_version);
        timeline.extend(arrival.lag_step());
        timeline.sort_by(|a, b| a.at.total_cmp(&b.at));
        let what =
            if call.target.is_secrets() { "a Secret".to_owned() } else { diff::changes(old, &write.new, marker) };
        let held = match arrival.held.as_secs_f64() {
            ..0.1 => String::new(),
            seconds => format!(", after the proxy had held the write for {seconds:.1} s"),
        };
        timeline.push(Step::new(landed, "wrote", format!("the operator changed {what}{held}")));
        Some(Finding { finding: Symptom::StaleWrite, resource, object, timeline, violations: stale })
    }

    /// Explains a write of a child that violates rules of `guard`. The timeline is that of the owner.
    pub fn child_finding(
        &self,
        (guard, fit): (&child::Guard, &child::Fit),
        write: &child::Write,
        arrival: &Arrival,
        violations: Vec<Violation>,
    ) -> Option<Finding> {
        let owners = guard.owner.to_string();
        let (name, _) = guard.owner_of(fit, &write.child)?;
        let namespace = write.child["metadata"]["namespace"].as_str().filter(|_| fit.owner.namespaced);
        let owner = namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"));
        let view = View { as_of: arrival.view_of(&owners), sent: &Value::Null };
        let history = self.resources.get(&owners).map(|(history, _)| history.timeline(&owner, &view, None));
        let (finding, verb) = match write.operation {
            Operation::Create => (Symptom::StaleCreate, "created"),
            Operation::Update => (Symptom::StaleWrite, "updated"),
            Operation::Delete => (Symptom::StaleDelete, "deleted"),
        };
        let resource = guard.spec.target.to_string();
        let object = stream::object_name(&write.child);
        let last = Step::new(arrival.at, "wrote", format!("the operator {verb} {object}"));
        let timeline = history.into_iter().flatten().chain(arrival.lag_step()).chain([last]).collect();
        (!violations.is_empty()).then_some(Finding { finding, resource, object, timeline, violations })
    }
}

impl Arrival {
    /// The time of the last event of `resource` that the operator can have had.
    fn view_of(&self, resource: &str) -> Duration {
        self.lags.get(resource).copied().unwrap_or(self.at)
    }

    fn lag_step(&self) -> Option<Step> {
        let mut lags: Vec<_> = self.lags.iter().collect();
        lags.sort_by_key(|(_, since)| **since);
        let behind = |(resource, since): &(&String, &Duration)| {
            format!("{resource} by {:.1} s", self.at.saturating_sub(**since).as_secs_f64())
        };
        let lags: Vec<_> = lags.iter().take(3).map(behind).collect();
        (!lags.is_empty()).then(|| Step::new(self.at, "lagged", format!("its caches were behind: {}", lags.join(", "))))
    }
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::status::testing::guard;
    use serde_json::json;

    use super::*;

    /// Judges by `fence` a write to an object at generation 2, which leaves the resourceVersion `version`.
    fn violated(subresource: &str, sent_metadata: Value, version: &str) -> Vec<String> {
        let call = Call::parse("PATCH", &format!("/apis/example.com/v1/widgets/it{subresource}"), "").unwrap();
        let object =
            |version| json!({"metadata": {"uid": "a", "generation": 2, "resourceVersion": version}, "status": version});
        let stored = object("1");
        let result = object(version);
        let update = Update { user: User::default(), has_status_subresource: true, stored, sent_metadata, result };
        let finding = Witness::default().judge_update(&call, &Arrival::default(), &[guard("fence: {}")], update);
        finding.into_iter().flat_map(|it| it.violations).map(|violation| violation.path).collect()
    }

    #[test]
    fn fence_is_judged_by_the_metadata_in_the_request() {
        assert_eq!(violated("/status", json!({"generation": 1}), "2"), ["/metadata/generation"]);
        assert_eq!(violated("/status", json!({"uid": "b"}), "2"), ["/metadata/uid"]);
        for current in [json!({"generation": 2, "uid": "a"}), Value::Null] {
            assert_eq!(violated("/status", current, "2"), [""; 0]);
        }
    }

    #[test]
    fn a_write_that_cannot_have_changed_the_status_is_not_blamed() {
        assert_eq!(violated("/status", json!({"generation": 1}), "1"), [""; 0]);
        assert_eq!(violated("", json!({"generation": 1}), "2"), [""; 0]);
    }
}
