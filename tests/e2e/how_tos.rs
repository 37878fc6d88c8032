//! Runs the `sh` blocks of the tutorial and of the how-tos. `make test-docs` runs those that need no containers, and
//! `make test-node` runs all.
//!
//! Some pages' guards select Jobs in every namespace, so no other test may run at the same time.

use std::fs;

use crate::{
    harness::{Cluster, Shell, blocks, repository},
    node::tag,
};

/// Runs a page, which must use each of `verbs` of `fencepost`.
fn follow(page: &str, verbs: &[&str]) {
    let text = fs::read_to_string(repository("docs").join(page)).unwrap();
    let blocks = blocks(&text, "sh");
    for verb in verbs {
        assert!(blocks.concat().contains(&format!("\nfencepost {verb} ")), "{page} does not run `fencepost {verb}`");
    }
    let cluster = Cluster::shared();
    if text.contains("busybox") {
        for version in ["1.36", "1.37"] {
            tag(&format!("docker.io/library/busybox:{version}"));
        }
    }
    let mut shell = Shell::start(cluster);
    for block in blocks {
        shell.follow(block);
    }
}

#[test]
#[ignore = "needs a kubelet and Helm: run `make test-node`"]
fn migrations() {
    follow("how-to-migrations.md", &["adopt", "explain", "rerun"]);
}

#[test]
#[ignore = "needs a kubelet: run `make test-node`"]
fn firmware() {
    follow("how-to-firmware.md", &["approve", "explain", "rerun"]);
}

#[test]
#[ignore = "needs a kubelet: run `make test-node`"]
fn operator_jobs() {
    follow("how-to-operator-jobs.md", &["explain", "rerun"]);
}

#[test]
#[ignore = "needs a quiet cluster: run `make test-docs`"]
fn volumes() {
    follow("how-to-volumes.md", &[]);
}

#[test]
#[ignore = "needs a quiet cluster: run `make test-docs`"]
fn tutorial() {
    follow("tutorial.md", &["audit", "suggest", "check"]);
}
