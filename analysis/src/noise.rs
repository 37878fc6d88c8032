//! Tells a status that has really changed from one that has only new timestamps, new IDs or another order.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use fencepost_protocol::{json, status::rules::quiet::ids};
use serde_json::Value;

/// A way in which a value differs without meaning anything new.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Noise {
    Time,
    /// Text has another request ID or hash in it.
    Id,
    /// Text has other numbers in it. That may be progress, which goes one way only.
    Numbers {
        rose: bool,
    },
    /// The items of a list have changed places. The path ends at the items' key, or at the list if they have none.
    Order,
}

/// Each noisy value's path, as a `quiet` rule would name it, and its noise.
pub(super) type Noises = BTreeSet<(String, Noise)>;

/// Says how two statuses differ. It gives `None` if they differ in more than noise.
pub(super) fn between(old: &Value, new: &Value) -> Option<Noises> {
    let mut noises = Noises::new();
    compare(old, new, "/status", &mut noises).then_some(noises)
}

/// Returns whether all differences are noise, and collects them.
fn compare(old: &Value, new: &Value, path: &str, noises: &mut Noises) -> bool {
    let noise = match (old, new) {
        _ if old == new => return true,
        (Value::Object(old), Value::Object(new)) => {
            return old.len() == new.len()
                && old.iter().all(|(key, old)| {
                    let token = if is_field_name(key) { key } else { "*" };
                    new.get(key).is_some_and(|new| old == new || compare(old, new, &format!("{path}/{token}"), noises))
                });
        }
        (Value::Array(old), Value::Array(new)) => {
            return old.len() == new.len() && compare_lists(old, new, path, noises);
        }
        _ if is_time(old) && is_time(new) => Noise::Time,
        (Value::String(old), Value::String(new)) if ids::are_alike(old, new) => {
            let letters = |text: &'_ str| text.replace(|c: char| c.is_ascii_digit(), "");
            let rose = (old.len(), old) < (new.len(), new);
            if letters(old) == letters(new) { Noise::Numbers { rose } } else { Noise::Id }
        }
        _ => return false,
    };
    noises.insert((path.to_owned(), noise));
    true
}

fn compare_lists(old: &[Value], new: &[Value], path: &str, noises: &mut Noises) -> bool {
    let key = ["type", "name", "id"].into_iter().find(|key| old.iter().chain(new).all(|item| item[key].is_string()));
    let order = |list: &[Value]| {
        let identity = |item: &Value| fingerprint(key.map_or(item, |key| &item[key]));
        let mut order: Vec<_> = list.iter().map(identity).zip(0..).collect();
        order.sort_unstable();
        order
    };
    let before = order(old);
    let after = order(new);
    let has_same_items = before.iter().zip(&after).all(|((old, _), (new, _))| old == new);
    let items = key.map_or_else(|| format!("{path}/*"), |key| format!("{path}/({key})"));
    if !has_same_items {
        // An item with a new key is a new item, even if that key looks like an ID.
        return key.is_none() && old.iter().zip(new).all(|(old, new)| compare(old, new, &items, noises));
    }
    if before != after {
        noises.insert((key.map_or_else(|| path.to_owned(), |key| format!("{items}/{key}")), Noise::Order));
    }
    before
        .iter()
        .zip(&after)
        .all(|(&(_, was), &(_, is)): (&(u64, usize), _)| compare(&old[was], &new[is], &items, noises))
}

/// A hash that leaves out timestamps and the order of lists.
pub(super) fn fingerprint(value: &Value) -> u64 {
    fn feed(value: &Value, hasher: &mut DefaultHasher) {
        match value {
            Value::Object(map) => map.iter().for_each(|(key, value)| {
                key.hash(hasher);
                feed(value, hasher);
            }),
            Value::Array(list) => list.iter().map(fingerprint).fold(0, u64::wrapping_add).hash(hasher),
            _ if is_time(value) => {}
            scalar => scalar.hash(hasher),
        }
    }
    let mut hasher = DefaultHasher::new();
    feed(value, &mut hasher);
    hasher.finish()
}

/// Whether a key looks like a field of an API type, and not like a name that differs from object to object.
pub(super) fn is_field_name(key: &str) -> bool {
    key.len() <= 63
        && key.starts_with(|c: char| c.is_ascii_lowercase())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Most text is no time, and a failed parse is slow.
fn is_time(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.as_bytes().get(4) == Some(&b'-')) && json::time(value).is_some()
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::status::testing::over;

    use super::*;

    fn noise(old: &str, new: &str) -> Option<String> {
        let noises = between(&over(Value::Null, old), &over(Value::Null, new))?;
        Some(noises.iter().map(|(path, noise)| format!("{path} {noise:?}")).collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn each_kind_of_noise_is_found_with_its_path() {
        for (old, new, expected) in [
            ("a: {n-1: '2026-01-01T00:00:00Z'}", "a: {n-1: '2026-01-01T00:00:01Z'}", "/status/a/* Time"),
            ("a: [{type: A, m: id 3fa9c1e}]", "a: [{type: A, m: id 77b01dd}]", "/status/a/(type)/m Id"),
            ("a: 9 of 10", "a: 10 of 10", "/status/a Numbers { rose: true }"),
            ("a: [x, z]", "a: [z, x]", "/status/a Order"),
            ("a: [{name: x}, {name: z}]", "a: [{name: z}, {name: x}]", "/status/a/(name)/name Order"),
        ] {
            assert_eq!(noise(old, new).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_real_change_is_no_noise() {
        for (old, new) in [
            ("a: 1", "a: 2"),
            ("a: denied 3fa9c1e", "a: missing 77b01dd"),
            ("a: [x, x, z]", "a: [x, z, z]"),
            ("a: [{name: pod-3fa9c1e}]", "a: [{name: pod-77b01dd}]"),
            ("a: [{name: x, b: 1}, {name: z, b: 2}]", "a: [{name: z, b: 1}, {name: x, b: 2}]"),
            ("a: 1", "{a: 1, b: '2026-01-01T00:00:00Z'}"),
        ] {
            assert_eq!(noise(old, new), None, "{old} to {new}");
        }
    }
}
