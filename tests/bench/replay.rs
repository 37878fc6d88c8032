//! How fast a long recording is judged, against parsing it, and in how much memory.

use std::{
    fs,
    io::{BufWriter, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use super::measure::{heading, timed};
use crate::harness::{Cluster, Options, yaml};

const EVENTS: usize = 1_000_000;
const LIVE_OBJECTS: usize = 1000;
const VERSIONS: usize = 100;

/// The versions that a real API server stores of an object whose edits are reconciled, one write in twenty too late.
fn life(cluster: &Cluster) -> Vec<Value> {
    let space = cluster.space("bench");
    let spec =
        "spec: {interval: 10m, path: ./apps/production, prune: true, sourceRef: {kind: GitRepository, name: apps}}";
    let widget = space.create("widgets", "it", &yaml(spec));
    let write = |version: usize| {
        let generation = version / 4 + 2 - usize::from(version % 20 == 18);
        let condition = |kind| {
            json!({
                "type": kind, "status": "True", "reason": format!("Step{}", version % 4), "observedGeneration": generation,
                "message": format!("Applied revision main@sha1:{version:040x}"), "lastTransitionTime": "2026-01-01T00:00:00Z",
            })
        };
        let conditions = ["Ready", "Healthy", "Reconciling"].map(condition);
        let status = json!({"observedGeneration": generation, "revision": version, "conditions": conditions});
        let (url, patch) = match version % 4 {
            0 => (format!("{}?fieldManager=user", widget.url), json!({"spec": {"edit": version}})),
            _ => (format!("{}?fieldManager=operator", widget.status_url), json!({"status": status})),
        };
        space.api.merge(&url, &patch).ok()
    };
    (0..VERSIONS).map(write).collect()
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn a_million_events() {
    heading("Replay of a million events");
    let cluster = Cluster::start(Options::default());
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("recording");
    let guard = folder.path().join("guard");
    let event = |(version, mut object): (usize, Value)| {
        (object["metadata"]["uid"], object["metadata"]["name"]) = (json!("OBJECT"), json!("OBJECT"));
        json!({"type": if version + 1 == VERSIONS { "DELETED" } else { "MODIFIED" }, "object": object}).to_string()
    };
    let life: Vec<_> = life(&cluster).into_iter().enumerate().map(event).collect();
    let nth_event = |index: usize| {
        let object = index / (LIVE_OBJECTS * VERSIONS) * LIVE_OBJECTS + index % LIVE_OBJECTS;
        life[index / LIVE_OBJECTS % VERSIONS].replace("OBJECT", &format!("object-{object}"))
    };
    let mut recording = BufWriter::new(fs::File::create(&file).unwrap());
    (0..EVENTS).for_each(|index| writeln!(recording, "{}", nth_event(index)).unwrap());
    recording.into_inner().unwrap();
    let rules = "{target: {group: example.com, resource: widgets}, mode: Warn, rules: [{name: a, generation: {}},
        {name: b, generation: {path: /status/conditions/(type)/observedGeneration}}, {name: c, monotonic: {path: /status/revision}}]}";
    let manifest = json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": "StatusGuard", "metadata": {"name": "a"}, "spec": yaml(rules)});
    fs::write(&guard, manifest.to_string()).unwrap();

    let (parsing, ()) =
        timed(|| (0..EVENTS).for_each(|index| drop(serde_json::from_str::<Value>(&life[index % VERSIONS]).unwrap())));
    println!("{} bytes an event; parsing them alone takes {:.1} s", life[VERSIONS / 2].len(), parsing.as_secs_f64());
    for (arguments, code) in [
        (&["audit", "--replay"][..], 1),
        (&["check", "-o", "json", "-f", guard.to_str().unwrap(), "--replay"], 1),
        (&["suggest", "--from"], 0),
    ] {
        let mut child =
            cluster.command(arguments).arg(&file).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut peak = String::new();
        let (took, status) = timed(|| {
            loop {
                let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
                status
                    .lines()
                    .filter_map(|line| line.strip_prefix("VmHWM:"))
                    .for_each(|size| size.trim().clone_into(&mut peak));
                if let Some(status) = child.try_wait().unwrap() {
                    break status;
                }
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        assert_eq!(status.code(), Some(code));
        println!(
            "{:8} {:.1} s, {:.1}x parsing, {peak} at most",
            arguments[0],
            took.as_secs_f64(),
            took.div_duration_f64(parsing)
        );
    }
}
