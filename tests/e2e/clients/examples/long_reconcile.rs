//! A verdict is sent as the difference from a copy that has gone stale during a long check.

use serde_json::{Value, json};

use super::{BOTH, Fix, GUARD, LINES, NOTHING, Trial};
use crate::{
    clients::Endpoint,
    failures::long_reconcile::{LOST_FAILURE, LOST_SUCCESS, Race},
    harness::{merged, until, yaml},
};

/// Returns the status that is stored once the operator has had its last patch accepted.
fn two_checks(fix: Fix, race: &Race, [first, second]: [&str; 2]) -> Value {
    let trial = Trial::new("long-reconcile", fix);
    let endpoint = Endpoint::new();
    let sink = trial.space.widget("sink", race.cached);
    sink.write(&endpoint.spec()).ok();
    sink.patch("status: {LastAppliedPipelineHash: 0}").ok();
    let operator = trial.start();
    let check = endpoint.check();
    trial.lag("widgets");
    check.answer(first);
    assert_eq!(operator.sends(&yaml(race.first)), 200);
    let before = sink.status();

    trial.space.config("sink", "edited: 'true'");
    endpoint.check().answer(second);
    let code = operator.sends(&yaml(race.stale));
    trial.catch_up("widgets");
    if code != 200 {
        assert_eq!((code, sink.status()), (409, before));
        operator.logs(&[race.rule]);
        until("a retry lands", || {
            if let Some(check) = endpoint.waiting() {
                check.answer(second);
            }
            operator.patches().contains(&(200, yaml(race.retry)))
        });
    }
    merged(sink.status(), &json!({"LastAppliedPipelineHash": null}))
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_guard_alone_keeps_a_success_from_being_stored_as_a_failure() {
    let endings = [NOTHING, GUARD].map(|fix| two_checks(fix, &LOST_SUCCESS, ["bad sink", ""]));
    assert_eq!(endings, [json!({"configCheckResult": false}), json!({"configCheckResult": true})]);
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_guard_alone_keeps_a_failure_from_being_stored_as_a_success() {
    let endings = [NOTHING, GUARD].map(|fix| two_checks(fix, &LOST_FAILURE, ["", "bad source"]));
    assert_eq!(
        endings,
        [
            json!({"configCheckResult": true, "reason": "bad source"}),
            json!({"configCheckResult": false, "reason": "bad source"})
        ]
    );
}

/// The verdict is the same as the last, so the patch holds nothing but the hash of the old spec.
#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_verdict_on_an_old_spec_is_stopped_only_by_the_guard_and_two_lines_together() {
    let codes = [LINES, GUARD, BOTH].map(|fix| {
        let trial = Trial::new("long-reconcile", fix);
        let old = Endpoint::new();
        let new = Endpoint::new();
        let sink = trial.space.widget("sink", "{configCheckResult: true, LastAppliedPipelineHash: 7}");
        let read = sink.write(&old.spec()).ok();
        let operator = trial.start();
        let check = old.check();
        sink.write(&merged(new.spec(), &yaml("spec: {sinks: bad}"))).ok();
        check.answer("");
        let mut patch = json!({"status": {"LastAppliedPipelineHash": 0, "reason": null}});
        if fix.modified {
            patch["metadata"] = json!({"generation": read["metadata"]["generation"], "uid": read["metadata"]["uid"]});
        }
        let code = operator.sends(&patch);
        if code != 200 {
            operator.logs(&["fresh", "/metadata/generation"]);
            assert_eq!(sink.status(), read["status"]);
        }

        new.check_after(&old).answer("bad sink");
        sink.when("has failed", |sink| sink["status"]["configCheckResult"] == false);
        code
    });
    assert_eq!(codes, [200, 200, 409]);
}
