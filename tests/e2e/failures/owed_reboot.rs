//! A reboot that a node still owes is forgotten when a config change resets its state.

use serde_json::{Value, json};

use super::both_ways;
use crate::harness::{Object, Reply, Space, yaml};

const KEY: &str = "skyhook.nvidia.com/nodeState_machine";
const PACKAGE: &str = "tuning|1.0.0";

/// The operator sets the flag in its first write alone.
pub const FLAGGED: &str = "{config: a, stage: apply, state: in_progress, interruptPending: true}";
pub const CONFIGURING: &str = "{config: a, stage: config, state: in_progress}";
pub const FAILED: &str = "{config: a, stage: interrupt, state: erroring}";
pub const RESET: &str = "{config: b, stage: config, state: in_progress}";
pub const NO_REBOOT: &str = "{config: b, stage: config, state: complete}";
pub const REBOOTING: &str = "{config: b, stage: interrupt, state: in_progress}";
pub const REBOOTED: &str = "{config: b, stage: post-interrupt, state: complete}";

/// A node whose operator keeps the state of its packages as JSON in an annotation.
pub struct Node(pub Object);

impl Node {
    pub fn new(space: &Space<'_>) -> Self {
        let node =
            json!({"metadata": {"name": space.name, "labels": {"test": space.name}}, "spec": {"unschedulable": true}});
        Self(space.create_global("/api/v1/nodes", &node))
    }

    pub fn entry(&self) -> Value {
        let node = self.0.get();
        let packages = node["metadata"]["annotations"][KEY].as_str().unwrap_or("{}");
        serde_json::from_str::<Value>(packages).unwrap()[PACKAGE].take()
    }

    /// The patch that sets the package's entry.
    pub fn patch(entry: &str) -> Value {
        let mut packages = json!({PACKAGE: yaml(entry)});
        packages.sort_all_objects();
        json!({"metadata": {"annotations": {KEY: packages.to_string()}}})
    }

    fn set(&self, entry: &str) -> Reply {
        self.0.api.call("PATCH", &self.0.url, "application/strategic-merge-patch+json", &Self::patch(entry))
    }
}

#[test]
fn an_owed_reboot_that_the_operator_has_flagged_is_kept_through_a_config_reset() {
    let endings = both_ways("owed-reboot", |space| {
        let node = Node::new(space);
        for entry in [FLAGGED, CONFIGURING, FAILED] {
            node.set(entry).ok();
        }
        // A change that needs no reboot resets the state.
        node.set(RESET).ok();
        let owed = node.entry()["interruptPending"] == true;
        if owed {
            node.set(REBOOTING).ok();
            node.set(REBOOTED).ok();
        } else {
            node.set(NO_REBOOT).ok();
        }
        assert_eq!(node.entry()["interruptPending"], Value::Null);
        owed
    });
    assert_eq!(endings, [false, true]);
}
