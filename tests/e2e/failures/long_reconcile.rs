//! A long check makes every `Update` conflict. A merge patch ends the conflicts, but lets a verdict on an old spec land,
//! and leaves an old `reason` beside a success.

use serde_json::{Value, json};

use super::{both_ways, say, tell};
use crate::harness::merged;

fn verdict(read: &Value, status: &Value) -> Value {
    json!({"metadata": {"generation": read["metadata"]["generation"], "uid": read["metadata"]["uid"]}, "status": status})
}

#[test]
fn a_patch_conflicts_only_with_a_spec_change_and_leaves_no_old_reason() {
    let endings = both_ways("long-reconcile", "Long reconcile: the object changes during a 300 s check", |space| {
        let sink = space.widget("sink", "{ok: false, reason: bad sink}");
        let read = sink.get();
        sink.patch("metadata: {labels: {team: logs}}").ok();
        let update = tell(
            "after a label change, an Update",
            &sink.api.put(&sink.status_url, &merged(read.clone(), &json!({"status": {"ok": true}}))),
        );
        let patch = tell("after a label change, a patch", &sink.write(&verdict(&read, &json!({"ok": true}))));
        let after_success = sink.status();
        say(format!("stored {after_success}"));

        sink.patch("spec: {url: https://other.example}").ok();
        let stale =
            tell("after a spec change, a verdict on the old spec", &sink.write(&verdict(&read, &json!({"ok": false}))));
        say(format!("stored {}", sink.status()));
        (update, patch, after_success, stale)
    });
    assert_eq!(
        endings,
        [(false, true, json!({"ok": true, "reason": "bad sink"}), true), (false, true, json!({"ok": true}), false)]
    );
}
