//! What is learned from small recordings, and what the learned guard then does.

use fencepost_protocol::{
    WriteScope,
    recording::{Event, EventType},
    status::{Facts, Write, testing::over},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Learners, Suggestion};

/// The second at which an object gets a version, and that version in YAML.
type Step<'a> = (i64, &'a str);

const BAKED: [Step; 2] = [(0, "status: {phase: Baking}"), (2, "status: {phase: Baked}")];

fn object(uid: usize, yaml: &str) -> Value {
    let metadata = json!({"uid": uid.to_string(), "name": "it", "generation": 1});
    over(json!({"apiVersion": "example.com/v1", "kind": "Cake", "metadata": metadata}), yaml)
}

fn event(kind: EventType, second: i64, object: Value) -> Event {
    Event { kind, time: Timestamp::from_second(second).ok(), resource: None, object }
}

/// The events of one object for each life, in the order of time.
fn events(lives: &[&[Step]]) -> Vec<Event> {
    let mut events = Vec::new();
    for (uid, life) in lives.iter().enumerate() {
        for (index, (second, yaml)) in life.iter().enumerate() {
            let kind = if index == 0 { EventType::Added } else { EventType::Modified };
            events.push(event(kind, *second, object(uid, yaml)));
        }
    }
    events.sort_by_key(|event| event.time);
    events
}

/// An event of another kind, which shows that the recording still ran.
fn tick(second: i64) -> Event {
    event(EventType::Added, second, object(99, "kind: Clock"))
}

fn learn_from(files: Vec<Vec<Event>>) -> Suggestion {
    let mut learners = Learners::default();
    for (file, events) in files.into_iter().enumerate() {
        for event in events {
            learners.learn(event, &file.to_string(), 1);
        }
    }
    let suggestion = learners.suggestions().remove(0);
    assert_eq!(serde_saphyr::from_str::<Value>(&suggestion.to_string()).unwrap(), suggestion.manifest());
    suggestion
}

/// Learns from one recording, which ends at the second `end`.
fn learn(lives: &[&[Step]], end: i64) -> Suggestion {
    learn_from(vec![[events(lives), vec![tick(end)]].concat()])
}

fn refuses(suggestion: &Suggestion, old: &str, new: &str) -> bool {
    let write = Write::stored(WriteScope::CustomStatus, object(0, old), object(0, new));
    !suggestion.compile().unwrap().judge(&write, None, &Facts::default()).violations.is_empty()
}

fn keeps_baked(suggestion: &Suggestion) -> bool {
    refuses(suggestion, "status: {phase: Baked}", "status: {phase: Baking}")
}

#[track_caller]
fn assert_says(suggestion: &Suggestion, text: &str) {
    assert!(suggestion.to_string().contains(text), "no {text:?} in:\n{suggestion}");
}

#[test]
fn a_phase_of_any_name_is_final_once_three_objects_have_rested_in_it() {
    let suggestion = learn(&[&BAKED[..]; 3], 30);
    assert!(keeps_baked(&suggestion));
    assert!(!refuses(&suggestion, "status: {phase: Baking}", "status: {phase: Burnt}"));
    assert_says(&suggestion, "It applied to 3 objects that reached this state");
    assert_says(&suggestion, "stayed for 28 s");
    assert_eq!(suggestion.warning(), None);
}

#[test]
fn too_few_objects_or_too_little_time_leave_the_rule_commented_out_and_the_guard_says_so() {
    let slow: &[Step] = &[(0, "status: {phase: Baking}"), (40, "status: {phase: Baked}")];
    for (suggestion, needed) in
        [(learn(&[&BAKED[..]; 2], 30), 5), (learn(&[&BAKED[..]; 3], 6), 5), (learn(&[slow; 3], 70), 40)]
    {
        assert!(!keeps_baked(&suggestion));
        assert_says(&suggestion, &format!("it needs 3 objects that stay for more than {needed} s"));
        assert_says(&suggestion, "# Warning: The guard for cakes.example.com may judge nothing");
    }
}

#[test]
fn an_object_that_has_left_a_phase_counts_in_any_order_of_the_recordings() {
    let version = |kind, second, phase| {
        let yaml = format!("{{metadata: {{resourceVersion: '{second}'}}, status: {{phase: {phase}}}}}");
        event(kind, second, object(7, &yaml))
    };
    let baked = [events(&[&BAKED[..]; 3]), vec![tick(30)]].concat();
    // The phase is left in a recording, or between two. Recordings overlap, and an object ends.
    for (recordings, is_final) in [
        ([&[(1, "Baking")][..], &[(2, "Baking")], &[(3, "Baked")]], true),
        ([&[(1, "Baked"), (2, "Baking")], &[(3, "Baking")], &[(4, "Baking")]], false),
        ([&[(1, "Baking")], &[(2, "Baked")], &[(3, "Baking"), (4, "gone")]], false),
        ([&[(1, "Baking")], &[(2, "Baked"), (3, "Baking")], &[(4, "Baking")]], false),
        ([&[(1, "Baking"), (2, "Baking"), (3, "Baked")], &[(2, "Baking")], &[(4, "Baking")]], false),
        ([&[(1, "Baking"), (2, "Baking"), (3, "Baked")], &[(2, "Baking")], &[(3, "Baked")]], true),
    ] {
        let recording = |index: usize| {
            let versions = recordings[index].iter().enumerate().map(|(nth, &(second, phase))| match (nth, phase) {
                (0, _) => version(EventType::Added, second, phase),
                (_, "gone") => version(EventType::Deleted, second, "Baking"),
                _ => version(EventType::Modified, second, phase),
            });
            versions.collect::<Vec<_>>()
        };
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let files: Vec<_> = order.into_iter().map(recording).chain([baked.clone()]).collect();
            assert_eq!(keeps_baked(&learn_from(vec![files.concat()])), is_final, "{recordings:?} joined as {order:?}");
            assert_eq!(keeps_baked(&learn_from(files)), is_final, "{recordings:?} in the order {order:?}");
        }
    }
}

#[test]
fn time_that_was_not_watched_is_no_rest() {
    let baked = || events(&[&BAKED[..]; 3]);
    let gap = event(EventType::Error, 30, json!({}));
    let deletes = (0..3).map(|uid| event(EventType::Deleted, 3, object(uid, BAKED[1].1))).collect();
    for files in [
        vec![baked(), vec![tick(1000)]],
        vec![[baked(), vec![gap, tick(1000)]].concat()],
        vec![[baked(), deletes, vec![tick(1000)]].concat()],
    ] {
        assert!(!keeps_baked(&learn_from(files)));
    }
    let untimed = baked().into_iter().map(|event| Event { time: None, ..event }).collect();
    assert_says(&learn_from(vec![untimed]), "the recording has no times");
}

#[test]
fn a_phase_that_one_object_left_is_not_final_even_if_the_write_was_missed() {
    for kind in [EventType::Modified, EventType::Added] {
        let left = event(kind, 20, object(0, "status: {phase: Baking}"));
        let suggestion = learn_from(vec![[events(&[&BAKED[..]; 4]), vec![left, tick(99)]].concat()]);
        assert!(!suggestion.to_string().contains("Baked"), "{suggestion}");
    }
}

#[test]
fn a_retry_that_clears_the_phase_is_allowed_and_counts_as_one_object() {
    let retried: &[Step] = &[BAKED[0], BAKED[1], (20, "status: {}"), (21, BAKED[0].1), (22, BAKED[1].1)];
    assert!(!keeps_baked(&learn(&[retried; 2], 99)));
    let suggestion = learn(&[retried; 3], 99);
    assert!(keeps_baked(&suggestion));
    assert!(!refuses(&suggestion, BAKED[1].1, "status: {}"));
}

#[test]
fn a_state_that_may_well_be_left_gets_no_rule_in_force() {
    let start = (0, "status: {phase: New}");
    let tended: &[Step] = &[BAKED[0], BAKED[1], (20, "status: {phase: Baked, slices: few}")];
    let lives: [(&[Step], _); 4] = [
        (tended, "goes on writing"),
        (&[start, (1, "status: {phase: Ready}")], "is kept running"),
        (&[start, (1, "status: {phase: Failed}")], "may try again"),
        (&[start, (1, "status: {conditions: [{type: Iced, status: 'True'}]}")], "# - name: stays-iced"),
    ];
    for (life, why) in lives {
        let suggestion = learn(&[life; 3], 99);
        assert_says(&suggestion, why);
        assert!(suggestion.warning().is_some(), "{suggestion}");
    }
}

#[test]
fn free_text_and_a_phase_that_is_only_ever_set_once_are_no_candidates() {
    let text: &[Step] = &[BAKED[0], (1, "status: {phase: 'password: Baked'}")];
    let set_once: &[Step] = &[(0, "status: {}"), BAKED[1]];
    for life in [text, set_once] {
        assert!(!learn(&[life; 3], 99).to_string().contains("Baked"));
    }
}

#[test]
fn a_comment_names_the_exception_for_edits_and_counts_no_edited_object() {
    let edited: &[Step] = &[
        (0, "{metadata: {generation: 2}, status: {phase: Baking}}"),
        (2, "{metadata: {generation: 2}, status: {phase: Baked}}"),
    ];
    let suggestion = learn(&[&BAKED, &BAKED, &BAKED, edited, edited], 30);
    assert_says(&suggestion, "It does not apply if the object is being deleted, or if the spec has ever been edited.");
    assert_says(&suggestion, "It applied to 3 objects");
    assert!(keeps_baked(&suggestion));
    assert!(!refuses(&suggestion, edited[1].1, edited[0].1));

    let suggestion = learn(&[edited; 5], 30);
    assert_says(&suggestion, "It applied to 0 objects");
    assert!(!keeps_baked(&suggestion));
}

/// Learns from one object at generation 20, whose `observedGeneration` takes each of `values` as a string.
fn learn_generations(values: &[&str]) -> Suggestion {
    let versions: Vec<_> = values.iter().map(|value| observing(value)).collect();
    let life: Vec<_> =
        [(0, "metadata: {generation: 20}")].into_iter().chain(versions.iter().map(|it| (0, &**it))).collect();
    learn(&[&life], 0)
}

fn observing(value: &str) -> String {
    format!("{{metadata: {{generation: 20}}, status: {{observedGeneration: '{value}'}}}}")
}

#[test]
fn a_generation_in_a_string_is_learned_and_its_first_value_is_not_counted() {
    let suggestion = learn_generations(&["8", "9", "10", "11"]);
    assert_says(&suggestion, "It does not apply if no value is stored yet, or if the stored value is above");
    assert_says(&suggestion, "3 writes exercised it, and none broke it.");
    assert!(refuses(&suggestion, &observing("10"), &observing("9")));
    assert!(!refuses(&suggestion, &observing("9"), &observing("10")));
}

#[test]
fn a_hash_is_taken_neither_for_a_generation_nor_for_a_stale_write() {
    let suggestion = learn_generations(&["8659", "4577", "9944", "7b4f", "5566", "6677"]);
    assert!(suggestion.warning().is_some() && !suggestion.to_string().contains("stale"), "{suggestion}");
}

#[test]
fn a_counter_is_not_exercised_while_its_object_is_being_deleted() {
    let versions = [1, 2, 3, 4]
        .map(|revision| format!("{{metadata: {{deletionTimestamp: now}}, status: {{revision: {revision}}}}}"));
    let life: Vec<_> = versions.iter().map(|version| (0, version.as_str())).collect();
    assert_says(
        &learn(&[&life, &life], 0),
        "It does not apply if the object is being deleted.\n  # 0 writes exercised it.",
    );
}
