use crate::{
    WriteScope,
    status::{
        Answer, Facts,
        testing::{assert_rows, compile, violated, write},
    },
};

/// Whether the rules turn the write into a no-op. Otherwise they must leave it alone.
fn is_undone(rules: &str, scope: WriteScope, stored: &str, sent: &str) -> bool {
    let write = write(scope, stored, sent);
    match compile(&format!("rules: [{rules}]")).unwrap().judge(&write, None, &Facts::default()).answer {
        Answer::Allow => false,
        Answer::Amend(amended) if write.is_no_op(&amended) => true,
        other => panic!("{sent}: {other:?}"),
    }
}

#[test]
fn a_write_is_undone_only_if_it_changes_nothing_real() {
    let rule = "{name: a, quiet: {paths: [/status/t, /status/l/(k)/t]}}";
    let stored = "status: {t: 1, l: [{k: a, t: 1}, {k: b, t: 1}]}";
    for (sent, undone) in [
        ("status: {t: 2, l: [{k: a, t: 2}, {k: b, t: 1}]}", true),
        ("status: {t: 1, l: [{k: b, t: 1}, {k: a, t: 1}]}", true),
        ("status: {t: 1, l: [{k: b, t: 2}, {k: a, t: 1}]}", true),
        ("status: {t: 1, l: [{k: a, t: 2}, {k: b, t: 2, news: 1}]}", false),
        ("status: {t: 1, l: [{k: a, t: 2}, {k: b, t: 1}], news: 1}", false),
        ("status: {t: 1, l: [{k: b, t: 1}, {k: a, t: 1}], news: 1}", false),
        ("status: {t: 1, l: [{k: b, t: 1, news: 1}, {k: a, t: 1}]}", false),
        ("status: {t: 1, l: [{k: c, t: 1}, {k: a, t: 1}]}", false),
        ("status: {t: 2, l: [{k: b, t: 1}]}", false),
        ("status: {t: 2, l: [{k: a}, {k: b, t: 1}]}", false),
        ("status: {t: 2, l: [{k: a, t: 1, news: null}, {k: b, t: 1}]}", false),
        ("{spec: 1, status: {t: 2, l: [{k: a, t: 1}, {k: b, t: 1}]}}", false),
        ("{metadata: {labels: {a: b}}, status: {t: 2, l: [{k: a, t: 1}, {k: b, t: 1}]}}", false),
    ] {
        assert_eq!(is_undone(rule, WriteScope::Whole, stored, sent), undone, "{sent}");
    }
}

#[test]
fn the_first_write_after_an_edit_is_a_real_change() {
    let entry = |second, fields| format!("{{time: '2026-01-01T00:00:0{second}Z', fieldsV1: {{{fields}}}}}");
    let error = entry(5, "'f:status': {'f:error': {}}");
    for (generation, others, undone) in [
        (2, entry(6, "'f:spec': {}"), false),
        (2, entry(5, "'f:spec': {}"), false),
        (2, [entry(6, "'f:spec': {}"), entry(7, "'f:status': {'f:other': {}}")].join(", "), false),
        (2, entry(4, "'f:spec': {}"), true),
        (1, entry(5, "'f:spec': {}"), true),
        (2, entry(6, "'f:metadata': {}"), true),
        (2, entry(6, "'f:spec': {}, 'f:status': {}"), true),
    ] {
        let metadata = format!("metadata: {{generation: {generation}, managedFields: [{error}, {others}]}}");
        let [stored, sent] = ["a", "b"].map(|error| format!("{metadata}\nstatus: {{error: {error}}}"));
        let rule = "{name: a, quiet: {paths: [/status/error]}}";
        assert_eq!(is_undone(rule, WriteScope::CustomStatus, &stored, &sent), undone, "{generation}, {others}");
    }
}

#[test]
fn each_value_and_each_displaced_item_is_named() {
    let stored = "status: {l: [{k: a, t: 1}, {k: b}, {k: c}]}";
    let sent = "status: {l: [{k: a, t: 2}, {k: c}, {k: b}]}";
    let paths = violated("quiet: {paths: [/status/l/(k)/t]}", stored, sent);
    assert_eq!(paths, ["/status/l/(k=a)/t", "/status/l/(k=b)", "/status/l/(k=c)"]);
}

#[test]
fn order_is_no_change_only_in_a_list_that_a_path_goes_through_by_key() {
    let nested = "[{k: a, l: [{k: x}, {k: y}]}, {k: b}]";
    assert_rows(
        "quiet: {paths: [/status/v/(k)/l/(k)/t]}",
        &[
            (nested, "[{k: b}, {k: a, l: [{k: y}, {k: x}]}]", true),
            ("[{k: a, m: [1, 2]}]", "[{k: a, m: [2, 1]}]", false),
            ("[{k: a}, {k: a}]", "[{k: b}, {k: a}]", false),
            ("[{k: a, n: 1}, {k: a, n: 2}]", "[{k: a, n: 2}, {k: a, n: 1}]", false),
        ],
    );
    assert_rows("quiet: {paths: [/status/v/(k=a)/t]}", &[("[{k: a}, {k: b}]", "[{k: b}, {k: a}]", false)]);
}

#[test]
fn a_value_that_appears_is_a_real_change() {
    assert_rows("quiet: {paths: [/status/v/*]}", &[("{a: 1}", "{a: 2}", true), ("{a: 1}", "{a: 2, b: 2}", false)]);
}

#[test]
fn a_time_that_is_due_is_a_real_change() {
    let stored = "'2026-01-01T00:00:00Z'";
    assert_rows(
        "quiet: {paths: [/status/v], every: 1m}",
        &[
            (stored, "'2026-01-01T00:00:59.999Z'", true),
            (stored, "'2026-01-01T00:01:00Z'", false),
            (stored, "'2026-01-01T02:00:20+02:00'", true),
            (stored, "'2025-01-01T00:00:00Z'", true),
            ("a", "b", true),
        ],
    );
}

#[test]
fn under_only_ids_only_numbers_and_like_texts_are_put_back() {
    assert_rows(
        "quiet: {paths: [/status/v], onlyIds: true, every: 1m}",
        &[
            ("try 1", "try 2", true),
            ("try 1", "fail 2", false),
            ("1", "2", true),
            ("true", "false", false),
            ("{a: 1}", "{a: 2}", false),
            ("'2026-01-01T00:00:00Z'", "'2026-01-01T00:00:01Z'", true),
            ("'2026-01-01T00:00:00Z'", "'2026-01-01T00:01:00Z'", false),
        ],
    );
}

#[test]
fn the_rules_of_a_guard_are_judged_together_and_after_its_other_repairs() {
    let first = "{name: a, quiet: {paths: [/status/a]}}";
    for (second, undone) in [
        ("quiet: {paths: [/status/b], onlyIds: true}", true),
        ("freeze: {path: /status/b}, action: Repair", true),
        ("quiet: {paths: [/status/b]}, action: Warn", false),
        ("quiet: {paths: [/status/b]}, unless: [{users: [operator]}]", false),
    ] {
        let rules = format!("{first}, {{name: b, {second}}}");
        let stored = "status: {a: 1, b: 1}";
        let sent = "status: {a: 2, b: 2}";
        assert_eq!(is_undone(&rules, WriteScope::CustomStatus, stored, sent), undone, "{second}");
    }
}

#[test]
fn an_option_that_makes_no_sense_is_told_its_field_and_the_fix() {
    for (fields, expected) in [
        ("paths: [/status/t], every: often", "quiet.every: write a duration"),
        ("paths: [/status/t], every: '60'", "quiet.every: write a duration"),
        ("paths: [/status/t], every: 0s", "quiet.every: write a duration"),
        ("paths: [/status/t], every: -1m", "quiet.every: write a duration"),
        ("paths: [/status/t], every: 9000h", "quiet.every: write a duration"),
        ("paths: [/status/l/(k)], every: 1m", "quiet.paths[0]: /status/l/(k) is a list's item, and every needs a time"),
        ("paths: [/status/t, /status/l/(k=a)], onlyIds: true", "add the field that holds it, or remove onlyIds"),
    ] {
        let problems = compile(&format!("rules: [{{name: a, quiet: {{{fields}}}}}]")).unwrap_err();
        assert!(problems[0].to_string().contains(expected), "{fields}: {problems:?}");
    }
}
