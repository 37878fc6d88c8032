//! What the chart renders for ports, host networking and a proxy. Nothing is installed.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Cluster, Options, items,
    programs::{output, tool},
    repository,
};

const HOST_NETWORK: &str = "webhook.hostNetwork=true,webhook.port=9443,webhook.healthPort=9444";

fn template(values: &str) -> Command {
    let mut helm = tool("helm");
    helm.args(["template", "fencepost"]).arg(repository("manifests/chart"));
    helm.args([super::NAMESPACE, "--kube-version=1.34.0", "--set=createNamespace=true", "--set", values]);
    helm
}

struct Rendered(Vec<Value>);

impl Rendered {
    fn with(values: &str) -> Self {
        Self(serde_saphyr::from_multiple(&output(&mut template(values))).unwrap())
    }

    fn object(&self, kind: &str, name: &str) -> &Value {
        self.0.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    }

    fn deployment(&self, component: &str) -> &Value {
        &self.object("Deployment", &format!("fencepost-{component}"))["spec"]
    }

    fn container(&self, component: &str) -> &Value {
        &self.deployment(component)["template"]["spec"]["containers"][0]
    }
}

#[test]
#[ignore = "needs Helm: run `make test-chart`"]
fn the_ports_reach_the_flags_the_service_and_the_network_policy() {
    let chart = Rendered::with("webhook.port=9443,webhook.healthPort=9444,networkPolicy.apiServerCIDRs={192.0.2.0/24}");
    let webhook = chart.container("webhook");
    assert_eq!(webhook["args"], json!(["webhook", "--listen=:9443", "--health-listen=:9444"]));
    assert_eq!(
        webhook["ports"],
        json!([{"name": "health", "containerPort": 9444}, {"name": "reviews", "containerPort": 9443}])
    );
    assert_eq!(chart.container("controller")["ports"], json!([{"name": "health", "containerPort": 8080}]));
    assert_eq!(chart.object("Service", "fencepost")["spec"]["ports"][0]["targetPort"], "reviews");

    let ports = |numbers: [u16; 2]| numbers.map(|port| json!({"port": port, "protocol": "TCP"}));
    assert_eq!(
        chart.object("NetworkPolicy", "fencepost")["spec"]["ingress"],
        json!([
            {"ports": ports([8080, 9444])},
            {"ports": ports([10250, 9443]), "from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
        ])
    );
}

#[test]
#[ignore = "needs Helm: run `make test-chart`"]
fn on_the_host_network_an_update_needs_no_spare_node_unless_there_is_one_replica() {
    let chart = Rendered::with(HOST_NETWORK);
    assert_eq!(chart.deployment("webhook")["strategy"]["rollingUpdate"], json!({"maxUnavailable": 1, "maxSurge": 0}));
    assert_eq!(chart.deployment("controller"), Rendered::with("webhook.hostNetwork=false").deployment("controller"));

    let single = Rendered::with(&format!("{HOST_NETWORK},webhook.replicas=1"));
    assert_eq!(single.deployment("webhook")["strategy"]["rollingUpdate"], json!({"maxUnavailable": 0, "maxSurge": 1}));
}

#[test]
#[ignore = "needs Helm: run `make test-chart`"]
fn the_rendered_namespace_admits_a_pod_on_the_host_network_and_baseline_does_not() {
    let cluster = Cluster::start(Options::default());
    let chart = Rendered::with(HOST_NETWORK);
    let namespace = "/api/v1/namespaces/fencepost-system";
    cluster.api.post("/api/v1/namespaces", chart.object("Namespace", "fencepost-system")).ok();
    cluster.api.post(&format!("{namespace}/serviceaccounts"), chart.object("ServiceAccount", "fencepost-webhook")).ok();
    let pod = json!({"metadata": {"name": "webhook"}, "spec": chart.deployment("webhook")["template"]["spec"]});
    let create = || cluster.api.post(&format!("{namespace}/pods?dryRun=All&fieldValidation=Strict"), &pod);

    let admitted = create().ok();
    assert_eq!(admitted["spec"]["dnsPolicy"], "ClusterFirstWithHostNet");
    // The scheduler keeps two replicas apart by these.
    let host_ports: Vec<_> =
        items(&admitted["spec"]["containers"][0]["ports"]).iter().map(|port| port["hostPort"].as_u64()).collect();
    assert_eq!(host_ports, [Some(9444), Some(9443)]);

    let baseline = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    cluster.api.merge(namespace, &baseline).ok();
    crate::harness::until("Pod Security refuses the pod", || create().message().contains("hostNetwork=true"));
}

#[test]
#[ignore = "needs Helm: run `make test-chart`"]
fn both_deployments_get_the_proxy() {
    let chart = Rendered::with(r"proxy.httpsProxy=http://proxy.example.com:3128,proxy.noProxy=10.96.0.1\,.svc");
    let expected = [
        json!({"name": "HTTPS_PROXY", "value": "http://proxy.example.com:3128"}),
        json!({"name": "NO_PROXY", "value": "10.96.0.1,.svc"}),
    ];
    for component in ["webhook", "controller"] {
        assert_eq!(items(&chart.container(component)["env"])[2..], expected);
    }
}

#[test]
#[ignore = "needs Helm: run `make test-chart`"]
fn values_that_cannot_work_are_refused_by_name() {
    for (values, cause) in [
        ("webhook.hostNetwork=true", "the kubelet listens on 10250"),
        ("webhook.hostNetwork=true,webhook.port=9443,webhook.healthPort=10250", "the kubelet listens on 10250"),
        ("webhook.port=8080", "webhook.port and webhook.healthPort must differ"),
        ("webhook.port=443", "webhook/port"),
        ("webhook.healthPort=65536", "webhook/healthPort"),
        ("proxy.httpsProxy=proxy.example.com:3128", "proxy/httpsProxy"),
    ] {
        let ended = template(values).output().unwrap();
        let error = String::from_utf8_lossy(&ended.stderr);
        assert!(!ended.status.success() && error.contains(cause), "{values}: {error}");
    }
}

#[test]
#[ignore = "needs Helm: run `make test-chart`"]
fn open_reports_bring_their_flag_and_their_rights() {
    for is_enabled in [false, true] {
        let chart = Rendered::with(&format!("openReports.enabled={is_enabled}"));
        assert_eq!(items(&chart.container("controller")["args"]).contains(&json!("--open-reports")), is_enabled);
        assert_eq!(
            chart.object("ClusterRole", "fencepost-controller").to_string().contains("clusterreports"),
            is_enabled
        );
    }
}
