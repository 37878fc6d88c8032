//! The guards that plays written out by hand lead to.

use std::time::Duration;

use fencepost_protocol::status::testing::over;
use serde_json::{Value, json};

use super::*;
use crate::search::tests::play;

const OWNED: &str = "ownerReferences: [{apiVersion: v1, kind: App, name: a}]";
const LABELLED: &str = "labels: {app: a}";

/// `trial` is the first clean run, and then `faulty`. `harmed` is the resource that comes to harm.
fn propose(cleans: &[&str], faulty: &str, harm: Harm, harmed: &str) -> Proposal {
    let mut trial = play(&format!("{}; {faulty}", cleans[0]));
    let cleans: Vec<_> = cleans.iter().map(|script| play(script)).collect();
    trial.fault_at = cleans[0].versions.last().map(|version| version.at + Duration::from_millis(1));
    let samples = [Sample { id: trial.samples[0].clone(), object: json!({"kind": "App"}) }];
    let differences = [Difference { harm, object: harmed.to_owned(), detail: String::new(), values: [None, None] }];
    let cleans: Vec<_> = cleans.iter().collect();
    let evidence = Evidence { samples: &samples, cleans: &cleans, play: &trial, differences: &differences };
    let mut proposal = Proposal::default();
    assert_eq!(proposal.extend(evidence), !proposal.guards.is_empty());
    assert!(!proposal.extend(evidence), "the same evidence adds nothing");
    proposal
}

fn meanings(proposal: &Proposal) -> Vec<&str> {
    proposal.guards.iter().flat_map(|guard| &guard.rules).map(|rule| rule.meaning.as_str()).collect()
}

fn scaling() -> String {
    let disk = |ordinal| format!("op disks/d-{ordinal} {{metadata: {{{LABELLED}}}}}");
    let size = |size| format!("user apps/a {{spec: {{size: {size}, other: 2}}}}");
    [size(2), disk(0), disk(1), size(1), "op disks/d-1 -".into(), size(2), disk(1)].join("; ")
}

#[test]
fn a_child_is_kept_by_the_field_that_counts_it_and_the_file_says_the_same() {
    let proposal = propose(&[&scaling()], "op disks/d-1 -", Harm::ExtraDelete, "disks");
    assert_eq!(
        meanings(&proposal),
        ["A child is not deleted while its owner exists, and its ordinal is below /spec/size."]
    );
    let file = proposal.file(&Proof { number: 2, stops: "a\nkind: Other".into(), workloads: 1, remaining: Vec::new() });
    let numbered = over(proposal.manifests().remove(0), "metadata: {name: apps-disks-2}");
    assert_eq!(serde_saphyr::from_multiple::<Value>(&file).unwrap(), [numbered]);
    assert_eq!(proposal.manifests()[0]["spec"]["owner"]["label"], "app");
    assert!(file.contains("mode: Warn") && file.contains("rbac.owners") && file.contains("Fill in"), "{file}");
}

#[test]
fn children_that_name_their_owner_in_two_ways_get_a_guard_each() {
    let clean =
        format!("user apps/a {{}}; op sets/s {{metadata: {{{OWNED}}}}}; op sets/t {{metadata: {{{LABELLED}}}}}");
    let guards = propose(&[&clean], "op sets/s -; op sets/t -", Harm::ExtraDelete, "sets").manifests();
    let links = guards.iter().map(|guard| json!([guard["metadata"]["name"], guard["spec"]["owner"]["label"]]));
    assert_eq!(links.collect::<Value>(), json!([["apps-sets", null], ["apps-sets-2", "app"]]));
}

#[test]
fn no_rule_is_proposed_that_a_clean_run_of_any_workload_breaks() {
    let child = format!("op sets/s {{metadata: {{{OWNED}}}}}");
    let quiet = format!("user apps/a {{}}; {child}");
    let replacing = format!("{quiet}; user apps/a {{spec: {{restart: true}}}}; op sets/s -; {child}");
    let rules = |cleans: &[&str]| meanings(&propose(cleans, "op sets/s -", Harm::ExtraDelete, "sets")).len();
    assert_eq!([rules(&[&quiet]), rules(&[&quiet, &replacing])], [1, 0]);
}

#[test]
fn a_child_that_follows_a_field_stays_with_it() {
    let step = |size| {
        format!(
            "user apps/a {{spec: {{size: {size}}}}}; op sets/s {{metadata: {{{OWNED}}}, spec: {{count: {size}, fixed: 2}}}}"
        )
    };
    let clean = [step(2), step(1), step(2)].join("; ");
    let proposal =
        propose(&[&clean], "op sets/s {spec: {count: 1}}; op sets/s {spec: {count: 2}}", Harm::ValueReturns, "sets");
    assert_eq!(meanings(&proposal), ["A child that matches /spec/size stays so."]);
    assert_eq!(proposal.guards[0].rules[0].when[0]["path"], "/spec/count");
}

#[test]
fn a_child_that_is_replaced_for_a_new_value_is_kept_once_it_has_that_value() {
    let set = |size| format!("op sets/s {{metadata: {{{OWNED}}}, spec: {{claims: [{{size: {size}}}]}}}}");
    let clean = format!(
        "user apps/a {{spec: {{size: 1Gi}}}}; {}; user apps/a {{spec: {{size: 2Gi}}}}; op sets/s -; {}",
        set("1Gi"),
        set("2Gi")
    );
    let proposal = propose(&[&clean], "op sets/s -", Harm::ExtraDelete, "sets");
    assert_eq!(meanings(&proposal), ["A child is not deleted while its owner exists, and it matches /spec/size."]);
}

#[test]
fn a_change_that_clean_runs_make_only_for_a_deleted_owner_is_forbidden_for_a_live_one() {
    let pod = format!("k8s pods/p {{metadata: {{{LABELLED}}}}}");
    let relabel = "op pods/p {metadata: {labels: {drain: now}}}";
    let clean = format!(
        "user apps/a {{}}; {pod}; user apps/a {{metadata: {{deletionTimestamp: now}}}}; {relabel}; k8s pods/p -; \
         op apps/a -; user apps/a {{}}; {pod}"
    );
    let proposal = propose(&[&clean], relabel, Harm::WrongEnd, "pods");
    assert_eq!(meanings(&proposal), ["/metadata/labels/drain changes only once the owner is being deleted."]);
}

#[test]
fn a_second_child_is_forbidden_and_may_be_cleared_away() {
    let key = |name| format!("op keys/k-{name} {{metadata: {{{OWNED}, generateName: k-}}}}");
    let clean = format!("user apps/a {{}}; {}", key("aaaaa"));
    let proposal = propose(&[&clean], &format!("{}; op keys/k-bbbbb -", key("bbbbb")), Harm::ExtraCreate, "keys");
    let checks: Vec<_> = proposal.guards[0].rules.iter().map(|rule| rule.check.clone()).collect();
    assert_eq!(checks, [("unique", json!({"by": ["/metadata/generateName"]}))]);
}

#[test]
fn a_status_that_repeats_the_spec_may_not_go_back_unless_it_is_a_number() {
    let step = |word| format!("user apps/a {{spec: {{source: {word}}}}}; op apps/a {{status: {{checked: {word}}}}}");
    let clean = [step("old"), step("new")].join("; ");
    let proposal = propose(&[&clean], "op apps/a {status: {checked: old}}", Harm::WrongEnd, "apps");
    assert_eq!(meanings(&proposal), ["/status/checked changes only to the value of /spec/source."]);

    let counting =
        propose(&[&[step("2"), step("3")].join("; ")], "op apps/a {status: {checked: 2}}", Harm::WrongEnd, "apps");
    assert!(counting.guards.is_empty(), "a count of what is there may rightly pass through any number");
}

#[test]
fn a_child_of_a_feature_is_kept_while_that_is_switched_on() {
    let child = format!("op services/ui {{metadata: {{{OWNED}}}}}");
    for (on, off, meaning) in [
        ("spec: {ui: true}", "spec: {ui: false}", "/spec/ui is true"),
        ("spec: {uiPort: 80}", "spec: {uiPort: null}", "/spec/uiPort is set"),
        (
            "metadata: {annotations: null}",
            "metadata: {annotations: {paused: '0'}}",
            "/metadata/annotations/paused is not set",
        ),
    ] {
        let clean = format!(
            "user apps/a {{{on}}}; {child}; user apps/a {{{off}}}; op services/ui -; user apps/a {{{on}}}; {child}"
        );
        let proposal = propose(&[&clean], "op services/ui -", Harm::ExtraDelete, "services");
        assert_eq!(meanings(&proposal), [format!("A child is not deleted while its owner exists, and {meaning}.")]);
    }
}

#[test]
fn a_status_that_goes_with_a_switch_is_set_only_while_that_stands_so() {
    let [pause, resume] =
        ["{paused: '0'}", "null"].map(|it| format!("user apps/a {{metadata: {{annotations: {it}}}}}"));
    for (paused, running, becomes) in [("0", "null", "set"), ("'True'", "'False'", "True")] {
        let [paused, running] = [paused, running].map(|it| format!("op apps/a {{status: {{held: {it}}}}}"));
        let clean = format!("user apps/a {{}}; {running}; {pause}; {paused}; {resume}; {running}");
        let proposal = propose(&[&clean], &paused, Harm::WrongEnd, "apps");
        let meaning = format!("/status/held becomes {becomes} only while /metadata/annotations/paused is set.");
        assert_eq!(meanings(&proposal), [meaning]);
    }
}

#[test]
fn a_generation_must_be_current_only_if_it_is_not_enough_that_it_never_falls() {
    let user = |generation| format!("user apps/a {{metadata: {{generation: {generation}}}}}");
    let op = |generation| format!("op apps/a {{status: {{observedGeneration: {generation}}}}}");
    let clean = [user(1), op(1), user(2), op(2)].join("; ");
    let late = format!("{}; {}; {}", user(3), user(4), op(3));
    let names =
        [op(1), late].map(|faulty| propose(&[&clean], &faulty, Harm::WrongEnd, "apps").guards[0].rules[0].name.clone());
    assert_eq!(names, ["not-older", "for-this-spec"]);
}

#[test]
fn a_stale_job_gets_a_job_guard_and_the_value_that_records_its_success() {
    let clean = format!(
        "user apps/a {{}}; op jobs.batch/j {{metadata: {{{OWNED}}}}}; op apps/a {{status: {{phase: Running}}}}; \
         k8s jobs.batch/j {{status: {{succeeded: 1}}}}; op apps/a {{status: {{phase: Done}}}}"
    );
    let manifests = propose(&[&clean], "op jobs.batch/j -", Harm::StaleJob, "jobs.batch").manifests();
    assert_eq!(manifests[0]["spec"]["superseded"]["action"], "Delete");
    let rule = &manifests[1]["spec"]["rules"][0];
    assert_eq!((&rule["afterJob"]["path"], &rule["when"][0]["values"]), (&json!("/status/phase"), &json!(["Done"])));
}
