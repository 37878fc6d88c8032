//! `provoke --sample` finds the bug of an operator in each framework, and nothing in its corrected twin.
//!
//! Between them the operators have random names and passwords, times, a rising counter, periodic requeues, leader election,
//! a slow start and an admission webhook.

use std::{fs, path::PathBuf, process::Command};

use fencepost_sandbox::{Folder, ReservedAddress};
use serde_json::Value;

use super::built;
use crate::{
    commands::{Ran, run},
    harness::{Process, eventually, repository, until},
};

/// How many trials a corrected operator gets. Its twin's bug shows within these.
const TRIALS: usize = 8;

#[derive(Clone, Copy)]
pub enum Subject {
    Pool,
    Tenant,
    Reboots,
}

pub struct Search {
    subject: Subject,
    folder: Folder,
    webhook: ReservedAddress,
}

impl Search {
    pub fn of(subject: Subject) -> Self {
        Self { subject, folder: Folder::new().unwrap(), webhook: ReservedAddress::new().unwrap() }
    }

    pub fn out(&self, file: &str) -> PathBuf {
        self.folder.join("out").join(file)
    }

    fn provoke(&self, flags: &[&str], is_corrected: bool) -> Command {
        let program = PathBuf::from(env!("CARGO_BIN_EXE_fencepost"));
        let effects = self.folder.join("effects");
        let port = self.webhook.get().port().to_string();
        let mut command = Command::new(&program);
        command
            .current_dir(repository("tests/clients"))
            .env("CORRECTED", is_corrected.to_string())
            .env("EFFECTS", &effects);
        command
            .args(["provoke", "-o", "json", "--sandbox", "--apply", "widgets.yaml", "--effects"])
            .arg(effects)
            .args(flags);
        match self.subject {
            Subject::Pool => {
                command.envs([
                    ("OPERATOR", "pool"),
                    ("NAMESPACE", "default"),
                    ("POD_NAME", "pool-0"),
                    ("WEBHOOK_PORT", &port),
                ]);
                command.args(["--apply", "controller-runtime/webhook.yaml", "--webhook-port", &port, "--"]);
                command.arg(built(repository("target/clients/controller-runtime")))
            }
            Subject::Tenant => {
                let tenant = built(program.with_file_name("examples/kube-rs-tenant"));
                command.args(["--", "sh", "-c", r#"sleep 1; exec "$0""#]).arg(tenant)
            }
            Subject::Reboots => {
                command.arg("--").arg(built(repository("target/clients/venv/bin/kopf")));
                command
                    .args(["run", "--standalone", "--all-namespaces", "kopf/reboots.py"])
                    .env("PYTHONDONTWRITEBYTECODE", "1")
            }
        };
        command
    }

    fn with_sample(&self, flags: &[&str], is_corrected: bool) -> Command {
        let out = self.out("");
        self.provoke(&[&["--sample", "widget.yaml", "--out", out.to_str().unwrap()], flags].concat(), is_corrected)
    }

    /// Returns the report.
    pub fn search(&self, flag: &str, is_corrected: bool) -> Value {
        run(&mut self.with_sample(&[flag], is_corrected)).says(i32::from(!is_corrected), &[]).report()
    }

    pub fn replay(&self, flags: &[&str], is_corrected: bool) -> Ran {
        run(&mut self
            .provoke(&[&["--replay", self.out("1/trial.yaml").to_str().unwrap()], flags].concat(), is_corrected))
    }
}

fn finds(subject: Subject, harm: &str, on_the_page: &[&str]) -> Search {
    let search = Search::of(subject);
    let report = search.search("--fail-fast", false);
    assert_eq!(report["findings"][0]["harm"], harm, "{report:#}");
    let page = fs::read_to_string(search.out("1/README.md")).unwrap();
    assert!(on_the_page.iter().chain(&["--replay"]).all(|text| page.contains(text)), "{page}");
    assert!(fs::read_to_string(search.out("junit.xml")).unwrap().contains(r#"failures="1""#));
    assert!(search.out("logs/001-clean.log").is_file());
    search.replay(&[], false).says(1, &[harm]);
    search
}

fn is_cured_by(search: &Search, rule: &str) {
    let path = search.out("1/guard.yaml");
    let guard = fs::read_to_string(&path).unwrap();
    assert!(guard.contains(rule) && guard.contains("mode: Warn"), "{guard}");
    search.replay(&["-f", path.to_str().unwrap(), "--enforce"], false).says(0, &[]);
}

/// It goes by a count, so that a busy machine tests no less. The benchmark searches for longer.
fn passes(subject: Subject) {
    let search = Search::of(subject);
    let mut provoke = Process::start(&mut search.with_sample(&[], true), &search.folder.join("log"));
    for count in 1..=TRIALS {
        until("one more trial has run", || {
            let trials = fs::read_to_string(search.out("logs/trials.txt")).unwrap_or_default();
            provoke.exited().is_some() || trials.lines().count() >= count
        });
    }
    if provoke.exited().is_none() {
        provoke.signal("INT");
    }
    assert_eq!(eventually("it ends", || provoke.exited()).code(), Some(0), "{}", provoke.log());
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_controller_runtime_operator_with_a_webhook_deletes_a_member_that_is_in_use() {
    let search = finds(
        Subject::Pool,
        "ExtraDelete",
        &["configmaps default/shop-1: deleted it", "Streaming lists rule this out"],
    );
    search.replay(&[], true).says(0, &[]);
    is_cured_by(&search, r#"operator: "LessThan", valueFrom: {path: "/spec/size", of: "Owner"}"#);
}

#[test]
#[ignore = "needs its example: run `make test-clients`"]
fn a_kube_rs_operator_makes_a_second_child_under_a_random_name() {
    // `unique` would refuse the second child, and the operator would then record its name all the same.
    let on_the_page = ["is created too often", "A guard was tried", "Give the child a fixed name"];
    assert!(!finds(Subject::Tenant, "ExtraCreate", &on_the_page).out("1/guard.yaml").exists());
}

#[test]
#[ignore = "needs kopf: run `make test-clients`"]
fn a_kopf_operator_reboots_twice() {
    let on_the_page = ["reboot shop for size", "The operator is killed", "No rule was found", "Claim before you act"];
    assert!(!finds(Subject::Reboots, "RepeatedEffect", &on_the_page).out("1/guard.yaml").exists());
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_corrected_controller_runtime_operator_passes() {
    passes(Subject::Pool);
}

#[test]
#[ignore = "needs its example: run `make test-clients`"]
fn the_corrected_kube_rs_operator_passes() {
    passes(Subject::Tenant);
}

#[test]
#[ignore = "needs kopf: run `make test-clients`"]
fn the_corrected_kopf_operator_passes() {
    passes(Subject::Reboots);
}
