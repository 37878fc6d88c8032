//! The JSON Patch from the object that was sent to the one to keep.
//!
//! `json_patch::diff` spells out the path of every item that differs, so a long key above a long list would make a
//! patch of gigabytes. This one replaces such a value whole.

use fencepost_protocol::partial::Unsealed;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation, jsonptr::PointerBuf};
use serde_json::Value;

/// A value whose path is longer than this is replaced whole, which bounds the path of each operation.
const MAX_PATH_BYTES: usize = 128;

/// Returns the patch that turns `sent` into `kept`.
pub(crate) fn between(sent: &Value, kept: &Value) -> Patch {
    let mut operations = Vec::new();
    diff(&mut PointerBuf::root(), Some(sent), Some(kept), &mut operations);
    Patch(operations)
}

/// Writes a patch, whose values may have sealed parts.
pub(crate) fn encode(patch: &Patch) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Unsealed(&serde_json::to_value(patch)?))
}

fn diff(at: &mut PointerBuf, sent: Option<&Value>, kept: Option<&Value>, operations: &mut Vec<PatchOperation>) {
    let may_descend = at.as_str().len() <= MAX_PATH_BYTES;
    let mut enter = |token: &str, sent, kept| {
        at.push_back(token);
        diff(at, sent, kept, operations);
        at.pop_back();
    };
    match (sent, kept) {
        _ if sent == kept => {}
        (Some(Value::Object(sent)), Some(Value::Object(kept))) if may_descend => {
            for key in sent.keys().chain(kept.keys().filter(|key| !sent.contains_key(*key))) {
                enter(key, sent.get(key), kept.get(key));
            }
        }
        (Some(Value::Array(sent)), Some(Value::Array(kept))) if may_descend && sent.len() == kept.len() => {
            for (index, (sent, kept)) in sent.iter().zip(kept).enumerate() {
                enter(&index.to_string(), Some(sent), Some(kept));
            }
        }
        (_, None) => operations.push(PatchOperation::Remove(RemoveOperation { path: at.clone() })),
        (None, Some(kept)) => {
            operations.push(PatchOperation::Add(AddOperation { path: at.clone(), value: kept.clone() }));
        }
        (_, Some(kept)) => {
            operations.push(PatchOperation::Replace(ReplaceOperation { path: at.clone(), value: kept.clone() }));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_gives_the_kept_object_and_is_no_larger_than_it_must_be() {
        let long = "k".repeat(MAX_PATH_BYTES);
        let mut sent = json!({"a/~": {"gone": 1, "same": null}, "l": [1, [2]], &long: {"a": 1, "b": 1}});
        let kept = json!({"a/~": {"new": null, "same": null}, "l": [1, [2, 3]], &long: {"a": 2, "b": 2}});
        let patch = between(&sent, &kept);
        json_patch::patch(&mut sent, &patch).unwrap();
        assert_eq!((sent, patch.len()), (kept, 4));
    }
}
