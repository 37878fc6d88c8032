//! What a schema allows at a path. An exported policy must be exact for all of it.

use serde_json::{Map, Value};

use super::{
    Schema, Token,
    schema::{METADATA, unnamed},
};

impl Schema {
    /// The most items of a list, or members of a map, that `wildcard` can meet after `tokens`. `None` means any number.
    pub(crate) fn most_entries(&self, tokens: &[Token], wildcard: &Token) -> Option<u64> {
        let most = |node: &Value| match wildcard {
            Token::Each(_) if self.is_open(node, wildcard) || unnamed(node).is_some() => node["maxProperties"].as_u64(),
            Token::Each(_) => Some(node["properties"].as_object().map_or(0, Map::len) as u64),
            _ if node["type"] == "array" || !has_type(node) => node["maxItems"].as_u64(),
            _ => Some(0),
        };
        self.nodes(tokens).into_iter().try_fold(0, |so_far, node| Some(most(node)?.max(so_far)))
    }

    /// Whether the API server can store a `null` inside the value at `tokens`. It can if the value has no type.
    pub(crate) fn may_contain_null(&self, tokens: &[Token]) -> bool {
        fn contains_null(node: &Value) -> bool {
            let named = node["properties"].as_object().into_iter().flat_map(Map::values);
            let mut children = named.chain(node.get("items")).chain(node.get("additionalProperties"));
            let is_open = node["x-kubernetes-preserve-unknown-fields"] == true;
            (is_open && node["x-kubernetes-int-or-string"] != true)
                || children.any(|child| *child == true || child["nullable"] == true || contains_null(child))
        }
        self.nodes(tokens).into_iter().any(|node| !has_type(node) || contains_null(node))
    }

    /// Whether the value at `tokens` can be of the OpenAPI type `name`, which is `string` or `number`.
    pub(crate) fn may_be(&self, tokens: &[Token], name: &str) -> bool {
        self.nodes(tokens).into_iter().any(|node| match node["type"].as_str() {
            Some(declared) => declared == name,
            None => name == "string" || node["x-kubernetes-int-or-string"] != true,
        })
    }

    /// The schema of each value that `tokens` can lead to. It is `null` for a value that may be anything.
    fn nodes(&self, tokens: &[Token]) -> Vec<&Value> {
        let (start, tokens) = match tokens {
            [Token::Key(key), rest @ ..] if key == "metadata" => (&*METADATA, rest),
            _ => (self.resolve(&self.root), tokens),
        };
        let step = |nodes: Vec<_>, token| nodes.into_iter().flat_map(|node| self.children(node, token)).collect();
        tokens.iter().fold(vec![start], step)
    }

    fn children<'a>(&'a self, node: &'a Value, token: &Token) -> Vec<&'a Value> {
        let properties = &node["properties"];
        let children: Vec<_> = match token {
            _ if self.is_open(node, token) => vec![&Value::Null],
            Token::Key(_) | Token::Keyed(_) | Token::Item { .. } if node["type"] == "array" => vec![&node["items"]],
            Token::Key(key) => properties.get(key).or(unnamed(node)).into_iter().collect(),
            Token::Each(prefix) => {
                let named = properties.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with(prefix));
                named.map(|(_, child)| child).chain(unnamed(node)).collect()
            }
            Token::Keyed(_) | Token::Item { .. } => Vec::new(),
            Token::Json | Token::Ordinal => vec![&Value::Null],
        };
        children.into_iter().map(|child| self.resolve(child)).collect()
    }

    fn is_open(&self, node: &Value, token: &Token) -> bool {
        !has_type(node) || self.takes_anything(node, token)
    }
}

fn has_type(node: &Value) -> bool {
    // A built-in kind's quantity is one of a string and a number.
    node["type"].is_string() || node["x-kubernetes-int-or-string"] == true || node["oneOf"][0]["type"].is_string()
}
