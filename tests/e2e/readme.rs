//! Runs the commands of the README, in order, on a control plane that starts without Fencepost.

use std::fs;

use crate::harness::{Cluster, Options, Shell, blocks, repository};

/// The texts that the test cannot run as they stand, and what it runs in their place.
const STAND_INS: [(&str, &str); 5] = [
    // `demo::` runs the first of these, and the second runs this test.
    ("make demo", "make --dry-run demo"),
    ("make test", "make --dry-run test"),
    // tests/packaged runs `cargo install`.
    ("cargo install --locked --path .", "fencepost --version"),
    ("--duration 10m", "--duration 20s"),
    // `ci::` runs this on an operator.
    ("-- bin/manager", "--help"),
];

/// No pod can start without a kubelet, so `fencepost run --local` takes the Deployments' place when the README waits for
/// them. tests/installed runs the real pods.
const ROLLOUT: &str = "kubectl rollout status deployment --namespace fencepost-system\n";

#[test]
#[ignore = "needs a quiet machine: run `make test-docs`"]
fn its_commands_work() {
    let page = fs::read_to_string(repository("README.md")).unwrap();
    let mut commands = blocks(&page, "sh").concat();
    for (text, stand_in) in STAND_INS {
        assert!(commands.contains(text), "the README no longer has {text:?}");
        commands = commands.replace(text, stand_in);
    }
    let (before_pods, with_pods) = commands.split_once(ROLLOUT).unwrap();

    let cluster = Cluster::start(Options::default());
    let mut shell = Shell::start(&cluster);
    shell.run("IMAGE=example.com/fencepost");
    shell.follow(before_pods);
    shell.run("kubectl delete deployment fencepost-webhook fencepost-controller --namespace fencepost-system");
    let _fencepost = cluster.run_local();
    shell.follow(with_pods);
    assert_eq!(cluster.api.get("/apis/fencepost.dev/v1alpha1/statusguards/keda-scaledobjects")["spec"]["mode"], "Warn");
}
