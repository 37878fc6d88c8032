//! Label selectors, checked as strictly as the API server will check them in a webhook entry.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::Problem;
use crate::names;

/// The label in which the API server keeps each namespace's name.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The namespaces that a guard selects.
#[derive(Clone, Debug, Default)]
pub struct Namespaces {
    selector: Selector,
    by_name: bool,
}

impl Namespaces {
    pub(crate) fn compile(selector: Option<&LabelSelector>) -> Result<Self, Problem> {
        let labels = selector.iter().flat_map(|selector| selector.match_labels.iter().flat_map(BTreeMap::keys));
        let expressions = selector.iter().flat_map(|selector| selector.match_expressions.iter().flatten());
        let by_name = labels.chain(expressions.map(|expression| &expression.key)).all(|key| key == NAMESPACE_NAME);
        Ok(Self { selector: compile("spec.namespaceSelector", selector)?, by_name })
    }

    /// Whether [`Self::contains`] looks at any label but the name.
    pub fn needs_labels(&self) -> bool {
        !self.by_name
    }

    /// Whether the guard selects the namespace with this name and these labels.
    pub fn contains(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        let mut labels = labels.clone();
        labels.insert(NAMESPACE_NAME.to_owned(), name.to_owned());
        self.selector.matches(&labels)
    }
}

/// An absent selector selects everything.
pub(crate) fn compile(field: &str, selector: Option<&LabelSelector>) -> Result<Selector, Problem> {
    let selector = selector.cloned().unwrap_or_default();
    for (key, value) in selector.match_labels.iter().flatten() {
        check_label(key, [value]).map_err(|why| Problem::new(format!("{field}.matchLabels"), why))?;
    }
    for (index, expression) in selector.match_expressions.iter().flatten().enumerate() {
        let values = expression.values.as_deref().unwrap_or_default();
        match (expression.operator.as_str(), values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => check_label(&expression.key, values),
            (operator @ ("In" | "NotIn"), true) => Err(format!("{operator} needs at least one value")),
            (operator @ ("Exists" | "DoesNotExist"), false) => Err(format!("{operator} takes no values: remove them")),
            (other, _) => Err(format!("{other:?} is no operator: use In, NotIn, Exists or DoesNotExist")),
        }
        .map_err(|why| Problem::new(format!("{field}.matchExpressions[{index}]"), why))?;
    }
    Selector::try_from(selector).map_err(|error| Problem::new(field, error.to_string()))
}

pub(crate) fn check_label<'a>(key: &str, values: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    const FORM: &str = "use at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
    let valid_key = match key.split_once('/') {
        Some((prefix, name)) => names::is_subdomain(prefix) && names::is_label_value(name),
        None => names::is_label_value(key),
    };
    if !valid_key {
        return Err(format!("{key:?} is no label key: after an optional DNS name and '/', {FORM}"));
    }
    match values.into_iter().find(|value| !value.is_empty() && !names::is_label_value(value)) {
        Some(value) => Err(format!("{value:?} is no label value: {FORM}")),
        None => Ok(()),
    }
}
