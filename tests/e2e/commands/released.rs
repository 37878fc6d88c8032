//! What the first release offered is still there: commands, flags, Helm values, labels, annotations, metrics and routes.
//!
//! The lists are in tests/released. Add a folder for a release that offers more, and never edit one.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::{Value, json};

use super::offline;
use crate::harness::{Cluster, Direct, Options, Protocol, items, repository, until};

/// The changelog has the upgrade step for this.
const REMOVED: &str = "fencepost_violations_total";

type Names = BTreeSet<String>;

fn released(list: &str) -> Names {
    let text = fs::read_to_string(repository(&format!("tests/released/v0.1/{list}.txt"))).unwrap();
    text.lines().filter(|line| !line.starts_with(REMOVED)).map(String::from).collect()
}

/// Asserts that `offered` finds all of a released list in `text`. To show that the check can fail, it also asserts that
/// something is missing once any of `words` is changed in `text`.
#[track_caller]
fn assert_kept(list: &str, text: &str, offered: fn(&str) -> Names, words: &[&str]) {
    let missing = |text: &str| &released(list) - &offered(text);
    assert_eq!(missing(text), Names::new(), "these {list} were released, and are gone");
    for word in words {
        let changed = text.replace(word, &format!("{}0", &word[..word.len() - 1]));
        assert!(!missing(&changed).is_empty(), "the check of {list} does not notice that {word} is gone");
    }
}

/// Each command, each of its flags, and each flag's short form, environment variable and possible values.
fn flags(helps: &str) -> Names {
    let mut names = Names::new();
    for help in helps.split("Usage: ").skip(1) {
        let words = help.split_whitespace().take_while(|word| word.starts_with(char::is_alphabetic));
        let command = words.collect::<Vec<_>>().join(" ");
        for option in help.replace("\n      --", "\n  --").split("\n  -").skip(1) {
            let option = format!("-{}", option.split_whitespace().collect::<Vec<_>>().join(" "));
            let forms: Vec<_> = option.split([' ', ',']).filter(|word| word.starts_with('-')).collect();
            let long = forms.iter().find(|form| form.starts_with("--")).unwrap_or(&forms[0]);
            let flag = format!("{command} {long}");
            if forms[0] != *long {
                names.insert(format!("{flag} short {}", forms[0]));
            }
            for (opening, kind) in [("[env: ", "env"), ("[possible values: ", "value")] {
                if let Some((values, _)) = option.split_once(opening).and_then(|(_, rest)| rest.split_once(']')) {
                    names.extend(values.split(", ").map(|value| format!("{flag} {kind} {value}")));
                }
            }
            names.insert(flag);
        }
        names.insert(command);
    }
    names
}

#[test]
fn every_command_and_flag_is_kept() {
    let commands = released("flags").into_iter().filter(|line| !line.contains(" -"));
    let help = |command: String| {
        let arguments: Vec<_> = command.split(' ').skip(1).chain(["-h"]).collect();
        offline(&arguments).says(0, &[]).text.clone()
    };
    let helps: String = commands.map(help).collect();
    assert_kept("flags", &helps, flags, &["fencepost rerun", "--dry-run", "  -A", "FENCEPOST_LOG_FORMAT", "yaml"]);
}

/// The path of each value that the chart's schema accepts, and each choice of a value that has a list of them.
fn helm_values(schema: &str) -> Names {
    fn walk(root: &Value, schema: &Value, path: &str, names: &mut Names) {
        let schema = schema["$ref"].as_str().map_or(schema, |target| root.pointer(&target[1..]).unwrap());
        names.extend(items(&schema["enum"]).iter().map(|choice| format!("{path} {choice}")));
        for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{key}");
            walk(root, inner, &path, names);
            names.insert(path);
        }
    }
    let schema = serde_json::from_str(schema).unwrap();
    let mut names = Names::new();
    walk(&schema, &schema, "", &mut names);
    names
}

#[test]
fn every_helm_value_is_kept() {
    let schema = fs::read_to_string(repository("manifests/chart/values.schema.json")).unwrap();
    assert_kept("helm-values", &schema, helm_values, &["caOverlap", "CertManager"]);
}

fn rust_code(folder: &Path) -> String {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { rust_code(&path) } else { fs::read_to_string(path).unwrap() }).collect()
}

/// The names that constants hold. The lints refuse a private constant that nothing uses.
fn labels_and_annotations(code: &str) -> Names {
    let constants = code.lines().filter(|line| line.contains("const ")).filter_map(|line| line.split('"').nth(1));
    constants.filter(|text| text.starts_with("fencepost")).map(String::from).collect()
}

#[test]
fn every_label_and_annotation_is_kept() {
    let code = rust_code(&repository("protocol/src"));
    assert_kept("names", &code, labels_and_annotations, &["fencepost.dev/pinned", "fencepost.dev/waiting-for"]);
}

/// The name of each series, and each of its labels.
fn metrics(scrape: &str) -> Names {
    let mut names = Names::new();
    for sample in scrape.lines().filter(|line| !line.starts_with('#')) {
        let mut parts = sample.split(['{', ',', ' ']);
        let name = parts.next().unwrap();
        names.extend(parts.filter_map(|part| part.split_once('=')).map(|(label, _)| format!("{name} {label}")));
        names.insert(name.to_owned());
    }
    names
}

#[test]
fn every_metric_and_route_is_kept() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();

    // A metric with labels shows only once it has counted something.
    let space = cluster.space("released");
    space.status_guard(crate::status::LATCH);
    space.widget("it", "phase: Done").patch("status: {phase: New}").refused("Conflict", "latch");
    space.job_guard("superseded: {action: Delete}");
    space.config("app", "mode: a");
    let container = "{name: work, image: 'work:1', envFrom: [{configMapRef: {name: missing}}]}";
    space.job("held", &format!("spec: {{template: {{spec: {{containers: [{container}]}}}}}}"));
    let deleted = space.job("deleted", "{}");
    space.api.delete(&deleted.url).ok();
    deleted.gone();
    let scrape = || fencepost.probe("/metrics").unwrap();
    for name in released("metrics") {
        until(&format!("the released metric {name} is served"), || metrics(&scrape()).contains(&name));
    }
    assert_kept("metrics", &scrape(), metrics, &["fencepost_held_jobs", "waiting_for"]);

    assert!(["/healthz", "/readyz"].iter().all(|path| fencepost.probe(path).is_some()));
    let review = Direct::review(&space.name, &json!({}), &json!({})).to_string();
    let is_served = |route: &str| {
        let entry = cluster.rerouted(cluster.entries("validating").remove(0), |_| route.to_owned());
        ![403, 404].contains(&Direct::connect(&entry, Protocol::Http1).send(review.clone()).code)
    };
    for route in released("routes") {
        assert!(is_served(&route), "the route {route} was released, and is gone");
    }
    assert!(!is_served("/jobs/unknown"));
}
