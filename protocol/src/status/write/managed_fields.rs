//! Gives back the ownership of fields whose change Fencepost undid.
//!
//! The API server updates `managedFields` before admission. Left alone, a writer would own a value that it was not
//! allowed to set, and a write repaired into a no-op would still raise the resourceVersion.
//!
//! Three objects take part. `stored` is the one before the write, `sent` is the write, and `kept` is the write after
//! Fencepost's edits. A manager's `fieldsV1` is a tree of steps into the object:
//!
//! ```text
//! {"f:conditions": {"k:{\"type\":\"Ready\"}": {".": {}, "f:status": {}}}}
//! ```
//!
//! `f:` names a field, `k:` a list item by its keys, `v:` a list item by its value, and `.` the parent itself.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};

use crate::json;

/// Corrects the `managedFields` of `kept`, which is `sent` after Fencepost's edits.
pub(super) fn correct_ownership(stored: Option<&Value>, sent: &Value, kept: &mut Value) {
    let before = stored.map(|stored| json::items(&stored["metadata"]["managedFields"])).unwrap_or_default();
    let after = json::items(&sent["metadata"]["managedFields"]);
    let find = |entries: &[Value], like: &Value| entries.iter().position(|entry| same_manager(entry, like));
    let displaced = before.iter().filter(|entry| find(after, entry).is_none());

    if stored.is_some_and(|stored| json::same_but(stored, kept, |_| false, &["managedFields"])) {
        return restore(stored, kept);
    }
    let root = FieldValues { stored, sent: Some(sent), kept: Some(kept) };
    let mended: Vec<Value> = (after.iter().chain(displaced))
        .filter_map(|entry| {
            let owned_before = find(before, entry).map(|index| &before[index]["fieldsV1"]);
            let owned_after = find(after, entry).map(|index| &after[index]["fieldsV1"]);
            let fields = root.owned(owned_before, owned_after)?;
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

/// Whether two `managedFields` entries are of the same manager, as the API server tells them apart.
pub fn same_manager(a: &Value, b: &Value) -> bool {
    ["manager", "operation", "subresource"].iter().all(|field| a[field] == b[field])
        && (a["operation"] == "Apply" || a["apiVersion"] == b["apiVersion"])
}

/// The value of one field in each of the three objects.
#[derive(Clone, Copy)]
struct FieldValues<'a> {
    stored: Option<&'a Value>,
    sent: Option<&'a Value>,
    kept: Option<&'a Value>,
}

impl FieldValues<'_> {
    /// Says what one manager owns of this field. `before` is what it owned before the write, and `after` is what the
    /// API server made of that.
    fn owned(self, before: Option<&Value>, after: Option<&Value>) -> Option<Value> {
        // Fencepost has left the field as it was sent.
        if json::same(self.sent, self.kept) {
            return after.cloned();
        }
        // Nobody owns a field that Fencepost has removed.
        self.kept?;
        // Fencepost has put the stored value back.
        if json::same(self.stored, self.kept) {
            return before.cloned();
        }
        let steps: BTreeSet<_> =
            [before, after].into_iter().flatten().filter_map(Value::as_object).flat_map(Map::keys).collect();
        if steps.is_empty() {
            return after.cloned(); // An atomic value, owned as a whole.
        }
        let mut sides = [self.stored, self.sent, self.kept].map(Children::of);
        let children: Map<_, _> = (steps.into_iter())
            .filter_map(|step| {
                let before = json::member(before, step);
                let after = json::member(after, step);
                let [stored, sent, kept] = sides.each_mut().map(|side| side.follow(step));
                let child = if step == "." { after.cloned() } else { Self { stored, sent, kept }.owned(before, after) };
                Some((step.clone(), child?))
            })
            .collect();
        (!children.is_empty()).then(|| children.into())
    }
}

/// Follows the steps of the FieldsV1 format from one value. A list is indexed once, however many steps lead into it.
struct Children<'a> {
    parent: Option<&'a Value>,
    /// By the fields that a step names, or `None` for whole items, and then by their values.
    indexes: HashMap<Option<Vec<String>>, HashMap<Vec<&'a Value>, &'a Value>>,
}

impl<'a> Children<'a> {
    fn of(parent: Option<&'a Value>) -> Self {
        Self { parent, indexes: HashMap::new() }
    }

    fn follow(&mut self, step: &str) -> Option<&'a Value> {
        let (kind, operand) = step.split_once(':')?;
        if kind == "f" {
            return json::member(self.parent, operand);
        }
        let wanted: Value = serde_json::from_str(operand).ok()?;
        let fields = match kind {
            "k" => Some(wanted.as_object()?.keys().cloned().collect()),
            "v" => None,
            _ => return None,
        };
        let items = json::items(self.parent?);
        let index = self.indexes.entry(fields.clone()).or_insert_with_key(|fields| {
            items.iter().rev().map(|item| (identity(item, fields.as_deref()), item)).collect()
        });
        let index: &HashMap<Vec<&Value>, &'a Value> = index;
        index.get(&identity(&wanted, fields.as_deref())).copied()
    }
}

fn identity<'a>(item: &'a Value, fields: Option<&[String]>) -> Vec<&'a Value> {
    fields.map_or_else(|| vec![item], |fields| fields.iter().map(|field| &item[field]).collect())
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
        let a = json!({r#"k:{"k":"a"}"#: {".": {}, "f:v": {}}});
        let b = json!({r#"k:{"k":"b"}"#: {".": {}, "f:v": {}}});
        let stored = object(&json!([{"k": "b", "v": 1}]), &[("other", b.clone())]);
        let sent = object(&json!([{"k": "a", "v": 2}]), &[("writer", a.clone())]);
        let both = json!([{"k": "b", "v": 1}, {"k": "a", "v": 2}]);
        let mut kept = object(&both, &[("writer", a.clone())]);
        correct_ownership(Some(&stored), &sent, &mut kept);
        assert_eq!(kept, object(&both, &[("writer", a), ("other", b)]));
    }
}
