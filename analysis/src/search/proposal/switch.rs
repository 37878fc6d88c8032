//! A flag of an object, or a field or an annotation that counts by being there. Operators tie a feature or a pause to one.

use std::{collections::BTreeSet, fmt};

use serde_json::{Value, json};

use crate::search::fields::{Fields, is_steady};

/// Where a user sets switches.
const PLACES: [&str; 3] = ["/spec/", "/metadata/annotations/", "/metadata/labels/"];

/// A switch in one of its two positions.
pub(super) struct Switch {
    path: String,
    is_flag: bool,
    is_on: bool,
}

impl Switch {
    /// Each moment has an object, and whether something held then. Finds the positions without which it never held.
    pub(super) fn needed(moments: impl Iterator<Item = (Fields, bool)>) -> Vec<Self> {
        let moments: Vec<_> = moments.collect();
        let is_switch = |path: &&String| is_steady(path) && PLACES.iter().any(|place| path.starts_with(place));
        let paths: BTreeSet<_> = moments.iter().flat_map(|(object, _)| object.keys()).filter(is_switch).collect();
        let needed = |path: &String| {
            let is_on = |object: &Fields| object.get(path).is_some_and(|value| *value != false);
            let held: BTreeSet<_> = moments.iter().filter(|(_, held)| *held).map(|(object, _)| is_on(object)).collect();
            let position = *held.first().filter(|_| held.len() == 1)?;
            let has_moved = moments.iter().any(|(object, _)| is_on(object) != position);
            let is_flag = moments.iter().any(|(object, _)| object.get(path).is_some_and(Value::is_boolean));
            has_moved.then(|| Self { path: path.clone(), is_flag, is_on: position })
        };
        paths.into_iter().filter_map(needed).collect()
    }

    /// The predicate that is true in this position.
    pub(super) fn predicate(&self) -> Value {
        if self.is_flag {
            return json!({"path": self.path, "operator": if self.is_on { "In" } else { "NotIn" }, "values": ["true"]});
        }
        json!({"path": self.path, "operator": if self.is_on { "Exists" } else { "DoesNotExist" }})
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not = if self.is_on { "" } else { "not " };
        write!(f, "{} is {not}{}", self.path, if self.is_flag { "true" } else { "set" })
    }
}
