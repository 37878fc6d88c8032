//! The examples in manifests/examples, against controller-runtime operators that have each failure.
//!
//! The tests also check that the operators send the patches which `make demo` plays.

mod early_hash;
mod long_reconcile;
mod owed_reboot;
mod stale_read;
mod superseded_job;

use std::{fs, path::PathBuf};

use serde_json::Value;

use super::{Client, Operator};
use crate::harness::{Space, eventually, repository};

/// Which halves of a fix are in place.
#[derive(Clone, Copy)]
struct Fix {
    /// The example's guards are in force.
    guarded: bool,
    /// The operator has the lines that docs/operators.md asks for.
    modified: bool,
}

const NOTHING: Fix = Fix { guarded: false, modified: false };
const GUARD: Fix = Fix { guarded: true, modified: false };
const LINES: Fix = Fix { guarded: false, modified: true };
const BOTH: Fix = Fix { guarded: true, modified: true };

/// A namespace for the example and the operator of one name.
struct Trial {
    name: &'static str,
    fix: Fix,
    space: Space<'static>,
    lag: PathBuf,
}

impl Trial {
    fn new(name: &'static str, fix: Fix) -> Self {
        let space = Space::new(name);
        if fix.guarded {
            space.example(name);
        }
        Self { name, fix, lag: space.cluster.scratch("lag"), space }
    }

    /// Starts the operator, and waits until its cache is filled.
    fn start(&self) -> Operator {
        let mut command = Client::ControllerRuntime.command(&self.space);
        command.env("OPERATOR", self.name).env("MODIFIED", self.fix.modified.to_string()).env("LAG", &self.lag);
        let operator = Operator::start(&self.space, &mut command);
        operator.logs(&["Starting workers"]);
        operator
    }

    /// Keeps the events of `resource` out of the operator's cache.
    fn lag(&self, resource: &str) {
        fs::write(self.lag.with_extension(resource), "").unwrap();
    }

    fn catch_up(&self, resource: &str) {
        fs::remove_file(self.lag.with_extension(resource)).unwrap();
    }
}

impl Operator {
    /// The patches that have been answered so far, each with its status code and without its optimistic lock.
    fn patches(&self) -> Vec<(u16, Value)> {
        let parse = |line: &str| {
            let (code, body) = line.strip_prefix("patched ")?.split_once(' ')?;
            let mut patch: Value = serde_json::from_str(body).ok()?;
            if patch["metadata"]["resourceVersion"].is_string() {
                patch.as_object_mut()?.remove("metadata");
            }
            Some((code.parse().ok()?, patch))
        };
        self.0.log().lines().filter_map(parse).collect()
    }

    /// Waits until the operator has sent this very patch, and returns the status code of the first answer.
    #[track_caller]
    fn sends(&self, patch: &Value) -> u16 {
        eventually(&format!("the operator sends {patch}"), || {
            self.patches().into_iter().find(|(_, sent)| sent == patch).map(|(code, _)| code)
        })
    }
}

/// Counts the lines inside the blocks `if modified { … }` of Go code, which gofmt has indented.
fn modified_lines(source: &str) -> usize {
    let mut lines = source.lines();
    let mut count = 0;
    while let Some(line) = lines.next() {
        if let Some(indent) = line.strip_suffix("if modified {") {
            count += lines.by_ref().take_while(|line| line.strip_prefix(indent) != Some("}")).count();
        }
    }
    count
}

#[test]
fn the_docs_count_the_lines_that_each_operator_needs() {
    let page = fs::read_to_string(repository("docs/operators.md")).unwrap();
    for name in ["long_reconcile", "early_hash", "superseded_job", "node_state", "owed_reboot", "stale_read"] {
        let file = format!("tests/clients/controller-runtime/{name}.go");
        let link = format!("[{}](../{file}) |", modified_lines(&fs::read_to_string(repository(&file)).unwrap()));
        assert!(page.contains(&link), "the table in docs/operators.md lacks {link}");
    }
    for name in ["long-reconcile", "superseded-job", "node-state"] {
        let source = repository(&format!("tests/clients/controller-runtime/{}.go", name.replace('-', "_")));
        let needs = format!("needs {} line", modified_lines(&fs::read_to_string(source).unwrap()));
        let example = fs::read_to_string(repository(&format!("manifests/examples/{name}.yaml"))).unwrap();
        assert!(example.lines().next().unwrap().contains(&needs), "{name}.yaml must begin by saying that it {needs}");
    }
}
