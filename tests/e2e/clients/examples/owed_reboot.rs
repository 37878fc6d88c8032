//! A reboot fails, and then come two changes that need none.

use serde_json::json;

use super::{BOTH, GUARD, Trial};
use crate::{
    clients::Endpoint,
    failures::owed_reboot::{CONFIGURING, FAILED, FLAGGED, NO_REBOOT, Node, REBOOTED, REBOOTING, RESET},
    harness::{merged, until},
};

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_reboot_happens_once_only_with_the_guard_and_the_operators_own_flag_together() {
    for (fix, writes, expected) in [
        (GUARD, &[FAILED, RESET, NO_REBOOT][..], [0, 0]),
        (BOTH, &[FLAGGED, CONFIGURING, FAILED, RESET, REBOOTING, REBOOTED][..], [1, 0]),
    ] {
        let trial = Trial::new("owed-reboot", fix);
        let endpoint = Endpoint::new();
        let node = Node::new(&trial.space);
        let spec = json!({"spec": {"node": node.0.name(), "tuning": "a", "reboot": true}});
        let machine = trial.space.create("widgets", "machine", &merged(endpoint.spec(), &spec));
        let operator = trial.start();
        endpoint.check().answer("the node cannot be drained");
        until("the reboot has failed", || node.entry()["state"] == "erroring");

        let reboots = ["b", "c"].map(|tuning| {
            machine.write(&json!({"spec": {"tuning": tuning, "reboot": false}})).ok();
            let mut reboots = 0;
            until("the change is complete", || {
                if let Some(reboot) = endpoint.waiting() {
                    reboots += 1;
                    reboot.answer("");
                }
                let entry = node.entry();
                entry["config"] == tuning && entry["state"] == "complete"
            });
            reboots
        });
        assert_eq!(reboots, expected);
        for entry in writes {
            assert_eq!(operator.sends(&Node::patch(entry)), 200);
        }
    }
}
