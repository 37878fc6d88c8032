//! `enforceIn` splits a guard in Warn mode in two: one part enforces in some namespaces, and the other warns in the rest.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::{Mode, Problem, selector};

/// The part that warns needs a copy of its webhook entries for each requirement.
const MAX_REQUIREMENTS: usize = 3;

/// The `namespaceSelector` of the part that enforces. There is none without `enforce_in`.
pub(crate) fn narrow(
    mode: Mode,
    namespaces: Option<&LabelSelector>,
    enforce_in: Option<&LabelSelector>,
) -> Result<Option<LabelSelector>, Problem> {
    const FIELD: &str = "spec.enforceIn";
    let Some(enforce_in) = enforce_in else { return Ok(None) };
    selector::compile(FIELD, Some(enforce_in))?;
    let requirements = requirements(enforce_in);
    let why = match (mode, requirements.len()) {
        (Mode::Enforce, _) => {
            "mode: Enforce already enforces in every selected namespace: remove enforceIn, or set mode: Warn"
        }
        (Mode::Audit, _) => "it goes only with mode: Warn",
        (Mode::Warn, 0) => "an empty selector matches every namespace: name some, or set mode: Enforce instead",
        (Mode::Warn, 1..=MAX_REQUIREMENTS) => {
            let mut narrowed = namespaces.cloned().unwrap_or_default();
            narrowed.match_expressions.get_or_insert_default().extend(requirements);
            return Ok(Some(narrowed));
        }
        (Mode::Warn, _) => "give at most 3 labels and expressions together",
    };
    Err(Problem::new(FIELD, why))
}

/// Selectors that together match each namespace which `enforce_in` does not, and each of those only once.
///
/// A selector cannot say "or". So the first takes the namespaces that fail the first requirement, the second those that
/// meet it and fail the next, and so on.
pub(crate) fn complement(enforce_in: &LabelSelector) -> Vec<Vec<LabelSelectorRequirement>> {
    let requirements = requirements(enforce_in);
    let fails = |(index, requirement): (usize, &LabelSelectorRequirement)| {
        let opposite = match requirement.operator.as_str() {
            "In" => "NotIn",
            "NotIn" => "In",
            "Exists" => "DoesNotExist",
            _ => "Exists",
        };
        let failed = LabelSelectorRequirement { operator: opposite.to_owned(), ..requirement.clone() };
        [&requirements[..index], &[failed]].concat()
    };
    requirements.iter().enumerate().map(fails).collect()
}

fn requirements(selector: &LabelSelector) -> Vec<LabelSelectorRequirement> {
    let labels = selector.match_labels.iter().flatten().map(|(key, value)| LabelSelectorRequirement {
        key: key.clone(),
        operator: "In".to_owned(),
        values: Some(vec![value.clone()]),
    });
    labels.chain(selector.match_expressions.iter().flatten().cloned()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn every_namespace_is_in_exactly_one_part() {
        let text = "{matchLabels: {a: x}, matchExpressions: [{key: b, operator: NotIn, values: [x]}, {key: c, operator: Exists}]}";
        let enforce_in: LabelSelector = serde_saphyr::from_str(text).unwrap();
        let warning = complement(&enforce_in)
            .into_iter()
            .map(|it| LabelSelector { match_expressions: Some(it), match_labels: None });
        let parts: Vec<_> = narrow(Mode::Warn, None, Some(&enforce_in)).unwrap().into_iter().chain(warning).collect();
        let mut enforced = 0;
        for number in 0..27 {
            let label = |(key, digit): (&str, usize)| {
                Some((key.to_owned(), [None, Some("x"), Some("z")][digit % 3]?.to_owned()))
            };
            let labels: BTreeMap<_, _> =
                [("a", number), ("b", number / 3), ("c", number / 9)].into_iter().filter_map(label).collect();
            let matching: Vec<_> =
                parts.iter().map(|part| selector::compile("", Some(part)).unwrap().matches(&labels)).collect();
            assert_eq!(matching.iter().filter(|matches| **matches).count(), 1, "{labels:?}");
            enforced += usize::from(matching[0]);
        }
        assert_eq!(enforced, 4);
    }
}
