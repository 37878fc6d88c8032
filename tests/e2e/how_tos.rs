//! Runs the `sh` blocks of the tutorial and of the how-tos. A page runs in `fencepost sandbox`, unless it needs a
//! real container. `make test-node` runs those.

use std::fs;

use crate::{
    harness::{Cluster, Sandbox, Shell, blocks, repository},
    node::tag,
};

fn with_node() -> &'static Cluster {
    for version in ["1.36", "1.37"] {
        tag(&format!("docker.io/library/busybox:{version}"));
    }
    Cluster::shared()
}

/// Runs a page, which must use each of `verbs` of `fencepost`.
fn follow(page: &str, verbs: &[&str]) {
    let text = fs::read_to_string(repository("docs").join(page)).unwrap();
    let blocks = blocks(&text, "sh");
    for verb in verbs {
        assert!(blocks.concat().contains(&format!("\nfencepost {verb} ")), "{page} does not run `fencepost {verb}`");
    }
    let sandbox = (!text.contains("busybox")).then(Sandbox::start);
    let cluster = sandbox.as_ref().map_or_else(|| with_node(), |sandbox| &sandbox.cluster);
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
fn volumes() {
    follow("how-to-volumes.md", &[]);
}

#[test]
fn tutorial() {
    follow("tutorial.md", &["audit", "suggest", "check"]);
}
