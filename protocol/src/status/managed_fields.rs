//! Gives back the ownership of fields whose change Fencepost undid.
//!
//! The API server updates `managedFields` before admission. Left alone, a writer would own a value that it was not
//! allowed to set, and a write repaired into a no-op would still raise the resourceVersion.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::json;

/// Corrects the `managedFields` of `kept`, which is `sent` after Fencepost's edits.
pub(super) fn mend(stored: Option<&Value>, sent: &Value, kept: &mut Value) {
    let before = stored.map(|stored| json::items(&stored["metadata"]["managedFields"])).unwrap_or_default();
    let after = json::items(&sent["metadata"]["managedFields"]);
    let find = |entries: &[Value], like: &Value| entries.iter().position(|entry| same_manager(entry, like));
    let displaced = before.iter().filter(|entry| find(after, entry).is_none());

    let place = Place { stored, sent: Some(sent), kept: Some(kept) };
    if place.is_no_op() {
        return restore(stored, kept);
    }
    let mended: Vec<Value> = (after.iter().chain(displaced))
        .filter_map(|entry| {
            let was = find(before, entry).map(|index| &before[index]);
            let is = find(after, entry).map(|index| &after[index]["fieldsV1"]);
            let fields = place.owned(was.map(|was| &was["fieldsV1"]), is)?;
            let mut entry = entry.clone();
            json::put(&mut entry, &["fieldsV1"], Some(fields));
            Some(entry)
        })
        .collect();
    json::put(kept, &["metadata", "managedFields"], (!mended.is_empty()).then(|| mended.into()));
}

/// Puts back the stored `managedFields`, times and order included, so that a write that changes nothing is a no-op.
pub(super) fn restore(stored: Option<&Value>, kept: &mut Value) {
    json::put(
        kept,
        &["metadata", "managedFields"],
        stored.and_then(|stored| stored["metadata"].get("managedFields")).cloned(),
    );
}

fn same_manager(a: &Value, b: &Value) -> bool {
    ["manager", "operation", "subresource"].iter().all(|field| a[field] == b[field])
        && (a["operation"] == "Apply" || a["apiVersion"] == b["apiVersion"])
}

/// One place in the three objects.
#[derive(Clone, Copy)]
struct Place<'a> {
    stored: Option<&'a Value>,
    sent: Option<&'a Value>,
    kept: Option<&'a Value>,
}

impl Place<'_> {
    /// What one manager owns here, given what it owned before the write and what the API server then made of that.
    fn owned(self, was: Option<&Value>, is: Option<&Value>) -> Option<Value> {
        if json::same(self.sent, self.kept) {
            return is.cloned();
        }
        self.kept?;
        if json::same(self.stored, self.kept) {
            return was.cloned();
        }
        let steps: BTreeSet<_> =
            [was, is].into_iter().flatten().filter_map(Value::as_object).flat_map(Map::keys).collect();
        if steps.is_empty() {
            return is.cloned(); // An atomic value, owned as a whole.
        }
        let children: Map<_, _> = (steps.into_iter())
            .filter_map(|step| {
                let (was, is) = (json::member(was, step), json::member(is, step));
                let child = if step == "." { is.cloned() } else { self.follow(step).owned(was, is) };
                Some((step.clone(), child?))
            })
            .collect();
        (!children.is_empty()).then(|| children.into())
    }

    /// Follows one step of the FieldsV1 format.
    fn follow(self, step: &str) -> Self {
        let (kind, operand) = step.split_once(':').unwrap_or_default();
        let wanted: Value = if kind == "f" { Value::Null } else { serde_json::from_str(operand).unwrap_or_default() };
        let has_keys = |item: &Value| wanted.as_object().into_iter().flatten().all(|(key, value)| item[key] == *value);
        let follow = |parent| match kind {
            "f" => json::member(parent, operand),
            "k" => json::items(parent?).iter().find(|item| has_keys(item)),
            "v" => json::items(parent?).iter().find(|item| **item == wanted),
            _ => None,
        };
        Self { stored: follow(self.stored), sent: follow(self.sent), kept: follow(self.kept) }
    }

    fn is_no_op(self) -> bool {
        let content = |object: Option<&Value>| {
            let mut object = object?.clone();
            json::put(&mut object, &["metadata", "managedFields"], None);
            Some(object)
        };
        json::same(content(self.stored).as_ref(), content(self.kept).as_ref())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(list: &Value, owners: &[(&str, Value)]) -> Value {
        let owners = owners.iter().map(|(manager, fields)| json!({"manager": manager, "fieldsV1": {"f:list": fields}}));
        json!({"metadata": {"managedFields": owners.collect::<Vec<_>>()}, "list": list})
    }

    #[test]
    fn a_restored_item_returns_to_its_owner_and_the_rest_stays_the_writers() {
        let (a, b) = (json!({r#"k:{"k":"a"}"#: {".": {}, "f:v": {}}}), json!({r#"k:{"k":"b"}"#: {".": {}, "f:v": {}}}));
        let stored = object(&json!([{"k": "b", "v": 1}]), &[("other", b.clone())]);
        let sent = object(&json!([{"k": "a", "v": 2}]), &[("writer", a.clone())]);
        let both = json!([{"k": "b", "v": 1}, {"k": "a", "v": 2}]);
        let mut kept = object(&both, &[("writer", a.clone())]);
        mend(Some(&stored), &sent, &mut kept);
        assert_eq!(kept, object(&both, &[("writer", a), ("other", b)]));
    }
}
