//! Which writes win an approval.

use crate::{
    WriteScope,
    registration::Phase,
    status::{
        Answer, Facts, Verdict,
        testing::{compile, guard, violated, write},
    },
};

const COUNTED: &str =
    "claim: {path: /status/used, approved: /spec/ok, attempt: {path: /status/try, approved: /spec/try}}";

fn claiming(status: &str) -> String {
    format!("{{metadata: {{annotations: {{fencepost.dev/claim: x}}}}, status: {status}}}")
}

fn judge(rule: &str, stored: &str, sent: &str) -> Verdict {
    guard(rule).judge(&write(WriteScope::CustomStatus, stored, sent), None, &Facts::default())
}

#[test]
fn each_entry_consumes_its_own_approval_once() {
    let rule = "claim: {path: /status/used/*, approved: /spec/ok/*}";
    let claim = |used| {
        violated(rule, "{spec: {ok: {a: p, b: q}}, status: {used: {a: p}}}", &claiming(&format!("{{used: {used}}}")))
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

#[test]
fn a_claim_wins_only_if_it_consumes_all_that_is_approved_and_something_new() {
    for (spec, stored, sent, wins) in [
        ("{ok: p}", "{}", "{used: p}", true),
        ("{ok: p}", "{}", "{used: p, try: 0}", true),
        ("{ok: p}", "{used: p}", "{used: p, try: 0}", false),
        ("{ok: p}", "{used: p, try: 0}", "{used: p}", false),
        ("{ok: p}", "{used: p}", "{used: p, try: 1}", false),
        ("{ok: p, try: 1}", "{used: p}", "{used: p, try: 1}", true),
        ("{ok: p, try: '10'}", "{used: p, try: '9'}", "{used: p, try: '10'}", true),
        ("{ok: p, try: 1}", "{used: p, try: 1}", "{used: p, try: 1}", false),
        ("{ok: p, try: 1}", "{used: p, try: 1}", "{used: p, try: '1'}", false),
        ("{ok: p, try: x}", "{used: p}", "{used: p, try: x}", false),
        // A counter that is raised by two permits one claim.
        ("{ok: p, try: 3}", "{used: p, try: 1}", "{used: p, try: 2}", false),
        ("{ok: p, try: 3}", "{used: p, try: 1}", "{used: p, try: 3}", true),
        // A new value and a new attempt are one approval.
        ("{ok: q, try: 2}", "{used: p, try: 1}", "{used: q, try: 1}", false),
        ("{ok: q, try: 2}", "{used: p, try: 1}", "{used: p, try: 2}", false),
        ("{ok: q, try: 2}", "{used: p, try: 1}", "{used: q, try: 2}", true),
        ("{try: 2}", "{used: p, try: 1}", "{used: p, try: 2}", false),
        // A lowered approval permits no attempt, and hinders no new value.
        ("{ok: p, try: 1}", "{used: p, try: 2}", "{used: p, try: 1}", false),
        ("{ok: q}", "{used: p, try: 2}", "{used: q}", false),
        ("{ok: q}", "{used: p, try: 2}", "{used: q, try: 2}", true),
    ] {
        for action in ["Deny", "Repair"] {
            let stored = format!("{{spec: {spec}, status: {stored}}}");
            let Verdict { answer, grants_claim, .. } =
                judge(&format!("{COUNTED}, action: {action}"), &stored, &claiming(sent));
            let answered = if wins { answer == Answer::Allow } else { matches!(answer, Answer::Deny(_)) };
            assert!(answered && grants_claim == wins, "{action}: {stored} to {sent}: {answer:?}");
        }
    }
}

#[test]
fn a_write_that_does_not_claim_is_repaired_and_the_rest_of_it_lands() {
    for (spec, sent, kept) in [
        ("{}", "{used: q, try: 2, a: 1}", "{used: p, try: 2, a: 1}"),
        ("{ok: p, try: 2}", "{a: 1}", "{used: p, try: 2, a: 1}"),
        ("{ok: p, try: 1}", "{used: p, try: 1}", "{used: p, try: 2}"),
        ("{ok: q, try: 3}", "{used: r, try: 3}", "{used: p, try: 2}"),
        ("{ok: q, try: 3}", "{used: q}", "{used: q, try: 2}"),
    ] {
        let stored = format!("{{spec: {spec}, status: {{used: p, try: 2}}}}");
        let verdict = judge(&format!("{COUNTED}, action: Repair"), &stored, &format!("status: {sent}"));
        let kept = write(WriteScope::CustomStatus, &stored, &format!("status: {kept}")).new;
        assert_eq!((verdict.answer, verdict.grants_claim), (Answer::Amend(kept), false), "{spec}: {sent}");
    }
}

#[test]
fn an_entrys_counter_stays_for_as_long_as_its_attempt_is_approved() {
    let rule = "claim: {path: /status/*/used, approved: /spec/*/ok, attempt: {path: /status/*/try, approved: /spec/*/try}}, action: Repair";
    let stored = "{spec: {a: {ok: p, try: 1}}, status: {a: {used: p, try: 1}, b: {used: p, try: 1}}}";
    let kept = write(WriteScope::CustomStatus, stored, "status: {a: {used: p, try: 1}}").new;
    assert_eq!(judge(rule, stored, "status: {}").answer, Answer::Amend(kept));
}

#[test]
fn a_claim_is_granted_only_by_an_enforcing_rule_that_applies_to_all_of_it() {
    let claim = "name: a, claim: {path: /status/*/used, approved: /spec/ok}";
    let write = write(WriteScope::CustomStatus, "spec: {ok: p}", &claiming("{a: {used: p, on: 1}, b: {used: p}}"));
    for (spec, phase, granted) in [
        (format!("rules: [{{{claim}}}]"), Phase::Mutating, true),
        (format!("rules: [{{{claim}}}]"), Phase::Validating, false),
        (format!("rules: [{{{claim}, action: Warn}}]"), Phase::Mutating, false),
        (format!("rules: [{{{claim}, when: [{{users: [operator]}}]}}]"), Phase::Mutating, true),
        (format!("rules: [{{{claim}, unless: [{{users: [operator]}}]}}]"), Phase::Mutating, false),
        (format!("rules: [{{{claim}, when: [{{path: /status/*/on, operator: Exists}}]}}]"), Phase::Mutating, false),
        (format!("rules: [{{{claim}}}]\nexempt: {{users: [operator]}}"), Phase::Mutating, false),
        (
            format!("rules: [{{{claim}}}, {{name: b, freeze: {{path: /status/a}}, action: Drop}}]"),
            Phase::Mutating,
            false,
        ),
        ("rules: [{name: a, fence: {}}]".to_owned(), Phase::Mutating, false),
    ] {
        let verdict = compile(&spec).unwrap().judge(&write, Some(phase), &Facts::default());
        assert_eq!(verdict.grants_claim, granted, "{spec} in {phase:?}");
    }
}

#[test]
fn a_bad_attempt_is_told_its_field() {
    for (attempt, expected) in [
        ("{path: status.try, approved: /spec/try}", "claim.attempt.path: \"status.try\" is not a JSON Pointer"),
        ("{path: /status/try, approved: /spec/*}", "claim.attempt.approved: it must name one value"),
        ("{path: /status/*, approved: /spec/try}", "claim.attempt.path: it must name one counter"),
        ("{path: /status/used, approved: /spec/try}", "claim.attempt.path: the rule already uses"),
        ("{path: /spec/try, approved: /spec/try}", "claim.attempt.path: the rule already uses"),
    ] {
        let spec =
            format!("rules: [{{name: a, claim: {{path: /status/used, approved: /spec/ok, attempt: {attempt}}}}}]");
        let problems = compile(&spec).unwrap_err();
        assert!(problems[0].to_string().contains(expected), "{attempt}: {problems:?}");
    }
}

#[test]
fn an_entry_stays_for_as_long_as_it_could_win_again() {
    let stored = "{spec: {all: p, ok: {a: p, b: p, c: q}}, status: {l: [{k: a, used: p}, {k: c, used: p}]}}";
    let [a, c] = ["/status/l/(k=a)/used", "/status/l/(k=c)/used"];
    for (approved, sent, violations) in [
        ("/spec/ok/*", claiming("{l: [{k: a, used: p}, {k: b, used: p}]}"), &[][..]),
        ("/spec/ok/*", claiming("{l: [{k: b, used: p}]}"), &[a]),
        ("/spec/ok/*", claiming("{l: [{k: a, used: p}, {k: a, used: p}]}"), &[a]),
        ("/spec/ok/*", "status: {l: []}".to_owned(), &[a]),
        ("/spec/all", claiming("{l: [{k: b, used: p}]}"), &[a, c]),
        ("/spec/all", "status: {l: []}".to_owned(), &[]),
    ] {
        let rule = format!("claim: {{path: /status/l/(k)/used, approved: {approved}}}");
        assert_eq!(violated(&rule, stored, &sent), violations, "{approved}: {sent}");
    }
}
