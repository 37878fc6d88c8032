//! `make demo`, and a check of what it prints. scripts/demo builds this test, runs it, and hides the test runner.

use std::{env, fs, io::stderr, panic::catch_unwind, path::Path, process::Command, sync::LazyLock};

use anstream::{eprint, eprintln};

use crate::{
    failures::{
        STORIES,
        story::{BAD, BOLD, GOOD},
    },
    harness::{
        Cluster,
        programs::{FOLDER, output, tool},
        repository, with_progress,
    },
};

const LAST_TITLE: &str = "A bug that nobody has told Fencepost of";

#[test]
#[ignore = "repeats tests of `failures`: run `make demo`"]
fn play() {
    LazyLock::force(&FOLDER);
    with_progress("Starting etcd, kube-apiserver, the Job controller and Fencepost", Cluster::shared);
    eprintln!("\nHere are six operator bugs, each without Fencepost and then with it. The demo");
    eprintln!("sends the operator's writes, and reads what is stored from the API server.");
    eprintln!("No container runs: the demo ends each pod by writing its status.");

    let mut failed = Vec::new();
    for (number, story) in (1..).zip(STORIES) {
        eprint!("\n{BOLD}{number}.{BOLD:#} ");
        if catch_unwind(story).is_err() {
            failed.push(number.to_string());
        }
    }
    if !failed.is_empty() {
        eprintln!("\n{BAD}These did not end as they should: {}.{BAD:#}", failed.join(", "));
        // A panic would add a message that is meant for programmers.
        std::process::exit(1);
    }

    eprintln!("\n{GOOD}Fencepost stopped all six.{GOOD:#}");
    find_a_bug();
}

/// Runs `provoke` on the operator in examples/operator, and shows the guard that it has proven.
fn find_a_bug() {
    let program = Path::new(env!("CARGO_BIN_EXE_fencepost"));
    let findings = program.with_file_name("findings");
    let from_root = |path: &Path| path.strip_prefix(repository("")).unwrap_or(path).display().to_string();
    let lines = [
        format!("{} provoke --sandbox --fail-fast", from_root(program)),
        "--apply examples/operator/config/crd/bases".to_owned(),
        "--sample examples/operator/config/samples".to_owned(),
        format!("--out {} -- {}", from_root(&findings), from_root(&program.with_file_name("examples/operator"))),
    ];
    let command = lines.join(" \\\n        ");
    eprintln!("\n{BOLD}7. {LAST_TITLE}{BOLD:#}");
    eprintln!("This is a real run, on the small operator in examples/operator. It is given");
    eprintln!("only the program, its CRD and one sample, and takes under a minute.\n\n    {command}\n");

    let mut shell = Command::new("sh");
    let ended = shell.args(["-c", &command]).current_dir(repository(".")).stdout(stderr()).status().unwrap();
    let guard = findings.join("1/guard.yaml");
    let Some(text) = fs::read_to_string(&guard).ok().filter(|_| ended.code() == Some(1)) else {
        eprintln!("\n{BAD}That should have given a finding and its guard.{BAD:#}");
        std::process::exit(1);
    };
    eprintln!("\n{GOOD}It found the bug, and proved this guard:{GOOD:#} {}\n\n{text}", from_root(&guard));
    eprintln!("To run it on your own operator, see docs/provoke.md.");
}

#[test]
#[ignore = "starts cargo and a control plane: run `make test-docs`"]
fn its_output_is_clean_and_ends_with_a_proven_guard() {
    let mut make = tool("bash");
    make.args(["-c", "make --no-print-directory demo 2>&1"]).current_dir(repository("."));
    // cargo gives a test these variables, and would rebuild the crates whose build scripts read them.
    let is_from_cargo = |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.starts_with(it));
    for (name, _) in env::vars().filter(|(name, _)| is_from_cargo(name)) {
        make.env_remove(name);
    }
    let printed = output(make.env_remove("CLICOLOR_FORCE").env_remove("MAKEFLAGS"));

    for noise in ["\x1b", "\r", "running 1 test", "test result", "Compiling", "Finished", "demo::", "e2e"] {
        assert!(!printed.contains(noise), "the demo prints {noise:?}:\n{printed}");
    }
    let (story, run) = printed.split_once(LAST_TITLE).unwrap();
    assert!(
        story.starts_with("Building") && !story.contains('{') && story.lines().all(|line| line.len() <= 80),
        "{story}"
    );
    let stored = story.lines().filter(|line| line.starts_with("    stored "));
    let verdicts: Vec<_> = stored.map(|line| line.get(72..).unwrap_or(line)).collect();
    assert_eq!(verdicts, [["wrong", "right"]; 6].concat(), "{story}");
    assert_eq!(story.matches("\n    Fencepost  ").count(), 6, "{story}");
    for text in ["data-orders-1 is deleted although it is needed", "# Proof: ", "kind: ChildGuard", "@ordinal"] {
        assert!(run.contains(text), "{run}");
    }
}
