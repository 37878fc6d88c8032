//! What a violation leaves behind.

use crate::{
    harness::{Cluster, Options, eventually, until, yaml},
    status::LATCH,
};

#[test]
fn each_violation_is_audited_logged_and_counted_and_repeats_share_one_event() {
    let cluster = Cluster::start(Options { audit: true, ..Options::default() });
    let fencepost = cluster.run_local();
    let space = cluster.space("evidence");
    let guard = space.status_guard(LATCH);
    space.status_guard("{mode: Warn, target: {resource: secrets}, rules: [{name: kept, freeze: {path: /data}}]}");
    let it = space.widget("it", "phase: Done");
    for _ in 0..3 {
        it.refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
    }
    space
        .create("secrets", "later", &yaml("data: {key: b2xkLXZhbHVl}"))
        .patch("data: {key: bmV3LXZhbHVl}")
        .warned("[hidden]");
    until("the later violation has its Event", || !space.events("later").is_empty() && !space.events("it").is_empty());

    let events = space.events("it");
    assert!(
        events.len() == 1 && events[0].starts_with("StatusGuardViolated: Write by tester refused: StatusGuard"),
        "{events:?}"
    );
    assert_eq!(fencepost.metric("fencepost_violating_writes_total", r#"rule="latch",action="Deny",mode="Enforce""#), 3);
    let lines: Vec<_> = fencepost.logs().into_iter().filter(|line| line["rule"] == "latch").collect();
    assert_eq!(lines.len(), 3);
    assert_eq!(
        ["guard", "name", "writer", "path", "stored"].map(|field| &lines[0][field]),
        [guard.name(), "it", "tester", "/status/phase", "\"Done\""]
    );
    assert!(lines[0]["sent"].as_str().unwrap().starts_with('<'), "no rule and no schema has the word New");
    let span = &lines[0]["span"];
    assert_eq!(
        ["name", "route", "guard", "resource", "object"].map(|field| &span[field]),
        ["review", "status", guard.name(), "widgets", "it"]
    );
    assert!(span["uid"].is_string() && span["uid"] != lines[1]["span"]["uid"], "{lines:?}");
    let key = format!("{}.status.fencepost.dev/latch", guard.name());
    let audited = eventually("the audit log has all three", || {
        Some(
            cluster
                .plane()
                .audit()
                .into_iter()
                .filter_map(|entry| entry["annotations"][&key].as_str().map(str::to_owned))
                .collect::<Vec<_>>(),
        )
        .filter(|all| all.len() == 3)
    });
    assert!(audited[0].starts_with("refused: StatusGuard"));
    assert!(!format!("{}{:?}", fencepost.process.log(), cluster.plane().audit()).contains("XZhbHVl"));
}
