//! `check` and `suggest`, which need no cluster.

use std::{fs, process::Command, time::Duration};

use super::{Ran, offline};
use crate::harness::{Process, repository, yaml};

const GUARD: &str = "apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata: {name: widgets}
spec:
  target: {group: example.com, resource: widgets}
  mode: Warn
  rules:
  - name: latch
    transitions: {path: /status/phase, terminal: [Done]}
  - name: kept
    freeze: {path: /status/hash}
    when: [{path: /status/ready, operator: In, values: ['True']}]
    action: Repair
  - {name: fresh, fence: {}}
";

const CRD: &str =
    "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {status: {type: object, required: [ready], properties: {
      observedGeneration: {type: integer}, ready: {type: string}, hashes: {type: string},
      phase: {type: string, enum: [Running, Completed, Failed]},
      conditions: {type: array, items: {type: object, properties: {
        type: {type: string}, observedGeneration: {type: integer}, lastTransitionTime: {type: string}}}}}}}}}}]}}";

/// Runs a command with each of `files` written to a file, and given after its flag.
fn with_files(command: &str, files: &[(&str, &[u8])], more: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let mut arguments = vec![command.to_owned()];
    for (index, (flag, content)) in files.iter().enumerate() {
        let path = folder.path().join(format!("{index}.yaml"));
        fs::write(&path, content).unwrap();
        arguments.extend([(*flag).to_owned(), path.display().to_string()]);
    }
    offline(&arguments.iter().map(String::as_str).chain(more.iter().copied()).collect::<Vec<_>>())
}

fn check(guard: &[u8]) -> Ran {
    with_files("check", &[("-f", guard)], &[])
}

#[test]
fn a_guard_reads_the_same_however_it_was_saved() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{GUARD}").encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let stored = GUARD.replace("{name: widgets}", "{name: widgets, uid: a, creationTimestamp: '2026-01-01T00:00:00Z'}")
        + "status: {observedGeneration: 1}";
    for saved in [
        format!("\u{feff}# A comment\n---\n{GUARD}---\n# Another\n---\n{{apiVersion: v1, kind: Namespace}}")
            .replace('\n', "\r\n")
            .into_bytes(),
        format!("%YAML 1.2\n--- # A comment\n{GUARD}...\n").into_bytes(),
        format!(r#"{{"apiVersion": "v1", "kind": "Namespace"}}{}"#, yaml(GUARD)).into_bytes(),
        format!("{}\n---\n{{apiVersion: v1, kind: Namespace}}", yaml(GUARD)).into_bytes(),
        format!("[{}]", yaml(GUARD)).into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        serde_json::to_string_pretty(&serde_json::json!({"kind": "List", "items": [yaml(&stored)]}))
            .unwrap()
            .replace("  ", "\t")
            .into_bytes(),
        GUARD
            .replace("{name: widgets}", "{name: &name widgets}")
            .replace("resource: widgets", "resource: *name")
            .into_bytes(),
    ] {
        assert_eq!(check(&saved).says(0, &[]).text, check(GUARD.as_bytes()).says(0, &["StatusGuard widgets"]).text);
    }
}

#[test]
fn a_hash_that_kubectl_prints_without_quotes_stays_text() {
    let guard = format!("# \u{e9}\n{}", GUARD.replace("[Done]", "[12e4567]"));
    let case = |phase: &str, expect: &str| {
        format!(
            "- {{name: \u{e9}, stored: {{status: {{phase: {phase}}}}}, write: {{status: {{phase: New}}}}, expect: {expect}}}\n"
        )
    };
    let cases = [case("'12e4567'", "conflict"), case("12e4567", "conflict"), case("13e4567", "lands")].concat();
    with_files("check", &[("-f", guard.as_bytes()), ("-f", cases.as_bytes())], &[]).says(0, &["3 passed"]);
}

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    for (right, wrong, expected) in [
        ("['True']", "[True]", "0.yaml:12: spec.rules[1].when[0].values[0]: YAML reads this as a boolean"),
        ("    action:", "    acton:", "0.yaml:13: spec.rules[1].acton: unknown field: did you mean \"action\"?"),
        ("mode: Warn", "mode: warn", "0.yaml:6: spec.mode: \"warn\" is not one of Enforce, Warn, Audit"),
        ("  mode: Warn\n", "", "0.yaml:4: spec.mode: this field is required"),
        (
            "/status/phase",
            ".status.phase",
            "0.yaml:9: spec.rules[0].transitions.path: \".status.phase\" is not a JSON Pointer",
        ),
        ("[Done]}", "[Done}", "0.yaml:9: "),
        ("kind: StatusGuard", "kind: StatusGard", "0.yaml:2: kind must be"),
    ] {
        check(GUARD.replace(right, wrong).as_bytes()).says(2, &[expected]);
    }
    check(format!("{GUARD}---\n\n{}", GUARD.replace("mode: Warn", "mode: warn")).as_bytes())
        .says(2, &["0.yaml:22: spec.mode"]);
    check(format!("{GUARD}---\n{{\"kind\": ").as_bytes()).says(2, &["0.yaml:16: the file ends before"]);
    check(b"name: caf\xe9").says(2, &["save it as UTF-8"]);
    with_files(
        "check",
        &[("-f", GUARD.replace("resource: widgets", "resource: widget").as_bytes()), ("--crd", CRD.as_bytes())],
        &[],
    )
    .says(2, &["no guard targets"]);
    check(b"# nothing").says(2, &["holds no YAML or JSON document"]);
    with_files("check", &[("-f", GUARD.as_bytes()), ("--crd", CRD.as_bytes())], &[])
        .says(2, &["0.yaml:10: spec.rules[1]: /status/hash cannot exist", "\"hashes\""]);
}

#[test]
fn a_large_file_is_read_and_one_past_a_limit_is_refused() {
    let beside_the_guard =
        |data: &str| check(format!("{GUARD}---\napiVersion: v1\nkind: Other\ndata:\n  {data}\n").as_bytes());
    // The parser's default budget refuses each of these.
    let aliases = format!("[&one a, {}]", "*one, ".repeat(500));
    for data in ["- 0\n  ".repeat(260_000), "- ".repeat(127) + "0", aliases, "0".to_owned() + &"\n---".repeat(2000)] {
        beside_the_guard(&data).says(0, &["StatusGuard widgets"]);
    }
    beside_the_guard(&("- ".repeat(100_000) + "0")).says(2, &["0.yaml:19: ", "depth"]);
    let tenfold = |level: u8| format!("- &a{} [{}]\n  ", level + 1, format!("*a{level}, ").repeat(10));
    let terabytes = format!("- &a0 {}\n  {}", "x".repeat(100_000), (0..8).map(tenfold).collect::<String>());
    beside_the_guard(&terabytes).says(2, &["more than 64 MiB of text"]);

    check(&vec![b'\n'; (64 << 20) + 1]).says(2, &["0.yaml is larger than 64 MiB"]);
    let mut endless = std::process::Command::new(env!("CARGO_BIN_EXE_fencepost"));
    super::run(endless.args(["check", "-f", "-"]).stdin(fs::File::open("/dev/zero").unwrap()))
        .says(2, &["<stdin> is larger than 64 MiB"]);
}

#[test]
fn a_file_past_a_limit_is_refused_before_its_values_are_built() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("large.yaml");
    for content in [
        "- {a: 1}\n".repeat(1_200_000),
        format!("? {}\n:\n{}", "k".repeat(2 << 20), "- 0\n".repeat(1_000_000)),
        format!("- &a [{}]\n{}", "{a: 1}, ".repeat(1000), "- *a\n".repeat(1000)),
    ] {
        fs::write(&file, content).unwrap();
        // The limit is on the processor's time, which does not depend on what else the machine does.
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -t 3; exec "$0" check -f "$1""#, env!("CARGO_BIN_EXE_fencepost")]).arg(&file);
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut check = Process::start(&mut command, log.path());
        let exit = loop {
            let status = fs::read_to_string(format!("/proc/{}/status", check.id())).unwrap_or_default();
            let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
            assert!(peak.is_none_or(|kib| kib.parse::<u32>().unwrap() < 100_000), "it takes {peak:?} KiB");
            match check.exited() {
                Some(exit) => break exit,
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        assert_eq!(exit.code(), Some(2));
        assert!(check.log().contains("more than 1000000 keys and values"), "{}", check.log());
    }
}

#[test]
fn every_command_takes_a_release_bundle_and_a_folder_with_a_kustomization() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let write = |name: &str, content: &str| {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(path(name), content).unwrap();
    };
    let guard = GUARD.replace("/status/hash", "/status/hashes");
    write("guards/guard.yaml", &guard);
    write("guards/kustomization.yaml", "{namespace: a, resources: [guard.yaml]}");
    write("guards/cases.yaml", "cases: [{name: a, write: {status: {phase: New}}, expect: lands}]");
    write("release.yaml", &format!("{{apiVersion: v1, kind: Namespace}}\n---\n{CRD}"));
    // Kubebuilder lays a project out like this. The patch has the CRD's name, and no schema.
    write("default/kustomization.yaml", "resources: [../crd]");
    write("crd/kustomization.yaml", "{resources: [bases/widgets.yaml], patches: [{path: a-patch.yaml}]}");
    write("crd/a-patch.yaml", "{kind: CustomResourceDefinition, metadata: {name: widgets.example.com}}");
    write("crd/bases/widgets.yaml", CRD);
    write("misfit.yaml", GUARD);
    for crds in ["release.yaml", "crd", "default"].map(path) {
        offline(&["check", "-f", &path("guards"), "--crd", &crds]).says(0, &["StatusGuard widgets", "1 passed"]);
        offline(&["check", "-f", &path("misfit.yaml"), "--crd", &crds]).says(2, &["/status/hash cannot exist"]);
        offline(&["suggest", "-f", &crds]).says(0, &["mode: Warn"]);
    }
    offline(&["check", "-f", &path("guards"), "--crd", &path("guards")]).says(2, &["no CustomResourceDefinition"]);

    // The cluster would get something else than these files say.
    write("patched/kustomization.yaml", "resources: [../guards]\npatches: [{patch: 'spec: {mode: Enforce}'}]");
    offline(&["check", "-f", &path("patched")]).says(2, &["kustomization.yaml:2: `patches`", "kubectl kustomize"]);
    write("jobs/kustomization.yaml", "{namePrefix: a-, resources: [job.yaml]}");
    write("jobs/job.yaml", "{apiVersion: batch/v1, kind: Job}");
    offline(&["adopt", "-f", &path("jobs")]).says(2, &["`namePrefix` may change a Job"]);
    write("remote/kustomization.yaml", "resources: ['https://example.com/guards']");
    offline(&["check", "-f", &path("remote")]).says(2, &["no local file or folder"]);
}

#[test]
fn check_gives_no_all_clear_if_it_judged_nothing() {
    let write = "{metadata: {annotations: {fencepost.dev/read-from: secrets/a@1}}, status: {a: 1}}";
    let cases = format!("cases: [{{name: a, rules: [{{name: fresh, fence: {{}}}}], write: {write}, expect: lands}}]");
    check(cases.as_bytes()).says(2, &["1 not judged", "no case was judged"]);
}

#[test]
fn check_judges_no_object_whose_metadata_the_api_server_would_refuse() {
    for generation in ["2.0", "'2'"] {
        let bad = format!("{{metadata: {{generation: {generation}}}}}");
        for (old, new, flag) in [(&*bad, "{metadata: {}}", "--old"), ("{metadata: {}}", &*bad, "--new")] {
            let files = [("-f", GUARD.as_bytes()), ("--old", old.as_bytes()), ("--new", new.as_bytes())];
            with_files("check", &files, &[]).says(2, &[flag, "metadata: generation"]);
            let rules = "[{name: current, generation: {level: Current}}]";
            let cases = format!("cases: [{{name: a, rules: {rules}, stored: {old}, write: {new}, expect: lands}}]");
            check(cases.as_bytes()).says(2, &["metadata: generation"]);
        }
    }
}

#[test]
fn a_write_is_judged_rule_by_rule() {
    let judge = |new: &str, more: &[&str]| {
        let object = |rest: &str| format!("{{apiVersion: example.com/v1, kind: Widget, {rest}}}");
        let old =
            object("metadata: {namespace: a, resourceVersion: '1'}, status: {phase: Done, hash: a, ready: 'True'}");
        with_files(
            "check",
            &[("-f", GUARD.as_bytes()), ("--old", old.as_bytes()), ("--new", object(new).as_bytes())],
            more,
        )
    };
    judge("metadata: {namespace: a}, status: {phase: Done}", &[]).says(0, &["passed", "200"]);
    judge("metadata: {namespace: a, resourceVersion: '2'}, status: {phase: New}", &[])
        .says(1, &["refused", r#"(stored "Done", sent "New")"#, "409"]);
    let repaired =
        judge("metadata: {namespace: a}, status: {phase: Done, hash: b, ready: 'True', n: 1}", &["-o", "json"]);
    assert_eq!(
        repaired.says(1, &[]).json()["writes"][0]["repaired"]["status"],
        yaml("{phase: Done, hash: a, ready: 'True', n: 1}")
    );
    judge("metadata: {namespace: a, annotations: {fencepost.dev/read-from: secrets/a@1}}, status: {phase: Done}", &[])
        .says(0, &["not judged"]);
}

#[test]
fn the_optional_guard_in_the_comments_of_the_flux_guard_is_valid() {
    let text = fs::read_to_string(repository("manifests/guards/flux-kustomizations.yaml")).unwrap();
    let optional = text[text.find("\n# apiVersion").unwrap()..].replace("\n# ", "\n");
    with_files("check", &[("-f", optional.as_bytes())], &[]).says(0, &["flux-kustomizations-leader"]);
}

#[test]
fn offline_cases_end_as_they_do_through_the_api_server() {
    offline(&["check", "-f", "tests/cases/status.yaml"]).says(0, &["56 passed, 0 failed, 1 not judged"]);
    for folder in ["guards", "child-guards"] {
        for entry in repository(&format!("manifests/{folder}")).read_dir().unwrap() {
            let file = format!("{folder}/{}", entry.unwrap().file_name().display());
            offline(&["check", "-f", &format!("manifests/{file}"), "-f", &format!("tests/cases/{file}")])
                .says(0, &[" 0 failed"]);
        }
    }
    let wrong =
        b"cases:\n- {name: wrong, stored: {status: {phase: Done}}, write: {status: {phase: New}}, expect: lands}";
    with_files("check", &[("-f", GUARD.as_bytes()), ("-f", wrong)], &[])
        .says(1, &["1.yaml:2: wrong: the write is refused"]);
    for (broken, why) in [
        ("cases: []", "there are no cases"),
        ("{gaurd: a, cases: [{}]}", "unknown field `gaurd`"),
        ("cases: [{name: a, write: text, expect: lands}]", "expected a map"),
    ] {
        with_files("check", &[("-f", GUARD.as_bytes()), ("-f", broken.as_bytes())], &[]).says(2, &[why]);
    }
    offline(&["check", "-f", "manifests/examples"]).says(0, &["JobGuard firmware"]);
}

#[test]
fn a_suggested_guard_fits_its_schema_and_points_out_hazards() {
    let suggested = with_files("suggest", &[("-f", CRD.as_bytes())], &[]);
    suggested.says(
        0,
        &[
            "no status subresource",
            "status requires ready",
            "mode: Warn",
            r#"terminal: ["Completed"]"#,
            "(type)/observedGeneration",
        ],
    );
    with_files("check", &[("-f", suggested.text.as_bytes()), ("--crd", CRD.as_bytes())], &[]).says(0, &["valid"]);
}
