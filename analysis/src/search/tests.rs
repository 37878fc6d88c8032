//! Plays that are written out by hand, and what is planned and found in them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fencepost_protocol::{
    WriteScope,
    status::{
        Facts,
        testing::{guard, over, write},
    },
};
use serde_json::{Value, json};

use super::*;
use crate::provoke::Verb;

/// Each line is `WHO RESOURCE/NAME PATCH`, where the patch `-` deletes. `user` begins a step, and `op` is the operator.
/// `effect TEXT` is an effect.
pub(super) fn play(script: &str) -> Play {
    let mut play = Play::default();
    let mut objects = HashMap::<ObjectId, Arc<Value>>::new();
    for (version, line) in (1..).zip(script.split(';').map(str::trim)) {
        let at = Duration::from_millis(version * 10);
        let (who, rest) = line.split_once(' ').unwrap();
        play.steps.extend((who == "user").then(Step::default));
        let step = play.steps.len() - 1;
        play.steps[step].settled = version;
        if who == "effect" {
            play.effects.push((at, step, rest.to_owned()));
            continue;
        }
        let (name, patch) = rest.split_once(' ').unwrap();
        let (resource, name) = name.split_once('/').unwrap();
        let id = ObjectId { resource: resource.to_owned(), namespace: "ns".to_owned(), name: name.to_owned() };
        let before = objects.remove(&id);
        let base = before.as_deref().cloned().unwrap_or_else(|| json!({"metadata": {"name": name, "uid": version}}));
        let after = (patch != "-").then(|| Arc::new(over(base, patch)));
        objects.extend(after.clone().map(|object| (id.clone(), object)));
        let verb = if after.is_none() { Verb::Delete } else { before.as_ref().map_or(Verb::Create, |_| Verb::Update) };
        if version == 1 {
            play.samples.push(id.clone());
        }
        if who == "op" {
            let kind = WriteKind { verb, resource: resource.to_owned(), subresource: String::new() };
            let resource_version = version - u64::from(verb == Verb::Delete);
            play.writes.push(OperatorWrite {
                at,
                step,
                kind,
                id: id.clone(),
                resource_version,
                is_locked: false,
                effects: play.effects.len(),
            });
        }
        play.watched.insert(resource.to_owned());
        play.listed.insert(resource.to_owned());
        play.versions.push(Version::new(at, step, id, version, [before, after]));
    }
    play
}

fn edits(play: &Play) -> Vec<Edit> {
    vec![Edit::Patch { sample: 0, patch: json!({}) }; play.steps.len() - 1]
}

/// Judges a crash, or a quick edit if `is_overtaken`.
fn found(cleans: &[&str], trial: &str, is_overtaken: bool) -> Vec<String> {
    let reference = Reference { cleans: cleans.iter().map(|script| play(script)).collect(), ends: Vec::new() };
    let play = play(trial);
    let mut mask = Mask::default();
    for other in &reference.cleans[1..] {
        mask.learn([&reference.cleans[0], other], play.steps.len() - 1);
    }
    let write = WriteRef {
        step: 0,
        of: WriteKind { verb: Verb::Update, resource: "apps".into(), subresource: String::new() },
        nth: 1,
    };
    let fault = if is_overtaken { Fault::QuickEdit { write } } else { Fault::Crash { write, when: Crash::After } };
    let trial = Trial { workload: String::new(), edits: edits(&play), fault };
    let differences = judge(&trial, &play, &reference, &mask);
    differences.iter().map(|it| format!("{:?} {} {}", it.harm, it.object, it.detail).trim().to_owned()).collect()
}

const NOTHING: [&str; 0] = [];

#[test]
fn what_differs_among_clean_runs_is_masked_and_nothing_else_is() {
    let run = |name: &str, password: &str, size: u8| {
        format!(
            "user apps/a {{}}; op secrets/key-{name} {{data: {{password: {password}, size: {size}}}}}; op apps/a {{status: {{key: key-{name}}}}}"
        )
    };
    let cleans = [&*run("x1", "p", 1), &run("x2", "q", 1)];
    assert_eq!(found(&cleans, &run("y3", "r", 1), false), NOTHING);
    assert_eq!(found(&cleans, &run("y3", "r", 2), false), ["WrongEnd secrets ns/key-* /data/size"]);
    assert_eq!(
        found(&cleans, &(run("y3", "r", 1) + "; op secrets/key-z4 {}"), false)[0],
        "ExtraCreate secrets ns/key-*"
    );
}

#[test]
fn a_made_up_name_below_a_made_up_name_is_the_same_in_every_run() {
    let run = |set: &str, machine: &str, size: u8| {
        let owner = format!("ownerReferences: [{{kind: MachineSet, name: a-{set}}}]");
        let machine = format!("a-{set}-{machine}");
        format!(
            "user apps/a {{}}; op machinesets/a-{set} {{}}; op machines/{machine} {{metadata: {{{owner}}}, size: {size}}}; \
             op apps/a {{status: {{newest: {machine}}}}}"
        )
    };
    let cleans = [&*run("x1", "p", 1), &run("y2", "q", 1)];
    assert_eq!(found(&cleans, &run("z3", "r", 1), false), NOTHING);
    assert_eq!(found(&cleans, &run("z3", "r", 2), false), ["WrongEnd machines ns/a-* of a-* /size"]);
}

#[test]
fn to_make_and_clear_a_scratch_object_again_is_no_harm_but_to_run_a_job_again_is() {
    for (resource, count) in [("pods", 0), ("jobs.batch", 2)] {
        let work = format!("op {resource}/check {{}}; op {resource}/check -");
        let clean = format!("user apps/a {{}}; {work}");
        assert_eq!(found(&[&clean], &format!("{clean}; {work}"), false).len(), count, "{resource}");
    }
}

#[test]
fn only_what_the_operator_writes_is_compared_and_an_observed_generation_by_its_lag() {
    let run = |generation: u8, observed: u8, ready: u8| {
        format!(
            "user apps/a {{metadata: {{generation: {generation}}}}}; op sets/a {{}}; other sets/a {{status: {{ready: {ready}}}}}; op apps/a {{status: {{observedGeneration: {observed}}}}}"
        )
    };
    assert_eq!(found(&[&run(1, 1, 1)], &run(2, 2, 0), false), NOTHING);
    assert_eq!(found(&[&run(1, 1, 1)], &run(2, 1, 1), false), ["WrongEnd apps ns/a /status/observedGeneration"]);
}

#[test]
fn repeats_and_returns_count_unless_an_edit_has_overtaken_the_operator() {
    let clean = "user apps/a {spec: 1}; op maps/a {data: 1}; user apps/a {spec: 2}; effect reset; op maps/a {data: 2}";
    for (more, expected) in [
        ("effect reset", &["RepeatedEffect reset"][..]),
        ("op maps/a -; op maps/a {data: 2}", &["ExtraDelete maps ns/a", "ExtraCreate maps ns/a"]),
        ("op maps/a {data: 1}; op maps/a {data: 2}", &["ValueReturns maps ns/a /data"]),
        ("op maps/a {data: 3}; op maps/a {data: 2}", &[]),
    ] {
        assert_eq!(found(&[clean], &format!("{clean}; {more}"), false), expected);
        assert_eq!(found(&[clean], &format!("{clean}; {more}"), true), NOTHING);
    }
}

#[test]
fn the_step_in_which_a_paused_operator_is_replaced_is_not_clean() {
    let mut play = play("user apps/a {}; user apps/a {spec: 1}; user apps/a {spec: 2}");
    play.fault_at = Some(Duration::from_secs(1));
    let of = WriteKind { verb: Verb::Update, resource: "apps".into(), subresource: "status".into() };
    let fault = Fault::PausedLeader { write: WriteRef { step: 1, of, nth: 1 } };
    assert_eq!(play.steps_before(&fault), 1);
}

#[test]
fn a_rule_that_is_broken_on_a_generated_name_is_the_same_in_every_run() {
    let guard = guard("freeze: {path: /status/a}");
    let verdict = guard.judge(&write(WriteScope::Whole, "status: {a: 1}", "status: {a: 2}"), None, &Facts::default());
    let run = |name: &str| play(&format!("user apps/a {{}}; op pods/{name} {{metadata: {{generateName: a-}}}}"));
    let reference = Reference { cleans: vec![run("a-bbbbb")], ends: Vec::new() };
    let broken = Play { violations: vec![("pods ns/a-ccccc".into(), verdict.violations[0].clone())], ..run("a-ccccc") };
    let fault = Fault::HeldWatch { resource: "pods".into(), step: 0 };
    let trial = Trial { workload: String::new(), edits: Vec::new(), fault };
    let differences = judge(&trial, &broken, &reference, &Mask::default());
    assert_eq!(
        differences.iter().map(|it| (it.harm, &*it.object)).collect::<Vec<_>>(),
        [(Harm::BrokenRule, "pods ns/a-*")]
    );
}

#[test]
fn a_job_is_stale_only_if_a_clean_run_starts_one_on_the_new_config() {
    let job = "op jobs.batch/j {spec: {template: {configMapRef: {name: c}}}}";
    let ends = "other jobs.batch/j {status: {succeeded: 1}}; op jobs.batch/j -";
    let start = format!("user apps/a {{}}; op configmaps/c {{data: a}}; {job}");
    let edit = "user apps/a {spec: b}; op configmaps/c {data: b}";
    let trial = format!("{start}; {edit}; {ends}");
    assert_eq!(
        found(&[&format!("{start}; {ends}; {edit}; {job}; {ends}")], &trial, true),
        ["StaleJob jobs.batch ns/j configmaps ns/c"]
    );
    assert_eq!(found(&[&format!("{start}; {ends}; {edit}")], &trial, true), NOTHING);
}

#[test]
fn the_first_trials_are_those_that_the_clean_run_makes_likely() {
    let likely = |script| -> Vec<_> {
        let clean = play(script);
        let trials = plan(&Workload { name: String::new(), edits: edits(&clean) }, &clean, &Mask::default());
        trials.iter().filter(|(rank, _)| *rank == Rank::Likely).map(|(_, trial)| trial.fault_in_words()).collect()
    };
    let scale = "user apps/a {spec: 2}; op claims/b {}; user apps/a {spec: 1}; op claims/b -; user apps/a {spec: 2}; op claims/b {}";
    assert_eq!(
        likely(scale),
        ["After step 2 the operator restarts, and lists apps as they were when it first deleted something in step 1."]
    );
    let acts_first = "user apps/a {}; effect reset; op apps/a {status: {done: true}}";
    assert_eq!(likely(acts_first), ["The operator is killed just before its update number 1 of apps in step 0."]);
    assert_eq!(likely("user apps/a {}; op maps/a {}; op apps/a {status: {done: true}}"), NOTHING);
}
