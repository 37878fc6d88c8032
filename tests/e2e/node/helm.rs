//! A migration as a hook of real Helm, under each of its two waiters.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::{let_finish, manifest, printed, tag};
use crate::harness::{
    Process, Space, eventually, items,
    programs::{output, tool},
};

/// A release of a chart with the hook `migrate`, and the ConfigMap `deployed` that Helm applies after it.
struct Release {
    space: Space<'static>,
    chart: PathBuf,
    waiter: &'static str,
}

impl Release {
    fn new(waiter: &'static str) -> Self {
        let space = Space::new(&format!("helm-{waiter}"));
        space.example("migration");
        let chart = space.cluster.scratch("chart");
        let mut hook = manifest(
            "migrate",
            "metadata: {labels: {fencepost-task: migration}, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}",
        );
        hook["spec"]["template"]["spec"]["containers"][0]["image"] = "localhost/busybox:{{ .Values.tag }}".into();
        let deployed =
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: deployed}, data: {tag: '{{ .Values.tag }}'}}";
        fs::create_dir_all(chart.join("templates")).unwrap();
        fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
        fs::write(chart.join("templates/hook.yaml"), serde_saphyr::to_string(&hook).unwrap()).unwrap();
        fs::write(chart.join("templates/deployed.yaml"), format!("# The application.\n{deployed}")).unwrap();
        Self { space, chart, waiter }
    }

    fn helm(&self, verb: &str) -> Command {
        let mut helm = tool("helm");
        helm.args([verb, "app", "--debug", "--namespace", &self.space.name, &format!("--wait={}", self.waiter)]);
        helm.env("KUBECONFIG", self.space.cluster.tester_kubeconfig());
        helm
    }

    /// Starts an install or an upgrade, and does not wait for it.
    fn start(&self, verb: &str, version: &str) -> Process {
        tag(&format!("localhost/busybox:{version}"));
        let mut helm = self.helm(verb);
        Process::start(
            helm.arg(&self.chart).arg(format!("--set=tag={version}")),
            &self.space.cluster.scratch("helm.log"),
        )
    }

    /// Waits until the hook's container runs, asserts that Helm still waits for it, and returns its pod.
    #[track_caller]
    fn running_hook(&self, helm: &mut Process) -> Value {
        let (pod, _) = printed(&self.space, "job-name=migrate");
        helm.assert_running();
        pod
    }

    /// Waits until Helm exits, asserts whether it succeeded, and returns its log.
    #[track_caller]
    fn ends(mut helm: Process, succeeds: bool) -> String {
        let status = eventually("Helm exits", || helm.exited());
        assert_eq!(status.success(), succeeds, "{}", helm.log());
        helm.log()
    }

    #[track_caller]
    fn deploy_with_a_run(&self, verb: &str, version: &str) {
        let mut helm = self.start(verb, version);
        let_finish(&self.running_hook(&mut helm));
        Self::ends(helm, true);
    }

    /// The version of the application, or null if it is not deployed.
    fn deployed(&self) -> Value {
        let map = self.space.api.find(&self.space.object("configmaps", "deployed").url);
        map.unwrap_or_default()["data"]["tag"].clone()
    }
}

fn a_hook_is_awaited_skipped_run_again_and_superseded(waiter: &'static str) {
    let release = Release::new(waiter);
    let space = &release.space;

    // The hook is held, because its ConfigMap is missing.
    let mut helm = release.start("install", "one");
    space.handle(space.object("jobs", "migrate").when("exists", |_| true)).held_for("configmaps/app");
    space.config("app", "mode: a");
    let pod = release.running_hook(&mut helm);
    assert_eq!(release.deployed(), Value::Null);
    let_finish(&pod);
    let log = Release::ends(helm, true);
    // Only the legacy waiter logs this, and only for a hook. So the flag does choose how hooks are awaited.
    assert_eq!(log.contains("watching for resource changes"), waiter == "legacy", "{log}");
    assert_eq!(release.deployed(), "one");

    // A pod would never end, since nothing lets it finish.
    Release::ends(release.start("upgrade", "one"), true);

    output(&mut release.helm("uninstall"));
    release.deploy_with_a_run("install", "one");
    release.deploy_with_a_run("upgrade", "two");

    let mut helm = release.start("upgrade", "three");
    let pod = release.running_hook(&mut helm);
    space.config("app", "mode: b");
    let_finish(&pod);
    let log = Release::ends(helm, false);
    assert!(log.contains("pre-upgrade hooks failed"), "{log}");
    assert_eq!(release.deployed(), "two");

    let record = space.object("jobrecords", "migrate");
    let record = record.when("has all five", |record| items(&record["status"]["history"]).len() == 5);
    let outcomes: Value = items(&record["status"]["history"]).iter().map(|run| run["outcome"].clone()).collect();
    assert_eq!(outcomes, json!(["Succeeded", "Skipped", "Succeeded", "Succeeded", "Superseded"]));
}

#[test]
#[ignore = "needs a kubelet and Helm: run `make test-node`"]
fn under_the_watcher_a_hook_is_awaited_skipped_run_again_and_superseded() {
    a_hook_is_awaited_skipped_run_again_and_superseded("watcher");
}

#[test]
#[ignore = "needs a kubelet and Helm: run `make test-node`"]
fn under_the_legacy_waiter_a_hook_is_awaited_skipped_run_again_and_superseded() {
    a_hook_is_awaited_skipped_run_again_and_superseded("legacy");
}
