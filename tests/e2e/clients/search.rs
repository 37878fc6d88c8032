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
    harness::{items, repository},
};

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

    pub fn provoke(&self, flags: &[&str], is_corrected: bool) -> Ran {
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
        run(&mut command)
    }

    /// Returns the report.
    pub fn search(&self, flag: &str, is_corrected: bool) -> Value {
        let ran =
            self.provoke(&["--sample", "widget.yaml", "--out", self.out("").to_str().unwrap(), flag], is_corrected);
        ran.says(i32::from(!is_corrected), &[]).json()
    }

    pub fn replay(&self, flags: &[&str], is_corrected: bool) -> Ran {
        self.provoke(&[&["--replay", self.out("1/trial.yaml").to_str().unwrap()], flags].concat(), is_corrected)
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

fn passes(subject: Subject) {
    let report = Search::of(subject).search("--duration=75s", true);
    assert!(items(&report["findings"]).is_empty() && report["summary"]["trials"].as_u64() >= Some(3), "{report:#}");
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
    let search = finds(Subject::Tenant, "ExtraCreate", &["configmaps default/shop-* is created 2 times"]);
    is_cured_by(&search, "unique:");
}

#[test]
#[ignore = "needs kopf: run `make test-clients`"]
fn a_kopf_operator_reboots_twice() {
    let on_the_page =
        ["reboot shop for size 2", "killed just before", "the operator must change", "Claim before you act"];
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
