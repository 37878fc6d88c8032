//! Lets unit tests state guards and writes in a line of YAML.

use serde_json::{Value, json};

use super::{Facts, Fit, Guard, Operation, OwnerResource, Write, spec::ChildGuard};
pub(crate) use crate::status::testing::over as object;
use crate::{User, guard::Problem};

/// By default, the guard keeps the volumes that have the label `db` from the user `operator`.
pub(crate) fn compile(spec: &str) -> Result<Guard, Vec<Problem>> {
    let defaults = json!({
        "target": {"resource": "persistentvolumeclaims"},
        "owner": {"group": "example.com", "resource": "databases", "label": "db"},
        "writers": {"users": ["operator"]},
        "mode": "Enforce",
        "rules": [{"name": "rule", "keep": {}}],
    });
    Guard::compile(&ChildGuard::new("test", serde_json::from_value(object(defaults, spec)).unwrap()))
}

pub(crate) fn guard(rule: &str) -> Guard {
    compile(&format!("rules: [{{name: rule, {rule}}}]")).unwrap()
}

pub(crate) fn fit() -> Fit {
    OwnerResource { version: "v1".into(), kind: "database".into(), namespaced: true }.into()
}

fn child(name: &str, yaml: &str) -> Value {
    object(json!({"metadata": {"name": name, "labels": {"db": "orders"}}}), yaml)
}

/// A write by `operator` of a child of the owner `orders`.
pub(crate) fn write(operation: Operation, yaml: &str) -> Write {
    let user = User { username: "operator".into(), ..User::default() };
    Write { operation, user, child: child("data-0", yaml), old: None }
}

pub(crate) fn facts(owner: &str, children: &[&str]) -> Facts {
    let children = children.iter().map(|yaml| child("other", yaml)).collect();
    Facts { owner: Some(object(json!({}), owner)), children: Some(children), name_holder: None }
}
