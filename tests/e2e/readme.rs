//! Runs the commands of the README, in order, on a control plane that starts without Fencepost.

use std::fs;

use serde_json::json;

use crate::harness::{Cluster, Options, Shell, blocks, repository, until, yaml};

/// The texts that the test cannot run as they stand, and what it runs in their place.
const STAND_INS: [(&str, &str); 6] = [
    // `demo::` runs the first of these, and the second runs this test.
    ("make demo", "make --dry-run demo"),
    ("make test", "make --dry-run test"),
    // tests/packaged runs `cargo install`.
    ("cargo install --locked --path .", "fencepost --version"),
    ("--duration 10m", "--duration 20s"),
    (
        "--duration 2m -- bin/manager",
        r#"-- "$KUBECTL" patch backup nightly --subresource=status --type=merge -p '{"status": {"step": 1}}'"#,
    ),
    ("guard.yaml", r#""$TMPDIR/guard.yaml""#),
];

/// No pod can start without a kubelet, so `fencepost run --local` takes the Deployments' place when the README waits for
/// them. tests/installed runs the real pods.
const ROLLOUT: &str = "kubectl rollout status deployment --namespace fencepost-system\n";

/// Runs the command of a `console` block, which must fail and print the rest. An ellipsis stands for any text.
fn assert_refused(shell: &mut Shell<'_>, block: &str) {
    let (command, shown) = block.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
    until("the policy is loaded", || shell.run(&format!("{command} --dry-run=server || true")).contains("Forbidden"));
    let printed = shell.run(&format!("if {command}; then false; fi"));
    for part in shown.split(['…', '\n']) {
        assert!(printed.contains(part.trim()), "the README shows {part:?}, but the command prints:\n{printed}");
    }
}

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
    let (without_install, install) = before_pods.split_at(before_pods.find("fencepost manifests").unwrap());
    let ([guard], [refusal]) = (&blocks(&page, "yaml")[..], &blocks(&page, "console")[..]) else {
        panic!("this test knows one `yaml` block and one `console` block")
    };

    let cluster = Cluster::start(Options::default());
    cluster.define("Backup", "example.com", &json!([{"subresources": {"status": {}}}]));
    let backups = "/apis/example.com/v1/namespaces/default/backups";
    cluster.api.post(backups, &yaml("{apiVersion: example.com/v1, kind: Backup, metadata: {name: nightly}}")).ok();
    cluster.api.merge(&format!("{backups}/nightly/status"), &yaml("status: {phase: Completed}")).ok();
    let mut shell = Shell::start(&cluster);
    shell.run(&format!("IMAGE=example.com/fencepost:1\ncat >\"$TMPDIR/guard.yaml\" <<'YAML'\n{guard}YAML"));

    shell.follow(without_install);
    assert_refused(&mut shell, refusal);
    assert_eq!(cluster.api.get(&format!("{backups}/nightly"))["status"]["phase"], "Completed");

    shell.follow(install);
    shell.run("kubectl delete deployment fencepost-webhook fencepost-controller --namespace fencepost-system");
    let _fencepost = cluster.run_local();
    shell.follow(with_pods);
    assert_eq!(cluster.api.get("/apis/fencepost.dev/v1alpha1/statusguards/kueue-workloads")["spec"]["mode"], "Warn");
}
