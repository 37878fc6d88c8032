//! The receipt by which a claimant knows that a guard granted its claim: an entry in `managedFields` that owns nothing.
//!
//! An admission warning would not do. The API server may judge one request several times, first against a cached
//! object, and it sends the warnings of every pass. A claim could be granted in the first pass, go unjudged in the last
//! because a `when` or a selector no longer holds, and still be answered with the warning. The object in the answer
//! comes from the last pass alone, and `managedFields` is all that a write to a custom resource's `/status` keeps
//! besides the status. The API server removes an entry that owns nothing at the next write.

use serde_json::{Value, json};

use crate::{json, names};

/// The API server takes a manager's name of at most 128 printable characters.
const MAX_TOKEN_LENGTH: usize = 100;

/// Adds the receipt for the claim that `sent` carries. A token that cannot be part of a manager's name gets none.
pub fn add_receipt(mut sent: Value) -> Value {
    let fits = |token: &&str| token.len() <= MAX_TOKEN_LENGTH && token.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let Some(token) = sent["metadata"]["annotations"][names::CLAIM].as_str().filter(fits) else { return sent };
    let receipt = json!({
        "manager": format!("{}{token}", names::RECEIPT_PREFIX),
        "operation": "Update",
        "apiVersion": sent["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": {},
    });
    let mut entries = json::items(&sent["metadata"]["managedFields"]).to_vec();
    // Another guard may have granted the same claim.
    if !entries.contains(&receipt) {
        entries.push(receipt);
    }
    json::put(&mut sent, &["metadata", "managedFields"], Some(entries.into()));
    sent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_fits_in_a_managers_name_gets_one_receipt() {
        let longest = "x".repeat(MAX_TOKEN_LENGTH);
        for (token, fits) in [("a \"b\"", true), (&longest, true), (&format!("{longest}x"), false), ("a\n", false)] {
            let sent = json!({"metadata": {"annotations": {names::CLAIM: token}, "managedFields": [{"manager": "a"}]}});
            let kept = add_receipt(add_receipt(sent));
            let entries = json::items(&kept["metadata"]["managedFields"]);
            let managers: Vec<_> = entries.iter().map(|entry| json::text(&entry["manager"])).collect();
            let receipt = format!("fencepost-claim/{token}");
            assert_eq!(managers, if fits { vec!["a", &receipt] } else { vec!["a"] }, "{token:?}");
        }
    }
}
