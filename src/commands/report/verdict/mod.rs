//! One guard's verdict, from its status and a live look at the cluster.

mod facts;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, time::Duration};

use fencepost_analysis::text::counted;
use fencepost_protocol::{
    guard::{Consequence, GuardStatus, RuleStatus, Sample, Truth, WriterCount, evidence, selector::NAMESPACE_NAME},
    job::spec::Runs,
    json,
    registration::OptIn,
};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    aftermath::{Aftermath, value_now},
    calls::Calls,
    config::ConfigFinding,
    look::{Look, Tasks},
    scope::{Scope, Selection},
    unready::CHECK_THE_CONTROLLER,
};

/// Whether to enforce a guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Verdict {
    /// It judges nothing, so its silence says nothing.
    #[serde(rename = "inert")]
    Inert,
    /// It has seen too little.
    #[serde(rename = "too early")]
    TooEarly,
    /// It has flagged a write that may have been meant, or there are writes that nobody has judged.
    #[serde(rename = "look first")]
    LookFirst,
    /// It has seen enough, and has flagged only races.
    #[serde(rename = "ready to enforce")]
    ReadyToEnforce,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&json::text(&json!(self)))
    }
}

/// How much a guard must have seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    /// How long its newest rule must have been in force.
    pub(crate) age: Duration,
    /// How many writes it must have judged.
    pub(crate) writes: u64,
    /// How many writes may have passed it unjudged.
    pub(crate) unjudged: u64,
}

/// The report on one guard.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Advice {
    /// The guard's kind.
    pub(crate) kind: String,
    /// The guard's name.
    pub(crate) name: String,
    /// Its mode, as it is written.
    pub(crate) mode: String,
    /// Whether to enforce it.
    pub(crate) verdict: Verdict,
    /// Why.
    pub(crate) reason: String,
    /// What to do next.
    pub(crate) next: Vec<String>,
    /// What could not be read.
    pub(crate) notes: Vec<String>,
    findings: Vec<ConfigFinding>,
    #[serde(skip)]
    tasks: Option<Tasks>,
    #[serde(skip)]
    lacking: Vec<OptIn>,
    target: String,
    selects: Option<Selection>,
    writes: Option<Calls>,
    /// The violations of each of the last two weeks' days.
    days: BTreeMap<String, i64>,
    rules: Vec<RuleAdvice>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleAdvice {
    name: String,
    in_force: bool,
    since: Timestamp,
    violations: i64,
    last_violation: Option<Timestamp>,
    writers: Vec<WriterCount>,
    samples: Vec<Followed>,
    /// Races are rare, so a rule that flags most writes is wrong about the operator, and would stop it.
    #[serde(skip)]
    flags_most: bool,
}

#[derive(Debug, Serialize)]
struct Followed {
    #[serde(flatten)]
    sample: Sample,
    aftermath: Aftermath,
    #[serde(rename = "valueNow", skip_serializing_if = "Option::is_none")]
    value_now: Option<String>,
    /// Whether enforcing would stop a write of this kind that someone may have meant.
    #[serde(skip)]
    needs_a_look: bool,
}

impl Advice {
    /// Judges a stored guard of any kind.
    pub(crate) fn new(kind: &str, guard: &Value, look: Look, thresholds: Thresholds, now: Timestamp) -> Self {
        let status = GuardStatus::deserialize(&guard["status"]).unwrap_or_default();
        let mut days: BTreeMap<_, _> = evidence::recent_days(now).into_iter().map(|day| (day, 0)).collect();
        for count in status.rules.iter().flat_map(|rule| &rule.days) {
            days.entry(count.day.clone()).and_modify(|sum| *sum = count.violations.saturating_add(*sum));
        }
        let rules = status.rules.iter().cloned().map(|rule| {
            let written = written_rule(guard, &rule.name);
            let follow = |sample: Sample| {
                let live = look.objects.get(&sample.object());
                let key = look.key.as_ref();
                let aftermath = Aftermath::of(&sample, written, live, key);
                let shown = live.filter(|live| look.shows_values && !live.is_null() && sample.has_marks());
                let value_now = shown.and_then(|live| value_now(&sample, live, key));
                let value_now = value_now.map(|value| json::show(json::present(&value)));
                let is_recent = days.contains_key(&evidence::day_of(sample.time)) || sample.time > now;
                let is_doubtful = match aftermath {
                    Aftermath::Stands => true,
                    Aftermath::Unknown => is_recent,
                    // An operator that is stuck on a refusal under enforceIn tries again within minutes.
                    Aftermath::Stopped => {
                        sample.was(Consequence::Refused) && age_of(sample.time, now) < Duration::from_hours(1)
                    }
                    Aftermath::Stale | Aftermath::Undone => false,
                };
                Followed {
                    needs_a_look: is_doubtful && !sample.was(Consequence::Allowed),
                    sample,
                    aftermath,
                    value_now,
                }
            };
            let is_quiet = written["quiet"].is_object();
            RuleAdvice {
                flags_most: !is_quiet && look.calls.is_some_and(|calls| flags_most(guard, &rule, calls, now)),
                name: rule.name,
                in_force: rule.in_force,
                since: rule.since,
                violations: rule.violations,
                last_violation: rule.last_violation,
                writers: rule.writers,
                samples: rule.samples.into_iter().map(follow).collect(),
            }
        });
        let mut advice = Self {
            kind: kind.to_owned(),
            name: json::text(&guard["metadata"]["name"]).into_owned(),
            mode: json::text(&guard["spec"]["mode"]).into_owned(),
            verdict: Verdict::Inert,
            reason: String::new(),
            next: Vec::new(),
            target: Scope::of(guard).map(|scope| scope.target.to_string()).unwrap_or_default(),
            rules: rules.collect(),
            days,
            notes: look.notes,
            findings: look.tasks.iter().flat_map(|tasks| tasks.findings.clone()).collect(),
            tasks: look.tasks,
            lacking: look.lacking,
            selects: look.selection,
            writes: look.calls,
        };
        (advice.verdict, advice.reason, advice.next) = advice.decide(guard, &status, thresholds, now);
        advice
    }

    fn decide(
        &self,
        guard: &Value,
        status: &GuardStatus,
        thresholds: Thresholds,
        now: Timestamp,
    ) -> (Verdict, String, Vec<String>) {
        let it = format!("{}/{}", self.kind.to_lowercase(), self.name);
        let edit = vec![format!("kubectl edit {it}")];
        let is_current = status.observed_generation == guard["metadata"]["generation"].as_i64();
        let Some(ready) = status.conditions.first().filter(|_| is_current) else {
            return (
                Verdict::Inert,
                "The controller has not registered it as it is now.".into(),
                vec![CHECK_THE_CONTROLLER.into()],
            );
        };
        let Some(newest) = self.rules.iter().filter(|rule| rule.in_force).map(|rule| rule.since).max() else {
            return (Verdict::Inert, format!("No rule is in force ({}). {}", ready.reason, ready.message), edit);
        };
        if let Some(first) = self.findings.first() {
            return (Verdict::LookFirst, format!("{}.", first.problem), vec![first.fix.clone()]);
        }
        let age = age_of(newest, now);
        let seen = self.writes.map(|calls| calls.cleared + calls.reviewed);
        let violations: i64 = self.rules.iter().map(|rule| rule.violations).sum();
        // Objects come and go, so a guard that has seen a write is not idle just because it selects none now. But the API
        // server's counts outlive an edit, so for objects that last they say nothing of an edited selector.
        let may_come_and_go = self.kind != "StatusGuard"
            || guard["metadata"]["generation"] == 1
            || self.selects.as_ref().is_some_and(|selection| selection.existing == 0);
        let unjudged = self.writes.map_or(0, |calls| calls.unjudged);
        let has_worked = violations > 0 || (may_come_and_go && (seen > Some(0) || unjudged > 0));
        let scope = Scope::of(guard).zip(self.selects.as_ref()).filter(|_| !has_worked);
        if let Some(why) = scope.and_then(|(scope, selection)| selection.why_empty(&scope.target)) {
            return (Verdict::Inert, format!("It selects nothing, because {why}."), edit);
        }
        let has_waited = |calls: Calls| age.min(age_of(calls.since, now)) >= thresholds.age;
        if seen == Some(0) && unjudged == 0 && violations == 0 && self.writes.is_some_and(has_waited) {
            let check =
                if self.kind == "ChildGuard" { "and that `writers` names it" } else { "and writes these objects" };
            let reason = format!("No write has reached it in {}. Check that the operator runs, {check}.", rough(age));
            return (Verdict::Inert, reason, edit);
        }
        if ready.status != Truth::True {
            return (Verdict::LookFirst, format!("It is not Ready ({}). {}", ready.reason, ready.message), edit);
        }
        if let Some(OptIn { verb, target, fix, .. }) = self.lacking.first() {
            return (Verdict::LookFirst, format!("The webhook may not {verb} {target}."), vec![fix.clone()]);
        }
        let is_enforced = self.mode == "Enforce";
        if let Some((reason, next)) = self.doubt(&edit[0]).filter(|_| !is_enforced) {
            return (Verdict::LookFirst, reason, next);
        }
        if unjudged > thresholds.unjudged {
            let reason = format!(
                "The API server let {} pass unjudged, because its calls to the webhook failed.",
                counted(unjudged, "write")
            );
            let accept = format!(
                "If the writes that it has judged are evidence enough: fencepost report {it} --max-unjudged={unjudged}"
            );
            return (Verdict::LookFirst, reason, vec!["fencepost doctor".to_owned(), accept]);
        }
        // While it was not Ready, it may have judged nothing.
        let age = age.min(age_of(ready.last_transition_time, now));
        if let Some(reason) = too_little(age, seen, thresholds).filter(|_| !is_enforced) {
            return (Verdict::TooEarly, reason, vec![format!("Let it run, and ask again: fencepost report {it}")]);
        }
        if let Some(unearned) = self.not_seen(guard, &it) {
            return unearned;
        }
        if is_enforced {
            return (Verdict::ReadyToEnforce, "It is already enforced.".into(), Vec::new());
        }
        let flagged = match violations.unsigned_abs() {
            0 => "no write".to_owned(),
            count => format!("{}, and none of the samples looks meant", counted(count, "write")),
        };
        (
            Verdict::ReadyToEnforce,
            format!("In {} it has flagged {flagged}.", rough(age)),
            self.commands_to_enforce(&it, guard),
        )
    }

    /// Gives the verdict if something that it rests on could not be read, or has not been seen at work.
    fn not_seen(&self, guard: &Value, it: &str) -> Option<(Verdict, String, Vec<String>)> {
        let unread = |reason: &str, right: &str| {
            let next = format!("Ask again as a user who may {right}: fencepost report {it}");
            Some((Verdict::LookFirst, reason.to_owned(), vec![next]))
        };
        if self.writes.is_none() {
            let reason = "The API server's counts could not be read, so it is unknown whether any write was judged.";
            return unread(reason, "get the URL /metrics");
        }
        if self.kind != "JobGuard" {
            return None;
        }
        let Some(tasks) = &self.tasks else {
            return unread("Its JobRecords could not be read.", "list jobrecords in all namespaces");
        };
        let has_runs = Runs::deserialize(&guard["spec"]["runs"]).is_ok_and(Runs::needs_claim);
        let (reason, next) = if !tasks.exist {
            let next = "Check that no JobGuard of a higher priority takes its Jobs: kubectl get jobguards";
            ("No JobRecord shows a Job of this guard.", next.to_owned())
        } else if !has_runs || tasks.have_a_claim {
            return None;
        } else if self.mode == "Enforce" || !guard["spec"]["enforceIn"].is_null() {
            let next = format!("Run a Job where it enforces, and ask again: fencepost report {it}");
            ("No Job has run under its `runs` yet.", next)
        } else {
            let namespace = self.selects.as_ref().and_then(|selection| selection.namespaces.first());
            let reason =
                "`runs` works only where the guard enforces, so nothing shows yet what it would skip, hold or refuse.";
            (reason, command_to_enforce_in(it, namespace.map_or("NAMESPACE", String::as_str)))
        };
        Some((Verdict::TooEarly, reason.to_owned(), vec![next]))
    }

    /// Says what an admin must look at before enforcing, and how.
    fn doubt(&self, edit: &str) -> Option<(String, Vec<String>)> {
        let samples = self.rules.iter().flat_map(|rule| rule.samples.iter().map(move |followed| (rule, followed)));
        let doubtful = samples.filter(|(_, it)| it.needs_a_look);
        let Some((rule, Followed { sample, aftermath, .. })) =
            doubtful.min_by_key(|(_, it)| it.aftermath != Aftermath::Stands)
        else {
            let rule = self.rules.iter().find(|rule| rule.flags_most)?;
            return Some((format!("Rule {:?} flags more than half of all writes.", rule.name), vec![edit.to_owned()]));
        };
        let reason = format!(
            "Rule {:?} flagged a write by {} to {}, and {aftermath}.",
            rule.name,
            sample.writer,
            sample.object()
        );
        let namespace =
            if sample.namespace.is_empty() { String::new() } else { format!(" -n {}", word(&sample.namespace)) };
        let show = format!("kubectl get {} {}{namespace} -o yaml", self.target, word(&sample.name));
        Some((reason, vec![show, format!("If the write was meant, excuse it with `unless` or `exempt`: {edit}")]))
    }

    fn commands_to_enforce(&self, it: &str, guard: &Value) -> Vec<String> {
        let namespaces =
            self.selects.as_ref().map(|selection| &selection.namespaces).filter(|namespaces| namespaces.len() > 1);
        let first =
            namespaces.and_then(|namespaces| namespaces.first()).filter(|_| guard["spec"]["enforceIn"].is_null());
        let one = first.map(|namespace| command_to_enforce_in(it, namespace));
        one.into_iter().chain([command_to_patch(it, &json!({"mode": "Enforce", "enforceIn": null}))]).collect()
    }
}

/// Whether a rule has flagged more than half of the writes, in the time for which both have been counted.
fn flags_most(guard: &Value, rule: &RuleStatus, calls: Calls, now: Timestamp) -> bool {
    let created = json::time(&guard["metadata"]["creationTimestamp"]).unwrap_or_default();
    let counted_since = calls.since.max(created);
    // On which days a rule flagged is known only for the last two weeks.
    let first_day = evidence::day_of(counted_since);
    let violations = if evidence::recent_days(now).contains(&first_day) {
        rule.days.iter().filter(|count| count.day >= first_day).map(|count| count.violations).sum()
    } else {
        rule.violations
    };
    // A rule that came later has seen only its share of the writes.
    let counted_for = age_of(counted_since, now).as_secs().max(1);
    let judged_for = age_of(rule.since, now).as_secs().clamp(1, counted_for);
    let writes = (calls.cleared + calls.reviewed).saturating_mul(judged_for) / counted_for;
    violations >= 20 && violations.unsigned_abs() > writes / 2
}

/// Says which threshold a guard has not reached, if there is one.
fn too_little(age: Duration, seen: Option<u64>, thresholds: Thresholds) -> Option<String> {
    if age < thresholds.age {
        return Some(format!(
            "It has been Ready with these rules for {}, and --min-age is {}.",
            rough(age),
            rough(thresholds.age)
        ));
    }
    let seen = seen.filter(|seen| *seen < thresholds.writes)?;
    Some(format!("It has seen {}, and --min-writes is {}.", counted(seen, "write"), thresholds.writes))
}

fn command_to_patch(it: &str, spec: &Value) -> String {
    format!("kubectl patch {it} --type=merge -p '{}'", json!({"spec": spec}))
}

fn command_to_enforce_in(it: &str, namespace: &str) -> String {
    command_to_patch(it, &json!({"mode": "Warn", "enforceIn": {"matchLabels": {NAMESPACE_NAME: namespace}}}))
}

fn written_rule<'a>(guard: &'a Value, name: &str) -> &'a Value {
    json::items(&guard["spec"]["rules"]).iter().find(|rule| rule["name"] == name).unwrap_or(&Value::Null)
}

/// A sample comes from a review, which may be forged, so only a plain name may go into a command.
fn word(name: &str) -> &str {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
    if is_plain { name } else { "NAME" }
}

fn age_of(time: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(time).try_into().unwrap_or_default()
}

/// A duration in its largest unit, as kubectl writes an age.
fn rough(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
