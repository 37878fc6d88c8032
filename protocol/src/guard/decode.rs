//! Reads a guard from a file as strictly as the API server would, by its CRD's schema.

use kube::CustomResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Problem;
use crate::{json, path::nearest};

/// Names each field that the API server would refuse, or silently drop.
pub fn decode<K: CustomResourceExt + DeserializeOwned>(object: &Value) -> Result<K, Vec<Problem>> {
    let crd = json!(K::crd());
    let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    let version = json!({"type": "string", "enum": [K::api_resource().api_version]});
    // A status, as `kubectl get -o yaml` prints it, is not the author's and is left out.
    let head = json!({"apiVersion": version, "kind": {}, "metadata": {"type": "object"}, "status": null});
    json_patch::merge(&mut schema, &json!({"properties": head, "required": ["apiVersion", "metadata", "spec"]}));
    let mut object = object.clone();
    json::put(&mut object, &["status"], None);

    let mut problems = Vec::new();
    check(&schema, &mut object, "", &mut problems);
    if object["metadata"].is_object() && object["metadata"]["name"].is_null() {
        problems.push(Problem::new("metadata.name", "this field is required"));
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    serde_path_to_error::deserialize(&object).map_err(|error| vec![error.into()])
}

/// Also removes the null members that the API server would.
fn check(schema: &Value, value: &mut Value, field: &str, problems: &mut Vec<Problem>) {
    let below = |key: &str| if field.is_empty() { key.to_owned() } else { format!("{field}.{key}") };
    let too = |bound: &str, size: usize| schema[bound].as_u64().filter(|bound| size as u64 > *bound);
    let why = match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(members)) => {
            members.retain(|_, member| !member.is_null());
            let known = schema["properties"].as_object();
            for (key, member) in members.iter_mut() {
                if let Some(child) = known.map_or(Some(&schema["additionalProperties"]), |known| known.get(key)) {
                    check(child, member, &below(key), problems);
                } else {
                    let hint = nearest(key, known.into_iter().flat_map(serde_json::Map::keys))
                        .map(|name| format!(": did you mean {name:?}?"));
                    problems.push(Problem::new(below(key), format!("unknown field{}", hint.unwrap_or_default())));
                }
            }
            let missing = json::items(&schema["required"])
                .iter()
                .filter_map(Value::as_str)
                .filter(|key| !members.contains_key(*key));
            return problems.extend(missing.map(|key| Problem::new(below(key), "this field is required")));
        }
        (Some("array"), Value::Array(items)) => {
            for (index, item) in items.iter_mut().enumerate() {
                check(&schema["items"], item, &format!("{field}[{index}]"), problems);
            }
            too("maxItems", items.len()).map(|most| format!("give at most {most} items"))
        }
        (Some("string"), Value::String(text)) => {
            let choices: Vec<_> = json::items(&schema["enum"]).iter().filter_map(Value::as_str).collect();
            let unlisted = !choices.is_empty() && !choices.contains(&text.as_str());
            let unlisted =
                unlisted.then(|| format!("{:?} is not one of {}", json::one_line(text, 80), choices.join(", ")));
            unlisted.or(too("maxLength", text.chars().count()).map(|most| format!("use at most {most} characters")))
        }
        (Some("string"), Value::Bool(_)) => {
            Some("YAML reads this as a boolean, but it must be a string: put it in quotes, as in \"True\"".to_owned())
        }
        (Some("string"), Value::Number(number)) => {
            Some(format!("this must be a string: put it in quotes, as in \"{number}\""))
        }
        (Some("integer"), Value::Number(_)) | (Some("boolean"), Value::Bool(_)) | (None, _) => None,
        (Some("array"), _) => Some("this must be a list, as in [a, b]".to_owned()),
        (Some(kind), _) => Some(format!("this must be of type {kind}")),
    };
    problems.extend(why.map(|why| Problem::new(field, why)));
}
