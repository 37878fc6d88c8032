//! Lets unit tests state guards and Jobs in a line of YAML.

use serde_json::{Value, json};

use super::Guard;
use crate::api::{JobGuard, Problem};

pub(super) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub(super) fn compile(name: &str, spec: &str) -> Result<Guard, Vec<Problem>> {
    let mut defaults = json!({"mode": "Enforce", "objectSelector": {}});
    json_patch::merge(&mut defaults, &yaml(spec));
    Guard::compile(&JobGuard::new(name, serde_json::from_value(defaults).unwrap()))
}
