//! The value that a Repair of `require` sets. A guard gives it as text, and the target's schema gives its type.

use serde_json::Value;

use crate::{
    guard::Action,
    json,
    path::{Path, Schema, Sides},
    status::Rule,
};

impl Rule {
    /// The path that a repair sets, and the text of its value.
    pub(crate) fn sets(&self) -> Option<(&Path, &str)> {
        let text = self.check.required_text().filter(|_| self.action == Action::Repair)?;
        Some((self.check.paths().first()?, text))
    }

    /// The value that a repair sets. Where the schema gives no type, the values in `objects` show it.
    pub(super) fn required_value(&self, objects: Sides<'_>) -> Option<Value> {
        let (path, text) = self.sets()?;
        let mut is_quoted = self.sets_string;
        path.walk(objects, |found| {
            let values = [found.value.old, found.value.new].into_iter().flatten();
            is_quoted |= values.filter_map(Value::as_str).any(|text| unquoted(text).is_some());
        });
        Some(unquoted(text).filter(|_| !is_quoted).unwrap_or_else(|| text.into()))
    }

    /// Whether a repair sets text that looks like another type, although the schema wants a string. It fails if the
    /// schema wants a type that the text is not of.
    pub(crate) fn must_quote(&self, schema: &Schema) -> Result<bool, String> {
        let Some((path, text)) = self.sets() else { return Ok(false) };
        let Ok(Some(wanted)) = schema.type_at(path) else { return Ok(false) };
        match (wanted, unquoted(text)) {
            ("string", value) => Ok(value.is_some()),
            ("integer", Some(value)) if value.is_i64() => Ok(false),
            ("number", Some(Value::Number(_)))
            | ("boolean", Some(Value::Bool(_)))
            | ("array", Some(Value::Array(_)))
            | ("object", Some(Value::Object(_))) => Ok(false),
            _ => Err(format!("{path} is of type {wanted}, so a repair cannot set it to {text:?}")),
        }
    }
}

/// The value other than a string whose JSON text is exactly `text`.
fn unquoted(text: &str) -> Option<Value> {
    let value: Value = serde_json::from_str(text).ok()?;
    (!value.is_string() && !value.is_null() && json::text(&value) == text).then_some(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        WriteScope,
        registration::{Served, ServedVersion},
        status::{
            Answer, Facts,
            testing::{guard, write},
        },
    };

    /// What is stored when a write of `sent` is repaired. It is `None` if the write is refused or the rule is off.
    fn repaired(path: &str, text: &str, schema: &Value, sent: &str) -> Option<Value> {
        let when = "when: [{path: /status/done, operator: Exists}]";
        let guard =
            guard(&format!("require: {{path: {path}, operator: In, values: ['{text}']}}, {when}, action: Repair"));
        let status = json!({"type": "object", "properties": {"v": schema, "done": {}}});
        let schema = Schema { root: json!({"type": "object", "properties": {"status": status}}), ..Schema::default() };
        let served = Served {
            custom: true,
            versions: vec![ServedVersion { name: "v1".into(), status_subresource: true, schema }],
            ..Served::default()
        };
        let write = write(WriteScope::CustomStatus, "status: {}", &format!("status: {{done: 1, v: {sent}}}"));
        match guard.fitted(guard.rule_fit(&served)?).judge(&write, None, &Facts::default()).answer {
            Answer::Amend(mut object) => Some(object["status"]["v"].take()),
            _ => None,
        }
    }

    #[test]
    fn the_value_gets_the_type_of_the_schema_or_else_that_of_the_sent_value() {
        for (kind, text, sent, expected) in [
            (json!("string"), "true", "null", Some(json!("true"))),
            (json!("string"), "Done", "Run", Some(json!("Done"))),
            (json!("boolean"), "true", "null", Some(json!(true))),
            (json!("integer"), "0", "3", Some(json!(0))),
            (json!("array"), "[]", "[1]", Some(json!([]))),
            (json!("integer"), "1.5", "3", None),
            (json!("boolean"), "True", "false", None),
            (json!(null), "3", "null", Some(json!(3))),
            (json!(null), "3", "'2'", Some(json!("3"))),
            (json!(null), "3", "'50%'", Some(json!(3))),
            (json!(null), "007", "null", Some(json!("007"))),
        ] {
            assert_eq!(repaired("/status/v", text, &json!({"type": kind}), sent), expected, "{text} as {kind}");
        }
    }

    #[test]
    fn a_missing_map_is_made_and_a_missing_item_is_not() {
        assert_eq!(repaired("/status/v/a/b", "x", &json!({}), "null"), Some(json!({"a": {"b": "x"}})));
        assert_eq!(repaired("/status/v/(k=a)/b", "x", &json!({}), "[{k: a}]"), Some(json!([{"k": "a", "b": "x"}])));
        assert_eq!(repaired("/status/v/(k=a)/b", "x", &json!({}), "[]"), None);
    }
}
