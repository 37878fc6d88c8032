//! From `audit --record` to `suggest --from` and `check --replay`, on a recording of a real API server.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, process::Command, sync::LazyLock};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{Ran, offline, run};
use crate::harness::{Process, Space, eventually, items, until, yaml};

const PASSWORD: &str = "correct-horse-battery";

/// What `audit` recorded of healthy writes to three Widgets and a Gadget, and then of one stale write.
struct Recorded {
    healthy: String,
    whole: String,
    /// What `audit` printed.
    log: String,
    mode: u32,
}

static RECORDED: LazyLock<Recorded> = LazyLock::new(|| {
    let space = Space::new("recorded");
    let file = space.cluster.scratch("recording.jsonl");
    fs::write(&file, "an older recording").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let mut command = space.cluster.command(&["audit", "widgets,gadgets", "secrets", "-n", &space.name, "--record"]);
    let mut audit = Process::start(command.arg(&file), &space.cluster.scratch("audit.log"));
    until("it watches", || audit.log().matches("Watching").count() == 3);
    let recorded = |marker: &str| {
        eventually(marker, || {
            Some(fs::read_to_string(&file).unwrap()).filter(|it| it.contains(marker) && it.ends_with('\n'))
        })
    };

    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": PASSWORD});
    space.create("secrets", "key", &json!({"metadata": {"annotations": annotations}, "stringData": {"key": PASSWORD}}));
    recorded(r#""kind":"Secret""#);
    let gadget = space.create("gadgets", "it", &json!({"spec": {}}));
    gadget.patch("status: {phase: Started}").ok();
    recorded("Started");
    let widgets =
        ["a", "b", "c"].map(|name| space.widget(name, "{observedGeneration: 1, revision: 1, readyReplicas: 1}"));
    for (widget, generation) in widgets.iter().flat_map(|widget| (2..=4).map(move |generation| (widget, generation))) {
        widget.write(&json!({"spec": {"size": generation}})).ok();
        let status = json!({"observedGeneration": generation, "revision": generation, "readyReplicas": generation});
        widget.write(&json!({"status": status})).ok();
    }
    widgets[0].patch("status: {note: all-healthy}").ok();
    let healthy = recorded("all-healthy");

    let stale = json!({"status": {"observedGeneration": 2, "revision": 2}});
    space.api.merge(&format!("{}?fieldManager=laggard", widgets[1].status_url), &stale).ok();
    widgets[2].patch("status: {note: the-end}").ok();
    recorded("the-end");
    audit.signal("INT");
    assert_eq!(eventually("it ends", || audit.exited()).code(), Some(1));
    Recorded {
        healthy,
        whole: fs::read_to_string(&file).unwrap(),
        log: audit.log(),
        mode: file.metadata().unwrap().permissions().mode(),
    }
});

/// Runs a command whose last argument is a file that holds `recording`. `GUARD` stands for the learned guard.
fn with_recording(arguments: &[&str], recording: impl AsRef<[u8]>) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let [file, guard] = ["recording", "guard.yaml"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&file, recording).unwrap();
    if arguments.contains(&"GUARD") {
        fs::write(&guard, suggest(&RECORDED.healthy).0).unwrap();
    }
    let arguments = arguments.iter().map(|argument| if *argument == "GUARD" { &guard } else { *argument });
    offline(&arguments.chain([file.as_str()]).collect::<Vec<_>>())
}

/// What `suggest --from` prints on standard output, and on standard error.
fn suggest(recording: &str) -> (String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, recording).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fencepost"));
    let output = command.args(["suggest", "--from"]).arg(file.path()).output().unwrap();
    let [guard, doubts] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{doubts}");
    (guard, doubts)
}

fn check(recording: impl AsRef<[u8]>) -> Ran {
    with_recording(&["check", "-o", "json", "-f", "GUARD", "--replay"], recording)
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// The line of the stale write, which is the last but one.
fn stale_line() -> usize {
    RECORDED.whole.lines().count() - 1
}

#[test]
fn a_guard_learned_from_healthy_writes_passes_them_and_refuses_the_stale_one() {
    with_recording(&["suggest", "--from"], &RECORDED.healthy).says(
        0,
        &[
            "resource: \"gadgets\"",
            "9 writes exercised it, and none broke it.\n  - name: not-older",
            "9 writes exercised it, and none broke it.\n  - name: revision-never-falls",
            "  # - name: readyreplicas-never-falls",
        ],
    );
    assert_eq!(check(&RECORDED.healthy).says(0, &[]).json()["violations"], json!([]));
    let report = check(&RECORDED.whole).says(1, &[]).json();
    let [write] = items(&report["violations"]) else { panic!("{report:#}") };
    assert_eq!(
        (&write["manager"], &write["line"], items(&write["rules"]).len()),
        (&json!("laggard"), &json!(stale_line()), 2)
    );
}

#[test]
fn a_recording_with_a_stale_write_is_called_that_and_its_guard_still_passes_it() {
    let place = format!("recording:{}: /status/observedGeneration", stale_line());
    with_recording(&["suggest", "--from"], &RECORDED.whole)
        .says(0, &["seems to hold 1 stale write", &place, "# - name: not-older"]);
}

#[test]
fn a_guard_that_may_judge_nothing_says_so_in_its_file_and_on_standard_error() {
    let (guard, doubts) = suggest(&RECORDED.healthy);
    for text in [guard, doubts] {
        assert!(text.contains("The guard for gadgets.example.com may judge nothing"), "{text}");
        assert!(!text.contains("The guard for widgets.example.com may"), "{text}");
    }
}

#[test]
fn a_child_guard_is_replayed_and_the_garbage_collector_is_not_blamed() {
    let space = Space::new("replayed-children");
    let file = space.cluster.scratch("children.jsonl");
    let mut command = space.cluster.command(&["audit", "widgets", "configmaps", "-n", &space.name, "--record"]);
    let mut audit = Process::start(command.arg(&file), &space.cluster.scratch("children.log"));
    until("it watches", || audit.log().matches("Watching").count() == 2);
    let owner = space.create("widgets", "owner", &json!({"spec": {}}));
    let uid = &space.api.get(&owner.url)["metadata"]["uid"];
    let reference = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "owner", "uid": uid});
    let create = |name| space.create("configmaps", name, &json!({"metadata": {"ownerReferences": [reference]}}));
    let delete = |url: &str| space.api.delete(url).ok();
    delete(&create("needed").url);
    create("collected");
    delete(&owner.url);
    create("orphan");
    until("the garbage collector has deleted both", || {
        let recording = fs::read_to_string(&file).unwrap();
        recording.matches(r#""type":"DELETED""#).count() == 4 && recording.ends_with('\n')
    });
    audit.signal("INT");
    eventually("it ends", || audit.exited());

    let recording = fs::read_to_string(&file).unwrap();
    let guard = space.cluster.scratch("child-guard.yaml");
    let text = "
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata: {name: config}
spec:
  target: {resource: configmaps}
  owner: {group: example.com, resource: widgets}
  writers: {users: [operator]}
  mode: Warn
  rules: [{name: kept, keep: {}}, {name: owned, needsOwner: {}}]";
    fs::write(&guard, text).unwrap();
    let guard = guard.to_str().unwrap();
    let replayed = with_recording(&["check", "-o", "json", "-f", guard, "--replay"], &recording);
    let report = replayed.says(1, &["does not show who wrote", "2 writes may be the garbage collector's"]).json();
    let paths: Vec<_> = items(&report["violations"]).iter().map(|write| &write["rules"][0]["path"]).collect();
    assert_eq!(paths, ["delete configmaps/needed", "create configmaps/orphan"]);
    assert_eq!(report["replayed"]["writes"], 4);

    let children: Vec<_> = recording.lines().filter(|line| line.contains(r#""kind":"ConfigMap""#)).collect();
    with_recording(&["check", "-f", guard, "--replay"], children.join("\n"))
        .says(2, &["nothing was judged", "holds no widgets.example.com"]);
}

#[test]
fn a_replay_finds_what_the_live_audit_found() {
    let table = |text: &str| text.split_once("summary").unwrap().1.to_owned();
    let replayed = with_recording(&["audit", "--replay"], &RECORDED.whole);
    replayed.says(1, &[&format!("recording:{}: widgets", stale_line()), "/b by laggard"]);
    assert_eq!(table(&replayed.text), table(&RECORDED.log));
    with_recording(&["audit", "-n", "other", "--replay"], &RECORDED.whole).says(2, &["nothing of the namespace other"]);
    let row = RECORDED.log.lines().last().unwrap().split_whitespace().collect::<Vec<_>>();
    assert!(RECORDED.log.contains("KIND") && row[0] == "widgets.example.com", "{}", RECORDED.log);
}

#[test]
fn a_recording_holds_no_value_of_a_secret() {
    for value in [PASSWORD.to_owned(), data_encoding::BASE64.encode(PASSWORD.as_bytes())] {
        assert!(!RECORDED.whole.contains(&value));
    }
}

#[test]
fn only_its_owner_may_read_a_recording_that_replaces_another_file() {
    assert_eq!(RECORDED.mode & 0o777, 0o600);
}

#[test]
fn a_replay_that_judged_nothing_gives_no_all_clear() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("guard.yaml").display().to_string();
    for (spec, why) in [
        ("rules: [{name: fresh, fence: {}}]", "can test no rule"),
        (
            "objectSelector: {matchLabels: {a: b}}, rules: [{name: up, monotonic: {path: /status/revision}}]",
            "selects any write",
        ),
    ] {
        let spec = format!("{{mode: Warn, target: {{group: example.com, resource: widgets}}, {spec}}}");
        let guard =
            format!("{{apiVersion: fencepost.dev/v1alpha1, kind: StatusGuard, metadata: {{name: a}}, spec: {spec}}}");
        fs::write(&file, guard).unwrap();
        for command in ["check", "audit"] {
            with_recording(&[command, "-f", &file, "--replay"], &RECORDED.whole).says(2, &[why]);
        }
    }

    let widget = |version: u8| {
        let status = json!({"seen": format!("2026-01-01T00:00:0{version}Z")});
        let metadata = json!({"name": "a", "uid": "a", "resourceVersion": version.to_string()});
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "status": status})
    };
    let replay = |recording: String| with_recording(&["audit", "--replay"], recording);
    replay((1..3).map(|version| widget(version).to_string()).collect()).says(0, &["0 findings in 1 change"]);
    replay((1..9).map(|version| widget(version).to_string()).collect())
        .says(2, &["may be a hot loop", "--show-managed-fields"]);
    // Any number of writes may lie between two lists.
    let list = |version| json!({"kind": "List", "items": [widget(version)]}).to_string();
    replay((1..3).map(list).collect()).says(2, &["shows no write"]);
}

#[test]
fn a_recording_reads_alike_however_it_was_saved() {
    let whole = &RECORDED.whole;
    let events = || whole.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let as_from_kubectl = |event: Value| json!({"type": event["type"], "object": event["object"]}).to_string() + "\n";
    let outcome = |recording: &[u8]| {
        let report = check(recording).says(1, &[]).json();
        (
            items(&report["violations"]).iter().map(|it| it["resourceVersion"].clone()).collect::<Vec<_>>(),
            report["replayed"]["writes"].clone(),
        )
    };
    let as_yaml = |document: Value| serde_saphyr::to_string(&document).unwrap();
    let objects = || events().map(|mut event| event["object"].take());
    let expected = outcome(whole.as_bytes());
    for (how, recording) in [
        (
            "pretty",
            events().map(|event| serde_json::to_string_pretty(&event).unwrap()).collect::<String>().into_bytes(),
        ),
        ("kubectl", events().map(as_from_kubectl).collect::<String>().into_bytes()),
        ("YAML", events().map(as_yaml).collect::<Vec<_>>().join("---\n").into_bytes()),
        ("bare JSON", objects().map(|object| format!("{object:#}\n")).collect::<Vec<_>>().concat().into_bytes()),
        ("bare YAML", objects().map(as_yaml).collect::<Vec<_>>().join("---\n").into_bytes()),
        ("an array", events().collect::<Value>().to_string().into_bytes()),
        ("gzip", gzipped(whole)),
        ("Notepad", format!("\u{feff}{}\r\n", whole.replace('\n', "\r\n")).into_bytes()),
        ("PowerShell", format!("\u{feff}{whole}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("overlapping", (RECORDED.healthy.clone() + whole).into_bytes()),
    ] {
        assert_eq!(outcome(&recording), expected, "{how}");
    }
}

#[test]
fn a_damaged_recording_gets_a_message_with_the_line() {
    let whole = &RECORDED.whole;
    let last = stale_line() + 1;
    let cut = &whole[..whole.len() - 50];
    let zipped = gzipped(whole);
    for recording in [cut.as_bytes(), &zipped[..zipped.len() - 60]] {
        check(recording).says(1, &["laggard", &format!("recording:{last}: the recording is cut off")]);
    }
    check(format!("{cut}\n{whole}")).says(2, &[&format!("recording:{last}: what starts on this line is not JSON")]);
    for number in ["-", "1.", "1e", "1e+"] {
        check(format!("{whole}{{\"type\": {number}"))
            .says(1, &[&format!("recording:{}: the recording is cut off", last + 1)]);
    }
    check(whole.replacen("\"ADDED\"", "NaN", 1)).says(2, &["recording:1: what starts on this line is not JSON"]);
    check(&whole[50..]).says(2, &["recording:1: "]);
    check(format!("{whole}{{\"kind\": \"Widget\"}}"))
        .says(2, &[&format!("recording:{}: this is no watch event", last + 1)]);
    check("").says(2, &["holds no watch event"]);
    check(format!("{{\"type\": \"{}", "a".repeat(40 << 20)))
        .says(2, &["recording:1: this document is larger than 16 MiB"]);
    check(whole.replace("example.com", "example.org")).says(2, &["holds no gadgets.example.com, widgets.example.com"]);
}

#[test]
fn lost_events_make_no_finding() {
    let is_edit = |line: &&str| line.contains(r#""size":3"#) && line.contains(r#""revision":2"#);
    let gappy: Vec<_> = RECORDED.healthy.lines().filter(|line| !is_edit(line)).collect();
    assert_eq!(check(gappy.join("\n")).says(0, &[]).json()["replayed"]["gaps"], 3);
}

#[test]
fn audit_all_skips_the_kinds_that_it_may_not_watch_and_says_so() {
    let space = Space::new("audit-all");
    let rules = "rules:
    - {apiGroups: [example.com], resources: [widgets, gadgets], verbs: [list, watch]}
    - {apiGroups: [batch], resources: [jobs], verbs: [list]}";
    space.create("roles", "read", &yaml(rules));
    space.create(
        "rolebindings",
        "read",
        &yaml("{roleRef: {kind: Role, name: read}, subjects: [{kind: User, name: reader}]}"),
    );
    until("the role is in force", || space.api.as_member("reader", &[]).reachable(&space.url("widgets")));
    let kubeconfig = space.cluster.kubeconfig_as("reader", &[]);
    let audit_all = |flags: &[&str]| {
        let mut command = space.cluster.command(&["audit", "--all", "--kubeconfig", kubeconfig.to_str().unwrap()]);
        command.args(flags);
        command
    };
    run(&mut audit_all(&["-A"])).says(2, &["or any other kind", "forbidden"]);

    run(&mut audit_all(&["-n", &space.name, "--duration=1s"])).says(2, &["0 findings", "the audit is incomplete"]);

    let mut audit =
        Process::start(&mut audit_all(&["-n", &space.name, "-o", "json"]), &space.cluster.scratch("audit.log"));
    until("it watches", || audit.log().contains("Watching 0 objects"));
    let gadget = space.create("gadgets", "it", &json!({"spec": {}}));
    until("it has seen the status flap", || {
        for is_ready in [true, false] {
            gadget.write(&json!({"status": {"ready": is_ready}})).ok();
        }
        audit.log().contains("the status flaps")
    });
    audit.signal("INT");
    assert_eq!(eventually("it ends", || audit.exited()).code(), Some(1));
    let log = audit.log();
    let summary =
        serde_json::from_str::<Value>(&log[log.find("{\n  \"summary\"").unwrap()..]).unwrap()["summary"].take();
    assert_eq!(summary["resources"], json!(["gadgets.example.com", "widgets.example.com"]));
    let why = |resource: &str| {
        items(&summary["skipped"]).iter().find(|it| it["resource"] == resource).map(|it| it["reason"].to_string())
    };
    assert!(why("pods").unwrap().contains("cannot list") && why("jobs.batch").unwrap().contains("cannot watch"));
    assert_eq!(why("configmaps"), None, "it has no status");
}
