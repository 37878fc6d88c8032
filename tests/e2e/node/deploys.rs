//! A migration under real Helm, and real `kubectl apply`.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{let_finish, manifest, printed};
use crate::harness::{
    JobHandle, Space, items,
    programs::{output, tool},
};

/// Makes the node's one image known by a second name too.
fn tag(image: &str) {
    let socket = format!("{}/containerd.sock", std::env::var("LAB").expect("run this inside tests/node-cluster"));
    output(tool("ctr").args([
        "-a",
        &socket,
        "-n",
        "k8s.io",
        "images",
        "tag",
        "--force",
        "localhost/busybox:lab",
        image,
    ]));
}

#[test]
#[ignore = "needs a kubelet and Helm: run `make test-node`"]
fn a_helm_hook_runs_once_for_each_image_and_config_and_fails_if_its_config_changes() {
    let space = Space::new("helm");
    space.example("migration");
    space.config("app", "mode: a");
    let chart = space.cluster.scratch("chart");
    let mut hook = manifest(
        "migrate",
        "metadata: {labels: {fencepost-task: migration}, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}",
    );
    hook["spec"]["template"]["spec"]["containers"][0]["image"] = "localhost/busybox:{{ .Values.tag }}".into();
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    fs::write(chart.join("templates/hook.yaml"), serde_saphyr::to_string(&hook).unwrap()).unwrap();

    // Deploys, and if the hook is expected to run, does `meanwhile` and lets it finish.
    let deploy = |version: &str, meanwhile: Option<&dyn Fn()>| {
        tag(&format!("localhost/busybox:{version}"));
        let mut helm: Command = tool("helm");
        helm.args([
            "upgrade",
            "--install",
            "app",
            "--timeout=60s",
            "--namespace",
            &space.name,
            "--set",
            &format!("tag={version}"),
        ])
        .arg(&chart);
        std::thread::scope(|scope| {
            let helm = scope.spawn(move || helm.output().unwrap());
            if let Some(meanwhile) = meanwhile {
                let (pod, _) = printed(&space, "job-name=migrate");
                meanwhile();
                let_finish(&pod);
            }
            let helm = helm.join().unwrap();
            if helm.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&helm.stderr).into_owned()) }
        })
    };
    assert_eq!(deploy("one", Some(&|| {})), Ok(()));
    assert_eq!(deploy("one", None), Ok(()));
    assert_eq!(deploy("two", Some(&|| {})), Ok(()));
    let error = deploy("three", Some(&|| space.config("app", "mode: b"))).unwrap_err();
    assert!(error.contains("pre-upgrade hooks failed"), "{error}");

    let record = space
        .object("jobrecords", "migrate")
        .when("has all four", |record| items(&record["status"]["history"]).len() == 4);
    let outcomes: Value = items(&record["status"]["history"]).iter().map(|run| run["outcome"].clone()).collect();
    assert_eq!(outcomes, json!(["Succeeded", "Skipped", "Succeeded", "Superseded"]));
}

#[test]
#[ignore = "needs kubectl: run `make test-node`"]
fn kubectl_apply_of_a_held_or_settled_job_changes_nothing() {
    let space = Space::new("kubectl-apply");
    space.example("firmware");
    space.config("app", "mode: a");
    let file = space.cluster.scratch("job.json");
    fs::write(&file, Space::job_manifest("it", "metadata: {labels: {fencepost-task: firmware, node: a}}").to_string())
        .unwrap();
    let apply = || {
        output(
            tool("kubectl")
                .args(["apply", "--as=tester", "--as-group=system:masters", "--namespace", &space.name, "--filename"])
                .arg(&file),
        )
    };
    apply();
    let job = space.handle(space.object("jobs", "it").get());
    let held = job.held_for("approval");
    assert_eq!((apply().trim(), job.get()), ("job.batch/it unchanged", held.clone()));
    job.up_to_date("False");
    job.record.write(&json!({"spec": {"approvedPlanHash": JobHandle::stamp(&held, "plan-hash")}})).ok();
    let settled = job.succeed().settles_as("Succeeded");
    assert_eq!((apply().trim(), job.get()), ("job.batch/it unchanged", settled));
}
