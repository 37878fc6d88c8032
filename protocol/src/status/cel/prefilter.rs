//! Compiles rules into a `matchCondition`, so that a write that cannot violate one never leaves the API server.
//!
//! A pre-filter never errors and never skips a violation. So it checks each type before it relies on it, orders only
//! values whose order is certain, and bounds every loop. Where it cannot tell, it passes the write on.

use super::quiet_filter::QuietFilter;
use crate::{
    WriteScope,
    cel::{
        self, MAX_LENGTH,
        expression::{Builder, MAX_LIST_ITEMS, MAX_MAP_ENTRIES, leading_keys, sends_annotation, subtree_changed},
    },
    path::{Path, overlaps},
    registration::Phase,
    status::{guard::Rule, rules::check::Scope, write::REQUEST_ANNOTATIONS},
};

/// One phase's pre-filter.
pub(crate) struct Prefilter {
    pub(crate) expression: String,
    /// The rules for which every change to what they read is passed on.
    pub(crate) unfiltered: Vec<String>,
}

/// Builds the pre-filter of an entry that takes writes of these `scopes`.
pub(crate) fn compile(rules: &[&Rule], scopes: &[WriteScope]) -> Prefilter {
    // A rule on the status may skip writes to the main resource only if none of those can change the status.
    let test_subresource =
        scopes.contains(&WriteScope::Main) && !scopes.contains(&WriteScope::Whole) && scopes.len() > 1;
    let (quiet, others): (Vec<&Rule>, Vec<_>) = rules.iter().partition(|rule| rule.is_quiet());
    let mut builder = Builder::default();
    let mut unfiltered = Vec::new();
    let terms = others.iter().map(|rule| {
        builder.unfiltered = false;
        let term = of_rule(&mut builder, rule, test_subresource);
        if builder.unfiltered {
            unfiltered.push(rule.name.clone());
        }
        term
    });
    let mut terms: Vec<_> = terms.collect();
    if !quiet.is_empty() {
        let touched = cel::any(quiet.iter().map(|rule| of_rule(&mut builder, rule, test_subresource)));
        let room = MAX_LENGTH.saturating_sub(builder.finish(terms.clone()).len() + touched.len());
        let (nothing_else, is_exact) = nothing_else_changed(&quiet, scopes, builder.cost_left(), room);
        terms.push(cel::all([touched, nothing_else]));
        if !is_exact {
            unfiltered.extend(quiet.iter().map(|rule| rule.name.clone()));
        }
    }
    let expression = builder.finish(terms);
    if expression.len() <= MAX_LENGTH {
        return Prefilter { expression, unfiltered };
    }
    // The exact expression is too long, so pass on every change to a top-level field that a rule reads.
    let terms = rules.iter().flat_map(|rule| match rule.check.scope() {
        scope if scope == Scope::Object || awaits_a_hidden_edit(rule) => vec![cel::ALWAYS.to_owned()],
        _ => rule.triggers().into_iter().map(Path::root).chain(["status"]).map(|root| cel::changed(&[root])).collect(),
    });
    let expression = cel::any(terms.chain(REQUEST_ANNOTATIONS.map(sends_annotation)));
    let expression = if expression.len() <= MAX_LENGTH { expression } else { cel::ALWAYS.to_owned() };
    Prefilter { expression, unfiltered: rules.iter().map(|rule| rule.name.clone()).collect() }
}

/// CEL for whether the write may change only what the `quiet` rules put back, and whether it follows all their paths.
/// It leaves the other rules their `room` in the expression.
fn nothing_else_changed(quiet: &[&Rule], scopes: &[WriteScope], budget: usize, room: usize) -> (String, bool) {
    let mut paths = Vec::new();
    for check in quiet.iter().map(|rule| &rule.check) {
        paths.extend(check.paths().iter().filter_map(|path| Some((path, check.quiet_test()?))));
    }
    let mut filter = QuietFilter::new(budget);
    let expression = filter.nothing_else_changed(&paths, scopes);
    // The operators and brackets that join it to the rest take a few characters too.
    if expression.len() + 16 > room { (cel::ALWAYS.to_owned(), false) } else { (expression, !filter.gave_up) }
}

/// CEL for whether the write does more than remove finalizers. Returns `None` if no rule would pass such a write on.
pub(crate) fn more_than_finalizers(rules: &[&Rule]) -> Option<String> {
    let finalizers = ["metadata", "finalizers"];
    let reaches = |path: &&Path| leading_keys(path.tokens()).iter().zip(finalizers).all(|(key, wanted)| *key == wanted);
    rules.iter().find(|rule| rule.check.scope() == Scope::Object || rule.triggers().iter().any(reaches))?;
    let same = |old: &str, new: &str, but: &str| {
        let within = |a: &str, b: &str| {
            format!("size({a}) <= {MAX_MAP_ENTRIES} && {a}.all(k, k in {but} || k in {b} && [{a}[k]] == [{b}[k]])")
        };
        cel::all([within(old, new), within(new, old)])
    };
    let [old, new] = ["oldObject", "object"].map(|object| cel::get_or(object, &finalizers, "dyn([])"));
    let only_removes = cel::all([
        format!("size({new}) < size({old}) && size({old}) <= {MAX_LIST_ITEMS} && {new}.all(f, f in {old})"),
        same("oldObject", "object", r#"["metadata"]"#),
        same("oldObject.metadata", "object.metadata", r#"["finalizers", "managedFields"]"#),
    ]);
    Some(cel::not(&only_removes))
}

/// Whether a new generation can break the rule. The API server raises that only after the mutating phase.
fn awaits_a_hidden_edit(rule: &Rule) -> bool {
    let is_generation = |path: &&Path| overlaps(path.tokens(), &["metadata", "generation"]);
    rule.phase == Phase::Mutating && rule.triggers().iter().any(is_generation)
}

fn of_rule(builder: &mut Builder, rule: &Rule, test_subresource: bool) -> String {
    let triggers = rule.triggers();
    let in_status = !triggers.is_empty() && triggers.iter().all(|path| path.in_status());
    // Only a write that can change the status violates such a rule, and then `object.status` is what would be stored.
    let status_is_written = in_status && !rule.check.reads_client_metadata();
    let on_status = (test_subresource && status_is_written).then(|| cel::ON_STATUS.to_owned());
    let touched = (rule.check.scope() == Scope::State)
        .then(|| cel::any(triggers.iter().map(|path| subtree_changed(path.tokens()))));
    let mut may_violate = cel::all(touched.into_iter().chain([rule.check.prefilter(builder, status_is_written)]));
    if awaits_a_hidden_edit(rule) {
        may_violate = builder.mark_unfiltered(cel::any([cel::not(cel::ON_STATUS), may_violate]));
    }
    let predicates = rule.when.iter().map(|it| (it, false)).chain(rule.unless.iter().map(|it| (it, true)));
    let applies = predicates.map(|(it, excuses)| cel::not(&it.cel_if_certain(builder, excuses, status_is_written)));
    cel::all(on_status.into_iter().chain([may_violate]).chain(applies))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::testing::{self, guard};

    fn prefilter(rule: &str, test_subresource: bool) -> Prefilter {
        let scopes = [WriteScope::CustomStatus, if test_subresource { WriteScope::Main } else { WriteScope::Whole }];
        compile(&[&guard(rule).rules[0]], &scopes)
    }

    #[test]
    fn only_a_rule_on_the_status_alone_skips_writes_to_the_main_resource() {
        for (rule, test_subresource, skips) in [
            ("freeze: {path: /status/a}", true, true),
            ("freeze: {path: /status/a}", false, false),
            ("freeze: {path: /spec/a}", true, false),
            ("require: {path: /status/a, operator: Exists}, when: [{path: /a, operator: Exists}]", true, false),
            ("claim: {path: /status/a, approved: /spec/a}", true, false),
            ("fence: {}", true, false),
        ] {
            assert_eq!(prefilter(rule, test_subresource).expression.contains(cel::ON_STATUS), skips, "{rule}");
        }
    }

    #[test]
    fn a_rule_on_state_is_called_only_for_a_change_to_what_it_reads() {
        let rule = "require: {path: /a, operator: Exists}, when: [{path: /b, operator: Exists}]";
        let changed = cel::any([cel::changed(&["a"]), cel::changed(&["b"])]);
        assert_eq!(prefilter(rule, false).expression, changed);
    }

    #[test]
    fn a_predicate_narrows_the_filter_only_if_its_outcome_is_certain() {
        let by_a = cel::writer_among(&["a".to_owned()], &[]);
        let b = |object, test| format!("{}.orValue(null) {test} null", cel::optional(object, &["status", "b"]));
        for (path, predicate, excused) in [
            ("/status/a", "when: [{users: [a]}]", Some(cel::not(&by_a))),
            ("/status/a", "unless: [{users: [a]}]", Some(by_a.clone())),
            ("/status/a", "when: [{path: /status/b, operator: Exists}]", Some(cel::not(&b("object", "!=")))),
            ("/spec/a", "unless: [{path: /status/b, operator: Exists, of: Old}]", Some(b("oldObject", "!="))),
            // The status that is sent with a change to the spec may not be the one that is stored.
            ("/spec/a", "when: [{path: /status/b, operator: Exists}]", None),
            ("/status/a", "when: [{path: /status/b, operator: Changed}]", None),
            ("/status/a", "when: [{path: /status/*, operator: Exists}]", None),
        ] {
            let rule = format!("freeze: {{path: {path}}}");
            let expression = prefilter(&format!("{rule}, {predicate}"), false).expression;
            match excused {
                Some(excused) => assert!(expression.contains(&format!(" && {}", cel::not(&excused))), "{expression}"),
                None => assert_eq!(expression, prefilter(&rule, false).expression, "{predicate}"),
            }
        }
    }

    #[test]
    fn the_rules_that_pass_on_healthy_changes_are_named() {
        let spec = "rules: [{name: a, quiet: {paths: [/status/l/0/t]}}, {name: b, monotonic: {path: /status/n}}, \
                    {name: c, freeze: {path: /status/s/@json/v}}]";
        let guard = testing::compile(spec).unwrap();
        assert_eq!(compile(&guard.rules.iter().collect::<Vec<_>>(), &[WriteScope::Whole]).unfiltered, ["c", "a"]);
    }

    #[test]
    fn quiet_is_filtered_as_far_as_the_cost_budget_goes() {
        for (fields, filtered) in [
            ("paths: [/status/t, /spec/t, '/metadata/annotations/a*']", true),
            ("paths: [/status/l/(k)/a, /status/l/(k)/b, /status/l/(k=x)/c], every: 1m, onlyIds: true", true),
            ("paths: ['/status/m/*/t']", true),
            ("paths: [/status/l/(k)/l/(k)/t]", false),
            ("paths: [/status/l/(k)/t, /status/l/(j)/t]", false),
            ("paths: [/status/s/@json/t]", false),
            ("paths: [/status/a/b/c/d/e/f/g/h/i]", false),
        ] {
            assert_eq!(prefilter(&format!("quiet: {{{fields}}}"), true).unfiltered.is_empty(), filtered, "{fields}");
        }
    }

    #[test]
    fn an_expression_that_is_too_long_gives_way_to_a_wider_one() {
        let long = "x".repeat(MAX_LENGTH);
        let roots = [cel::changed(&["spec"]), cel::changed(&["status"])];
        let changed = cel::any(roots.into_iter().chain(REQUEST_ANNOTATIONS.map(sends_annotation)));
        for (rule, expected) in [
            (format!("freeze: {{path: /spec/{long}}}"), changed.as_str()),
            (format!("freeze: {{path: /{long}}}"), cel::ALWAYS),
            (format!("leader: {{lease: {{namespace: a, name: b}}}}, when: [{{users: [{long}]}}]"), cel::ALWAYS),
        ] {
            let Prefilter { expression, unfiltered } = prefilter(&rule, false);
            assert_eq!((expression.as_str(), unfiltered), (expected, vec!["rule".to_owned()]), "{rule:.30}");
        }
    }

    #[test]
    fn removing_finalizers_is_tested_for_only_if_a_rule_could_object() {
        for (rule, tested) in [
            ("freeze: {path: /metadata}", true),
            ("freeze: {path: /metadata/*}", true),
            ("freeze: {path: /metadata/finalizers/0}", true),
            ("leader: {lease: {namespace: a, name: b}}, when: [{users: [a]}]", true),
            ("freeze: {path: /metadata/labels}", false),
            ("freeze: {path: /status}", false),
            ("fence: {}", false),
        ] {
            assert_eq!(more_than_finalizers(&[&guard(rule).rules[0]]).is_some(), tested, "{rule}");
        }
    }
}
