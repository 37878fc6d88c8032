//! `fencepost sandbox`

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;

use super::run;
use crate::harness::{Cluster, Options, Sandbox, Space, condition, eventually, until, yaml};

fn command(temporary: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fencepost"));
    command.arg("sandbox").env("TMPDIR", temporary);
    command
}

/// The processes that have `temporary` as their TMPDIR, which are those of one sandbox.
fn processes(temporary: &Path) -> Vec<PathBuf> {
    let variable = format!("TMPDIR={}\0", temporary.display());
    let has_it = |process: &PathBuf| {
        fs::read(process.join("environ")).is_ok_and(|all| String::from_utf8_lossy(&all).contains(&variable))
    };
    fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(has_it).collect()
}

/// The local addresses at which they listen, as the kernel prints them.
fn listeners(processes: &[PathBuf]) -> Vec<String> {
    let files = processes.iter().flat_map(|process| fs::read_dir(process.join("fd")).into_iter().flatten().flatten());
    let sockets: Vec<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    let table =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default()).concat();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[3] == "0A" && sockets.contains(&format!("socket:[{}]", row[9]).into()))
        .map(|row| row[1].to_owned())
        .collect()
}

#[test]
fn it_is_private_runs_workloads_and_guards_and_a_kill_leaves_nothing() {
    let temporary = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start_with(&mut command(temporary.path()));
    let kubeconfig = &sandbox.cluster.kubeconfig;
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(kubeconfig), mode(kubeconfig.parent().unwrap())], [0o600, 0o700]);
    let listeners = listeners(&processes(temporary.path()));
    assert!(listeners.len() == 3 && listeners.iter().all(|address| address.starts_with("0100007F:")), "{listeners:?}");

    let space = Space::existing(&sandbox.cluster, "default");
    let template = yaml("{metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}");
    let claim =
        yaml("{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}");
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "db"}}, "template": template, "volumeClaimTemplates": [claim]});
    let set = space.create("statefulsets", "db", &json!({"spec": spec}));
    let job = yaml("spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}");
    let job = space.create("jobs", "once", &job);
    set.when("is ready", |set| set["status"]["readyReplicas"] == 2);
    let claim = space.object("persistentvolumeclaims", "data-db-1");
    claim.when("is bound", |claim| claim["status"]["phase"] == "Bound");
    space.api.merge(&claim.url, &yaml("spec: {resources: {requests: {storage: 2Gi}}}")).ok();
    claim.when("has grown", |claim| claim["status"]["capacity"]["storage"] == "2Gi");
    job.when("is complete", |job| condition(job, "Complete")["status"] == "True");
    space.api.delete(&set.url).ok();
    space.object("pods", "db-0").gone();
    space.status_guard(crate::status::LATCH);
    space.widget("it", "phase: Done").patch("status: {phase: New}").refused("Conflict", "latch");
    drop(space);

    sandbox.process.signal("KILL");
    until("no process is left", || processes(temporary.path()).is_empty());
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn it_gives_the_code_of_its_command_clears_what_a_kill_left_and_ends_at_a_hangup() {
    let temporary = tempfile::tempdir().unwrap();
    let left = temporary.path().join("fencepost-sandbox-left");
    fs::create_dir(&left).unwrap();
    fs::write(left.join("lock"), "").unwrap();
    let mut first = Sandbox::start_with(&mut command(temporary.path()));
    assert!(!left.exists());

    // A second one runs beside it, and leaves it alone.
    run(command(temporary.path()).args(["--", "sh", "-c", r#"test -s "$KUBECONFIG" && exit 7"#])).says(7, &[]);
    assert!(first.cluster.api.reachable("/readyz") && first.cluster.kubeconfig.exists());

    first.process.signal("HUP");
    assert_eq!(eventually("it ends", || first.process.exited()).code(), Some(129));
    assert_eq!((processes(temporary.path()).len(), fs::read_dir(temporary.path()).unwrap().count()), (0, 0));
}

#[test]
fn without_its_programs_it_says_so_and_names_kind() {
    let temporary = tempfile::tempdir().unwrap();
    let file = temporary.path().join("file");
    fs::write(&file, "").unwrap();
    run(command(temporary.path()).env_remove("FENCEPOST_SANDBOX_BIN").env("XDG_CACHE_HOME", file))
        .says(2, &["cannot get etcd", "kind create cluster"]);
    run(command(temporary.path()).env("FENCEPOST_SANDBOX_BIN", temporary.path())).says(2, &["lacks etcd"]);
    run(command(temporary.path()).env_remove("FENCEPOST_SANDBOX_BIN").arg("--kubernetes=../1"))
        .says(2, &["no version of Kubernetes"]);
}

#[test]
fn its_etcd_starts_again_after_a_kill_with_all_that_it_had_stored() {
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("killed");
    let it = space.widget("it", "phase: Done");
    cluster.plane().restart("etcd");
    assert_eq!(it.status()["phase"], "Done");
    it.patch("status: {phase: New}").ok();
}
