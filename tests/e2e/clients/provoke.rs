//! `provoke` finds the races of careless controller-runtime operators, and none in their corrected twins.

use std::{fs, time::Duration};

use serde_json::{Value, json};

use super::{
    Client,
    database::{JOBS, VOLUMES},
};
use crate::harness::{Provoked, Space, items, until, yaml};

const RESTARTED: &str = "Restarting COMMAND on the cluster as it was";

fn provoke(space: &Space<'_>, operator: &str, is_corrected: bool, flags: &[&str]) -> Provoked {
    let mut command = Client::ControllerRuntime.command(space);
    command.env("OPERATOR", operator).env("CORRECTED", is_corrected.to_string());
    Provoked::start(space.cluster, flags, &command)
}

/// Edits a Widget again and again until `is_enough`, and waits until the operator has caught up.
fn edit_until(space: &Space<'_>, is_enough: impl Fn() -> bool) {
    let widget = space.create("widgets", "it", &json!({"spec": {}}));
    let mut edits = 0..;
    until("the operator has been provoked enough", || {
        widget.write(&json!({"spec": {"edit": edits.next()}})).ok();
        std::thread::sleep(Duration::from_secs(1));
        is_enough()
    });
    widget.when("is up to date", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]);
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_status_patch_from_the_cache_is_found_and_explained() {
    let space = Space::new("provoke-status");
    let mut run = provoke(&space, "echo", false, &[]);
    edit_until(&space, || run.has_said("Found a stale write"));
    let finding = run.interrupt(1)["findings"][0].take();
    assert_eq!(
        (&finding["violations"][0]["rule"], &finding["object"]),
        (&json!("not-older"), &json!(format!("{}/it", space.name)))
    );
    let mut steps: Vec<_> = items(&finding["timeline"]).iter().map(|step| step["step"].as_str().unwrap()).collect();
    steps.retain(|step| *step != "lagged");
    steps.dedup();
    assert_eq!(steps, ["seen", "stored", "wrote"], "{finding:#}");
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_same_patch_with_a_resource_version_is_clean() {
    let space = Space::new("provoke-status");
    let mut run = provoke(&space, "echo", true, &[]);
    // A conflict after the restart shows that it has met the older list.
    edit_until(&space, || {
        run.process.log().split_once(RESTARTED).is_some_and(|(_, after)| after.contains("patched 409"))
    });
    let summary = run.interrupt(0)["summary"].take();
    assert!(summary["judgedWrites"].as_u64() > Some(0) && summary["unjudgedWrites"] == 0, "{summary}");
}

/// Creates databases and scales each up, until `is_enough`. Then scales the first down, and returns the report.
fn run_databases(is_corrected: bool, is_enough: impl Fn(&Provoked) -> bool) -> Value {
    let space = Space::new("provoke-children");
    let (file, guard) =
        (space.cluster.scratch("guards.yaml"), |name, spec| space.draft("ChildGuard", name, &yaml(spec)));
    fs::write(&file, format!("{}\n---\n{}", guard("volumes", VOLUMES), guard("jobs", JOBS))).unwrap();
    let mut run = provoke(&space, "database", is_corrected, &["-f", file.to_str().unwrap()]);
    let scale = |name: &str, replicas: u8| {
        let database = space.object("widgets", name);
        database.write(&json!({"spec": {"replicas": replicas}})).ok();
        database.when("has its pods", |it| it["status"]["replicas"] == replicas);
    };
    let mut names = (0..).map(|index| format!("db{index}"));
    until("the operator has been provoked enough", || {
        let name = names.next().unwrap();
        space.create("widgets", &name, &json!({"spec": {"replicas": 1}}));
        (1..=2).for_each(|replicas| scale(&name, replicas));
        is_enough(&run)
    });
    if is_corrected {
        scale("db0", 1);
        space.object("persistentvolumeclaims", "data-db0-1").gone();
    }
    run.interrupt(i32::from(!is_corrected))
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_repeated_job_and_the_delete_of_a_live_volume_are_found() {
    let report =
        run_databases(false, |run| run.has_said("Found a stale create") && run.has_said("Found a stale delete"));
    let rules: Vec<_> = items(&report["summary"]["findings"]).iter().map(|count| &count["rule"]).collect();
    assert!(rules.contains(&&json!("once")) && rules.contains(&&json!("volume-in-use")), "{report:#}");
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_corrected_operator_of_those_children_is_clean() {
    // It has kept a volume that its cache took for a leftover, so the race did arise.
    let report = run_databases(true, |run| run.has_said("kept a volume") && run.has_said(RESTARTED));
    assert_eq!(report["summary"]["unjudgedWrites"], 0);
}
