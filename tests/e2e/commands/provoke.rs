//! The proxy of `provoke`. COMMAND only hands over its kubeconfig, and the test plays the operator.

use std::{fs, path::PathBuf, process::Command};

use futures::StreamExt;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::run;
use crate::harness::{Api, Cluster, Options, Provoked, Space, block_on, eventually, items, until};

/// Starts a process that ignores SIGTERM, and writes down its ID and the kubeconfig.
const SCRIPT: &str =
    r#"(trap '' TERM; exec sleep 1000) & echo $! >"$0.pid"; cp "$KUBECONFIG" "$0.new"; mv "$0.new" "$0"; wait"#;

pub(super) fn start(space: &Space<'_>, flags: &[&str]) -> (Provoked, PathBuf) {
    let kubeconfig = space.cluster.scratch("kubeconfig");
    let run = Provoked::start(space.cluster, flags, Command::new("sh").args(["-c", SCRIPT]).arg(&kubeconfig));
    until("COMMAND has started", || kubeconfig.exists());
    (run, kubeconfig)
}

/// Reads an answer to its end, or to the end of `marker`.
fn read(api: &Api, url: &str, accept: &str, marker: Option<&[u8]>) -> Vec<u8> {
    let request = Request::get(url).header("Accept", accept).body(Vec::new().into()).unwrap();
    block_on(async {
        let mut body = api.client.send(request).await.unwrap().into_body().into_data_stream();
        let mut bytes = Vec::new();
        while let Some(chunk) = body.next().await {
            bytes.extend(chunk.unwrap());
            if let Some(end) = marker.and_then(|marker| Some(memchr::memmem::find(&bytes, marker)? + marker.len())) {
                return bytes[..end].to_vec();
            }
        }
        assert_eq!(marker, None, "{}", String::from_utf8_lossy(&bytes));
        bytes
    })
}

#[test]
fn a_write_for_an_old_generation_is_found_and_a_refused_one_is_not() {
    let space = Space::new("provoke");
    let recording = space.cluster.scratch("recording.jsonl");
    let (mut run, kubeconfig) = start(&space, &["--show-values", "--record", recording.to_str().unwrap()]);
    let widget = space.widget("it", "phase: New");
    let operator = widget.by(&Api::connect(&kubeconfig));
    operator.patch("{metadata: {generation: 1}, status: {phase: Checking}}").ok();
    until("provoke watches Widgets", || fs::read_to_string(&recording).unwrap().contains("Checking"));

    let read = operator.get()["metadata"].take();
    widget.patch("spec: {size: 2}").ok();
    until("provoke has seen the edit", || fs::read_to_string(&recording).unwrap().contains(r#""size":2"#));
    operator.write(&json!({"metadata": read, "status": {"phase": "Ready"}})).refused("Conflict", "modified");
    operator.patch("{metadata: {generation: 1}, status: {phase: Checking}}").ok();
    assert!(!run.has_said("Found"), "neither write has changed anything");
    operator.patch("{metadata: {generation: 1}, status: {phase: Ready}}").ok();

    let report = run.interrupt(1);
    let [finding] = items(&report["findings"]) else { panic!("{report:#}") };
    assert_eq!(finding["violations"][0]["rule"], "fresh");
    let timeline = finding["timeline"].to_string();
    for step in ["it at generation 1", "/spec/size from nothing to 2", r#"from \"Checking\" to \"Ready\""#] {
        assert!(timeline.contains(step), "no {step:?} in {timeline}");
    }
}

#[test]
fn a_write_whose_body_cannot_be_read_is_not_called_clean() {
    let space = Space::new("provoke");
    let (mut run, kubeconfig) = start(&space, &[]);
    let proxy = Api::connect(&kubeconfig);
    let widget = space.widget("it", "step: 0");
    widget.by(&proxy).patch("status: {step: 1}").ok();
    // Unlike CBOR, which is as unreadable, every API server takes this.
    let body = b"{\"status\": {\"step\": \"\xff\"}}";
    let request = Request::patch(&widget.status_url).header("Content-Type", "application/merge-patch+json");
    block_on(proxy.client.request_text(request.body(body.to_vec()).unwrap())).unwrap();
    let summary = run.interrupt(2)["summary"].take();
    assert_eq!([&summary["judgedWrites"], &summary["unjudgedWrites"]], [1, 1], "{summary}");
}

#[test]
fn in_a_pod_command_keeps_the_variables_of_one_and_they_name_the_proxy() {
    let script =
        r#"grep -c "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT" "$KUBECONFIG" | sed s/^/found=/"#;
    let mut command = Cluster::shared().command(&["provoke", "--", "sh", "-c", script]);
    command.env("KUBERNETES_SERVICE_HOST", "cluster.invalid").env("KUBERNETES_SERVICE_PORT", "443");
    run(&mut command).says(2, &["found=1"]);
}

#[test]
fn protobuf_streaming_lists_and_upgraded_connections_pass_untouched() {
    let cluster = Cluster::start(Options { streaming_lists: true, ..Options::default() });
    let space = cluster.space("provoke");
    let (mut run, kubeconfig) = start(&space, &[]);
    let proxy = Api::connect(&kubeconfig);
    let direct = &space.cluster.admin;
    space.config("it", "key: value");
    let maps = space.url("configmaps");
    let protobuf = "application/vnd.kubernetes.protobuf";
    let watch = format!("{maps}?watch=true&timeoutSeconds=200&fieldSelector=metadata.name=it");

    let [through, expected] = [&proxy, direct].map(|api| read(api, &format!("{maps}/it"), protobuf, None));
    assert!(through == expected && through.starts_with(b"k8s\0"));
    // Each stream is read up to its marker, since later bytes depend on what else the cluster writes.
    let starts = |url: &str, accept, marker: &[u8]| [&proxy, direct].map(|api| read(api, url, accept, Some(marker)));
    let [through, expected] = starts(&watch, protobuf, b"value");
    assert!(through == expected && through.windows(5).any(|bytes| bytes == b"ADDED"));
    let streaming =
        format!("{watch}&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true");
    let [through, expected] = starts(&streaming, "application/json", b"k8s.io/initial-events-end");
    assert_eq!(through.split(|byte| *byte == b'\n').next(), expected.split(|byte| *byte == b'\n').next());

    let upgrade = Request::get(&watch).header("Connection", "Upgrade").header("Upgrade", "websocket");
    let upgrade = upgrade.header("Sec-WebSocket-Version", "13").header("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==");
    block_on(async {
        let request = upgrade.header("Origin", "https://localhost").body(Vec::new().into()).unwrap();
        let response = proxy.client.send(request).await.unwrap();
        assert_eq!(response.status(), StatusCode::SWITCHING_PROTOCOLS);
        let mut socket = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
        let mut frames = Vec::new();
        while !String::from_utf8_lossy(&frames).contains(r#""key":"value""#) {
            assert_ne!(socket.read_buf(&mut frames).await.unwrap(), 0);
        }
    });

    let mut config: Value = serde_json::from_str(&fs::read_to_string(&kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"]["token"] = json!("a guess");
    fs::write(&kubeconfig, config.to_string()).unwrap();
    assert_eq!(Api::connect(&kubeconfig).call("GET", &maps, "application/json", &Value::Null).code, 401);
    assert!(run.interrupt(2)["summary"]["notes"].to_string().contains("COMMAND wrote nothing"));
}

#[test]
fn after_a_restart_only_a_list_that_accepts_any_version_is_old() {
    let space = Space::new("provoke");
    let recording = space.cluster.scratch("recording.jsonl");
    let (mut run, kubeconfig) = start(&space, &["--record", recording.to_str().unwrap()]);
    let proxy = Api::connect(&kubeconfig);
    let widget = space.widget("it", "step: 0");
    let _watch = proxy.record(&space.url("widgets"));
    until("provoke watches Widgets", || !fs::read_to_string(&recording).unwrap().is_empty());
    widget.patch("spec: {size: 2}").ok();
    widget.by(&proxy).patch("status: {step: 1}").ok();
    run.says("Restarting COMMAND on the cluster as it was");

    let step = |query| proxy.list(&format!("{}{query}", space.url("widgets")))[0]["status"]["step"].take();
    assert_eq!([step("?resourceVersion=0"), step("")], [0, 1]);
    assert_eq!(run.interrupt(0)["summary"]["restarts"], 1);
}

#[test]
fn no_process_of_command_outlives_it_even_if_it_is_killed() {
    let space = Space::new("provoke");
    for signal in ["INT", "KILL"] {
        let (mut run, kubeconfig) = start(&space, &[]);
        let id = fs::read_to_string(kubeconfig.with_extension("pid")).unwrap();
        let is_running = || {
            let state = Command::new("ps").args(["-o", "state=", "-p", id.trim()]).output().unwrap().stdout;
            state.trim_ascii().first().is_some_and(|state| *state != b'Z')
        };
        assert!(is_running());
        run.process.signal(signal);
        eventually("provoke ends", || run.process.exited());
        until("the process has ended", || !is_running());
    }
}

#[test]
fn it_says_why_it_cannot_run_or_has_judged_nothing() {
    let cluster = Cluster::shared();
    let provoke = |arguments: &[&str]| run(cluster.command(&["provoke"]).args(arguments));
    provoke(&["--duration=1s", "--", "sleep", "1000"]).says(2, &["never called the proxy", "0 findings"]);
    provoke(&["--", "sh", "-c", "exit 3"]).says(2, &["COMMAND ended early, with exit status: 3"]);
    provoke(&["--", "no-such-operator"]).says(2, &["cannot start no-such-operator"]);
    let unserved = crate::harness::repository("manifests/guards/velero-restores.yaml");
    provoke(&["-f", unserved.to_str().unwrap(), "--", "true"]).says(2, &["no resource \"restores."]);

    // It refuses before it connects, so nothing is sent to this name.
    let remote = cluster.scratch("kubeconfig");
    fs::write(&remote, fs::read_to_string(&cluster.kubeconfig).unwrap().replace("127.0.0.1", "production.invalid"))
        .unwrap();
    provoke(&["--kubeconfig", remote.to_str().unwrap(), "--", "true"]).says(2, &["production.invalid", "--context"]);
}
