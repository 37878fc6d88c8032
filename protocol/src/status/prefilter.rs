//! Compiles rules into a `matchCondition`, so that a write that cannot violate one never leaves the API server.
//!
//! A pre-filter never errors and never skips a violation. So it checks each type before it relies on it, orders only
//! values whose order is certain, and bounds every loop. Where it cannot tell, it passes the write on.

use super::{
    expression::{Builder, MAX_LIST_ITEMS, MAX_MAP_ENTRIES, carries, leading_keys, subtree_changed},
    guard::Rule,
    rules::check::Scope,
    write::REQUEST_ANNOTATIONS,
};
use crate::{cel, path::Path};

/// CEL parses at most 100,000 characters, and all guards share one webhook configuration.
const MAX_LENGTH: usize = 16_000;

/// One phase's pre-filter.
pub(crate) struct Prefilter {
    pub(crate) expression: String,
    /// The rules for which every change to what they read is passed on.
    pub(crate) unfiltered: Vec<String>,
}

/// `gate` says that the entry takes both the main resource and `/status`, and that every version has the latter.
pub(crate) fn compile(rules: &[&Rule], gate: bool) -> Prefilter {
    let mut builder = Builder::default();
    let mut unfiltered = Vec::new();
    let terms = rules.iter().map(|rule| {
        builder.coarse = false;
        let term = of_rule(&mut builder, rule, gate);
        unfiltered.extend(builder.coarse.then(|| rule.name.clone()));
        term
    });
    let expression = cel::any(terms.collect::<Vec<_>>());
    if expression.len() <= MAX_LENGTH {
        return Prefilter { expression, unfiltered };
    }
    let terms = rules.iter().flat_map(|rule| match rule.check.scope() {
        Scope::Object => vec![cel::ALWAYS.to_owned()],
        _ => rule.triggers().into_iter().map(Path::root).chain(["status"]).map(|root| cel::changed(&[root])).collect(),
    });
    let expression = cel::any(terms.chain(REQUEST_ANNOTATIONS.map(carries)));
    let expression = if expression.len() <= MAX_LENGTH { expression } else { cel::ALWAYS.to_owned() };
    Prefilter { expression, unfiltered: rules.iter().map(|rule| rule.name.clone()).collect() }
}

/// Whether the write does more than remove finalizers, for the rules whose pre-filters would pass such a write on.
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

fn of_rule(builder: &mut Builder, rule: &Rule, gate: bool) -> String {
    let triggers = rule.triggers();
    let in_status = !triggers.is_empty() && triggers.iter().all(|path| path.in_status());
    // Such a rule is violated only by a write that changes status, and then the client's status is the real one.
    let status_is_real = in_status && !rule.check.reads_client_metadata();
    let door = (gate && status_is_real).then(|| cel::ON_STATUS.to_owned());
    let touched = (rule.check.scope() == Scope::State)
        .then(|| cel::any(triggers.iter().map(|path| subtree_changed(path.tokens()))));
    let suspect = rule.check.prefilter(builder, status_is_real);
    let when = rule.when.iter().map(|predicate| cel::not(&predicate.surely(false, status_is_real)));
    let unless = rule.unless.iter().map(|predicate| cel::not(&predicate.surely(true, status_is_real)));
    cel::all(door.into_iter().chain(touched).chain([suspect]).chain(when).chain(unless))
}
