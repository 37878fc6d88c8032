//! `make demo`, and a check of what it prints. scripts/demo builds this test, runs it, and hides the test runner.

use std::{env, panic::catch_unwind, path::Path, sync::LazyLock};

use anstream::{eprint, eprintln};

use crate::{
    failures::{
        STORIES,
        story::{BAD, BOLD, GOOD},
    },
    harness::{
        Cluster, Options,
        programs::{FOLDER, output, tool},
        repository, with_progress,
    },
};

#[test]
#[ignore = "repeats tests of `failures`: run `make demo`"]
fn play() {
    LazyLock::force(&FOLDER);
    let cluster = with_progress("Starting etcd, kube-apiserver, the Job controller and Fencepost", Cluster::shared);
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

    let command = cluster.command(&[]);
    let program = Path::new(command.get_program());
    eprintln!("\n{GOOD}Fencepost stopped all six.{GOOD:#}");
    eprintln!("Next, look for stale writes in your own cluster. This only lists and watches:\n");
    let program = program.strip_prefix(repository("")).unwrap_or(program).display();
    eprintln!("    {BOLD}{program} audit --all -A --duration 1m{BOLD:#}");
}

#[test]
#[ignore = "starts cargo and a control plane: run `make test-docs`"]
fn its_output_is_clean_and_ends_with_a_command_that_works() {
    let mut make = tool("bash");
    make.args(["-c", "make --no-print-directory demo 2>&1"]).current_dir(repository("."));
    // cargo gives a test these variables, and would rebuild the crates whose build scripts read them.
    let is_from_cargo = |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.starts_with(it));
    for (name, _) in env::vars().filter(|(name, _)| is_from_cargo(name)) {
        make.env_remove(name);
    }
    let printed = output(make.env_remove("CLICOLOR_FORCE").env_remove("MAKEFLAGS"));

    for noise in ["\x1b", "\r", "{", "running 1 test", "test result", "Compiling", "Finished", "demo::", "e2e"] {
        assert!(!printed.contains(noise), "the demo prints {noise:?}:\n{printed}");
    }
    let (story, next) = printed.trim_end().rsplit_once('\n').unwrap();
    assert!(story.starts_with("Building") && story.lines().all(|line| line.len() <= 80), "{story}");
    let stored = story.lines().filter(|line| line.starts_with("    stored "));
    let verdicts: Vec<_> = stored.map(|line| line.get(72..).unwrap_or(line)).collect();
    assert_eq!(verdicts, [["wrong", "right"]; 6].concat(), "{story}");
    assert_eq!(story.matches("\n    Fencepost  ").count(), 6, "{story}");

    let mut shell = tool("bash");
    shell.args(["-c", &next.replace("--duration 1m", "--duration 20s")]).current_dir(repository("."));
    // Other tests make stale writes in the shared cluster, and `audit` fails if it finds one.
    let cluster = Cluster::start(Options::default());
    output(shell.env("KUBECONFIG", &cluster.kubeconfig));
}
