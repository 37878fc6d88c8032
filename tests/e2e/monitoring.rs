//! The alerts and the dashboard, against what a real Prometheus scrapes from a real Fencepost.

use std::fs;

use serde_json::{Value, json};

use crate::{
    harness::{
        Cluster, Direct, Fencepost, Options, Process, Protocol, documents, items, programs::tool, repository, until,
    },
    status::LATCH,
};

const ALERTS: &str = "manifests/chart/files/alerts.yaml";

struct Prometheus {
    address: String,
    _process: Process,
}

impl Prometheus {
    fn scraping(cluster: &Cluster, fencepost: &Fencepost) -> Self {
        let address = cluster.reserve_address();
        let config = cluster.scratch("prometheus.yaml");
        let settings = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [repository(ALERTS)],
            "scrape_configs": [{"job_name": "fencepost", "static_configs": [{"targets": [fencepost.health.get()]}]}],
        });
        fs::write(&config, settings.to_string()).unwrap();
        let mut command = tool("prometheus");
        command.args(["--web.listen-address", &address]).arg("--config.file").arg(config);
        command.arg("--storage.tsdb.path").arg(cluster.scratch("tsdb"));
        let mut process = Process::start(&mut command, &cluster.scratch("prometheus.log"));
        until("Prometheus is ready", || {
            process.assert_running();
            ureq::get(format!("http://{address}/-/ready")).call().is_ok()
        });
        Self { address, _process: process }
    }

    fn query(&self, expression: &str) -> Vec<Value> {
        let reply = ureq::get(format!("http://{}/api/v1/query", self.address)).query("query", expression).call();
        let body = reply.unwrap_or_else(|error| panic!("{expression}: {error}")).into_body().read_to_string().unwrap();
        items(&serde_json::from_str::<Value>(&body).unwrap()["data"]["result"]).to_vec()
    }

    /// Whether each selector in the expression finds a series, and those series have each label that it names.
    fn knows(&self, expression: &str) -> bool {
        let mut labels = between(expression, "by (", ")").flat_map(|list| list.split(", ")).collect::<Vec<_>>();
        // A matcher such as `!=` also passes a series that lacks the label.
        let matchers = between(expression, "{", "}").flat_map(|list| list.split(", "));
        labels.extend(matchers.map(|matcher| matcher.split(['=', '!']).next().unwrap()));
        let mut series = Vec::new();
        for (start, _) in expression.match_indices("fencepost_") {
            let rest = &expression[start..];
            let name = rest.split(['{', '[', ')', ' ']).next().unwrap();
            let has_matchers = rest[name.len()..].starts_with('{');
            let found = self.query(if has_matchers { &rest[..=rest.find('}').unwrap()] } else { name });
            if found.is_empty() {
                return false;
            }
            series.extend(found);
        }
        !series.is_empty() && labels.iter().all(|label| series.iter().any(|one| one["metric"][label].is_string()))
    }
}

fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split(close).next().unwrap())
}

fn alerts() -> Vec<Value> {
    items(&documents(ALERTS)[0]["groups"]).iter().flat_map(|group| items(&group["rules"]).to_vec()).collect()
}

#[test]
fn promtool_has_a_case_in_which_each_alert_fires() {
    let file = &documents("tests/cases/alerts.yaml")[0];
    let cases: Vec<_> = items(&file["tests"]).iter().flat_map(|test| items(&test["alert_rule_test"])).collect();
    for alert in alerts() {
        let fires = |case: &&Value| case["alertname"] == alert["alert"] && !items(&case["exp_alerts"]).is_empty();
        assert!(cases.iter().any(fires), "tests/cases/alerts.yaml never fires {}", alert["alert"]);
    }
}

#[test]
#[ignore = "needs Prometheus: run `make test-monitoring`"]
fn alerts_name_real_series_and_each_panel_shows_one() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let prometheus = Prometheus::scraping(&cluster, &fencepost);

    // A metric with labels shows only once it has counted something.
    let space = cluster.space("monitoring");
    space.status_guard(LATCH);
    space.widget("it", "phase: Done").patch("status: {phase: New}").refused("Conflict", "latch");
    assert!(!Direct::connect(&cluster.entries("validating")[0], Protocol::Http1).send("not a review").is_ok());
    space.job_guard("superseded: {action: Delete}");
    space.config("app", "mode: a");
    let container = "{name: work, image: 'work:1', envFrom: [{configMapRef: {name: missing}}]}";
    space.job("held", &format!("spec: {{template: {{spec: {{containers: [{container}]}}}}}}"));
    space.api.delete(&space.job("deleted", "{}").url).ok();

    for alert in alerts() {
        let expression = alert["expr"].as_str().unwrap();
        until(&format!("Prometheus has what {expression} names"), || prometheus.knows(expression));
    }
    until("Prometheus has evaluated the alerts", || {
        !prometheus.query(r#"ALERTS{alertname="FencepostJobsHeld", waiting_for="configmaps"}"#).is_empty()
    });

    let dashboard = fs::read_to_string(repository("manifests/chart/files/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for panel in items(&dashboard["panels"]) {
        for target in panel["targets"].as_array().unwrap() {
            let [expression, legend] = ["expr", "legendFormat"].map(|key| target[key].as_str().unwrap());
            // One Job has ended, and its series began at 1, in which `increase` alone sees no rise.
            let counts_outcomes = expression.contains("fencepost_job_outcomes_total");
            let is_shown = |series: &Value| {
                between(legend, "{{", "}}").all(|label| series["metric"][label].is_string())
                    && (!counts_outcomes || series["value"][1] == "1")
            };
            until(&format!("the panel {} shows a series", panel["title"]), || {
                prometheus.knows(expression) && prometheus.query(expression).iter().any(is_shown)
            });
        }
    }

    for misspelt in [
        "absent(fencepost_certificate_trust)",
        "sum by (rout) (fencepost_reviews_total)",
        r#"fencepost_violating_writes_total{action="deny"}"#,
        r#"fencepost_held_jobs{waiting!="approval"}"#,
    ] {
        assert!(!prometheus.knows(misspelt), "{misspelt}");
    }
}
