//! Which verdict a guard gets for its evidence.

use super::{facts::chart, *};

const DAY: i64 = 86_400;

fn day(day: i64) -> Timestamp {
    Timestamp::from_second(day * DAY).unwrap()
}

/// A guard whose rule came into force on day `since`, and flagged one write on day `flagged`.
fn guard(since: i64, flagged: Option<i64>) -> Value {
    let samples = Vec::from_iter(flagged.map(|it| Sample { time: day(it), name: "a; b".into(), ..Sample::default() }));
    let days = Vec::from_iter(flagged.map(|it| json!({"day": evidence::day_of(day(it)), "violations": 1})));
    let rule = json!({"name": "a", "inForce": true, "digest": "", "since": day(since), "violations": samples.len(), "samples": samples, "days": days});
    let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": day(0)});
    json!({"metadata": {"name": "it", "creationTimestamp": day(1)}, "spec": {"mode": "Warn"}, "status": {"conditions": [ready], "rules": [rule]}})
}

fn advise(guard: &Value, cleared: Option<u64>) -> Advice {
    advise_on(guard, cleared.map(|cleared| Calls { cleared, reviewed: 0, unjudged: 0, since: day(0) }))
}

/// The advice on day 30.
fn advise_on(guard: &Value, calls: Option<Calls>) -> Advice {
    let thresholds = Thresholds { age: Duration::from_hours(168), writes: 100, unjudged: 0 };
    Advice::new("StatusGuard", guard, Look { calls, ..Look::default() }, thresholds, day(30))
}

#[test]
fn a_guard_needs_time_and_writes_and_no_recent_doubt() {
    for (since, flagged, cleared, expected) in [
        (20, None, Some(100), Verdict::ReadyToEnforce),
        (20, None, None, Verdict::LookFirst),
        (25, None, Some(100), Verdict::TooEarly),
        (20, None, Some(99), Verdict::TooEarly),
        (25, None, Some(0), Verdict::TooEarly),
        (20, None, Some(0), Verdict::Inert),
        (1, Some(17), Some(100), Verdict::LookFirst),
        (1, Some(16), Some(100), Verdict::ReadyToEnforce),
    ] {
        assert_eq!(advise(&guard(since, flagged), cleared).verdict, expected, "{since} {flagged:?} {cleared:?}");
    }
}

#[test]
fn what_enforcing_would_wedge_needs_a_look() {
    let now = day(30);
    let refused = |time| [Sample { time, consequence: "refused".into(), ..Sample::default() }];
    for (patch, expected) in [
        (json!({}), Verdict::ReadyToEnforce),
        (
            json!({"conditions": [{"type": "Ready", "status": "False", "reason": "MissingPermission", "message": "", "lastTransitionTime": now}]}),
            Verdict::LookFirst,
        ),
        (
            json!({"conditions": [{"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": day(29)}]}),
            Verdict::TooEarly,
        ),
        (json!({"violations": 50}), Verdict::ReadyToEnforce),
        (json!({"violations": 51}), Verdict::LookFirst),
        (json!({"samples": refused(now)}), Verdict::LookFirst),
        (json!({"samples": refused(day(29))}), Verdict::ReadyToEnforce),
    ] {
        let mut guard = guard(1, None);
        let status = &mut guard["status"];
        json_patch::merge(if patch["conditions"].is_null() { &mut status["rules"][0] } else { status }, &patch);
        assert_eq!(advise(&guard, Some(100)).verdict, expected, "{patch}");
    }
}

#[test]
fn violations_from_before_the_api_server_started_are_not_weighed_against_its_counts() {
    for (flagged, started, expected) in
        [(25, 28, Verdict::TooEarly), (29, 28, Verdict::LookFirst), (10, 5, Verdict::LookFirst)]
    {
        let mut guard = guard(1, None);
        let days = [json!({"day": evidence::day_of(day(flagged)), "violations": 25})];
        json_patch::merge(&mut guard["status"]["rules"][0], &json!({"violations": 25, "days": days}));
        let calls = Calls { cleared: 30, reviewed: 0, unjudged: 0, since: day(started) };
        assert_eq!(advise_on(&guard, Some(calls)).verdict, expected, "{flagged} {started}");
    }
}

#[test]
fn a_rule_that_came_later_is_weighed_against_its_share_of_the_writes() {
    // The guard has seen 100 writes a day, and the rule those of eight days.
    for (violations, expected) in [(400, Verdict::ReadyToEnforce), (401, Verdict::LookFirst)] {
        let mut guard = guard(22, None);
        guard["status"]["rules"][0]["violations"] = violations.into();
        assert_eq!(advise(&guard, Some(2_900)).verdict, expected, "{violations}");
    }
}

#[test]
fn the_chart_ends_today_and_a_forged_name_reaches_no_command() {
    let advice = advise(&guard(1, Some(29)), None);
    assert_eq!(chart(&advice.days), "············█·");
    assert_eq!(advice.next[0], "kubectl get jobs.batch NAME -o yaml");
}
