//! Whether a path can exist in an OpenAPI schema.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{Path, Token};

/// A CRD's schema says next to nothing about `metadata`, which is the same for every kind.
pub(super) static METADATA: LazyLock<Value> = LazyLock::new(|| Schema::of::<ObjectMeta>().root);

static ORDINAL: LazyLock<Value> = LazyLock::new(|| json!({"type": "integer"}));

/// The OpenAPI v3 schema of one version of a kind.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    /// `null` if the schema is unknown, in which case any path may exist.
    pub root: Value,
    /// What each `$ref` refers to, by its last segment. CRDs have none.
    pub definitions: Map<String, Value>,
}

/// The schema of what some tokens lead to, if there is one. An error has the number of tokens left, and the cause.
type Descent<'a> = Result<Option<&'a Value>, (usize, String)>;

impl Schema {
    /// Generates the schema of a built-in type, as the oldest supported Kubernetes has it.
    pub(crate) fn of<T: JsonSchema>() -> Self {
        let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
        Self { root: settings.into_generator().into_root_schema_for::<T>().to_value(), definitions: Map::new() }
    }

    /// Says why no object of this schema can hold `path`, with the nearest field that it can hold.
    pub(crate) fn check(&self, path: &Path) -> Result<(), String> {
        self.type_at(path).map(drop)
    }

    /// Does what [`Self::check`] does, and returns the type of the path's value if the schema gives one.
    pub(crate) fn type_at(&self, path: &Path) -> Result<Option<&str>, String> {
        Ok(self.node_at(path)?.and_then(|node| node["type"].as_str()))
    }

    fn node_at(&self, path: &Path) -> Result<Option<&Value>, String> {
        let (start, skip) = match path.root() {
            "apiVersion" | "kind" => return Ok(None),
            "metadata" => (&*METADATA, 1),
            _ => (&self.root, 0),
        };
        self.descend(start, &path.tokens[skip..]).map_err(|(left, why)| {
            let parent = Path { tokens: path.tokens[..path.tokens.len() - left].to_vec() };
            if parent.tokens.is_empty() { format!("the object {why}") } else { format!("{parent} {why}") }
        })
    }

    /// Checks that `tokens` can exist below `node`.
    fn descend<'a>(&'a self, node: &'a Value, tokens: &[Token]) -> Descent<'a> {
        let node = self.resolve(node);
        let Some((token, rest)) = tokens.split_first() else { return Ok(Some(node)) };
        if self.takes_anything(node, token) {
            return Ok(None);
        }
        let fail = |why: String| Err((tokens.len(), why));
        match (node["type"].as_str(), token) {
            (None, _) if node["x-kubernetes-int-or-string"] != true && !node["properties"].is_object() => Ok(None),
            (Some("string") | None, Token::Json) => Ok(None),
            (Some("string") | None, Token::Ordinal) => Ok(Some(&ORDINAL)),
            (_, Token::Ordinal) => fail("is not a string, so @ordinal cannot follow it".to_owned()),
            (_, Token::Json) => fail("is not a string, so @json cannot follow it".to_owned()),
            (Some("array"), Token::Key(index)) if index.parse::<usize>().is_ok() => self.descend(&node["items"], rest),
            (Some("array"), Token::Keyed(fields)) => self.items(node, fields, tokens),
            (Some("array"), Token::Item { field, .. }) => self.items(node, std::slice::from_ref(field), tokens),
            (Some("array"), _) => {
                fail("is a list: follow it with (field) for each item or (field=value) for one".to_owned())
            }
            (Some("object"), Token::Keyed(_) | Token::Item { .. }) => {
                fail("is a map, not a list: follow it with a key, or * for each value".to_owned())
            }
            (Some("object"), Token::Key(key)) => match field(node, key) {
                Ok(child) => self.descend(child, rest),
                Err(why) => fail(why),
            },
            (Some("object"), Token::Each(prefix)) => {
                let named =
                    node["properties"].as_object().into_iter().flatten().filter(|(key, _)| key.starts_with(prefix));
                let results = named.map(|(_, child)| child).chain(unnamed(node)).map(|child| self.descend(child, rest));
                results
                    .reduce(std::result::Result::or)
                    .unwrap_or_else(|| fail(format!("has no field that starts with {prefix:?}")))
            }
            (kind, _) => fail(format!("is of type {}, which has no fields", kind.unwrap_or("int-or-string"))),
        }
    }

    /// Whether the API server keeps more below `node`, by way of `token`, than the schema spells out.
    pub(super) fn takes_anything(&self, node: &Value, token: &Token) -> bool {
        match (node["type"].as_str(), token) {
            (Some("array"), Token::Keyed(_) | Token::Item { .. }) => {
                node["x-kubernetes-preserve-unknown-fields"] == true
            }
            (Some("object"), Token::Key(key))
                if key == "metadata" && node["x-kubernetes-embedded-resource"] == true =>
            {
                true
            }
            // A RawExtension. In a CRD, which has no definitions, such an object is pruned to nothing.
            (Some("object"), _) => {
                !self.definitions.is_empty() && node["properties"].is_null() && unnamed(node).is_none()
            }
            _ => false,
        }
    }

    fn items<'a>(&'a self, list: &'a Value, fields: &[String], tokens: &[Token]) -> Descent<'a> {
        let item = self.resolve(&list["items"]);
        if item["type"].is_string() {
            for name in fields {
                field(item, name).map_err(|why| (tokens.len(), format!("is a list whose item {why}")))?;
            }
        }
        self.descend(item, &tokens[1..])
    }

    /// Follows a `$ref`, if `node` is one.
    pub fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        match node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str()).and_then(|to| to.rsplit('/').next()) {
            Some(name) => self.definitions.get(name).unwrap_or(&Value::Null),
            None => node,
        }
    }
}

/// The schema of the members that an object does not name, if it keeps such members.
pub(super) fn unnamed(object: &Value) -> Option<&Value> {
    let additional = &object["additionalProperties"];
    let open = additional.is_object()
        || *additional == true
        || object["x-kubernetes-preserve-unknown-fields"] == true
        || object["x-kubernetes-embedded-resource"] == true;
    open.then_some(additional)
}

fn field<'a>(object: &'a Value, name: &str) -> Result<&'a Value, String> {
    object["properties"].get(name).or_else(|| unnamed(object)).ok_or_else(|| {
        let known = object["properties"].as_object().into_iter().flatten().map(|(key, _)| key);
        match nearest(name, known) {
            Some(nearest) => format!("has no field {name:?}: the nearest is {nearest:?}"),
            None => format!("has no field {name:?}"),
        }
    })
}

/// The known name that a misspelt one most likely means.
pub(crate) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    known.min_by_key(|key| strsim::damerau_levenshtein(&key.to_lowercase(), &name.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_is_checked_token_by_token() {
        let root = json!({"type": "object", "properties": {"status": {"type": "object", "properties": {
            "phase": {"type": "string"},
            "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
            "steps": {"type": "array", "x-kubernetes-preserve-unknown-fields": true, "items": {"type": "object"}},
            "pod": {"type": "object", "x-kubernetes-embedded-resource": true, "properties": {"metadata": {"type": "object", "properties": {}}}},
            "raw": {"type": "object"},
            "nodes": {"type": "object", "additionalProperties": {"type": "integer"}},
            "conditions": {"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/Condition"}]}},
        }}}});
        let condition = json!({"type": "object", "properties": {"type": {"type": "string"}}});
        let schema = Schema { root, definitions: Map::from_iter([("Condition".to_owned(), condition)]) };
        let check = |path: &str| schema.check(&path.parse().unwrap());

        for path in [
            "/status/phase/@json/a",
            "/status/free/a/(b)/c",
            "/status/steps/(name)/phase",
            "/status/pod/metadata/labels/a",
            "/status/raw/a",
            "/status/nodes/*",
            "/status/conditions/(type)/type",
            "/metadata/annotations/a*",
        ] {
            assert_eq!(check(path), Ok(()), "{path}");
        }
        for (path, why) in [
            ("/status/phaes", r#"/status has no field "phaes": the nearest is "phase""#),
            ("/Status", r#"the object has no field "Status": the nearest is "status""#),
            ("/status/conditions/*/type", "/status/conditions is a list"),
            ("/status/conditions/(typ)", r#"the nearest is "type""#),
            ("/status/nodes/(name)", "is a map"),
            ("/status/nodes/*/stage", "/status/nodes/* is of type integer"),
            ("/metadata/anotations/a", r#"the nearest is "annotations""#),
        ] {
            let error = check(path).unwrap_err();
            assert!(error.contains(why), "{path}: {error}");
        }
    }
}
