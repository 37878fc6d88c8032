//! Runs the commands of the how-to for CI.

use std::fs;

use crate::harness::{Cluster, Options, Shell, blocks, items, repository, yaml};

#[test]
#[ignore = "needs a quiet machine: run `make test-docs`"]
fn its_commands_work_and_the_workflow_has_the_same_search() {
    let page = fs::read_to_string(repository("docs/how-to-ci.md")).unwrap();
    let commands = blocks(&page, "sh").concat();
    let workflow = yaml(blocks(&page, "yaml")[0]);
    let mut steps = items(&workflow["jobs"]["races"]["steps"]).iter().filter_map(|step| step["run"].as_str());
    let (search, _) = steps.find(|step| step.starts_with("fencepost")).unwrap().split_once(" --out").unwrap();
    assert!(commands.contains(search), "the page does not run {search}");

    let cluster = Cluster::start(Options::default());
    Shell::start(&cluster).follow(&commands);
}
