//! What has become of a flagged write. One that was later undone lost a race, and one that still stands may have been meant.

use std::{fmt, sync::Arc};

use fencepost_protocol::{
    child::Operation,
    guard::{Consequence, Sample, Violation},
    json,
    key::SigningKey,
    mark::{Marker, is_mark, mark},
    path::{Path, Sides},
};
use serde::Serialize;
use serde_json::Value;

/// What has become of a flagged write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Aftermath {
    /// The guard did not let it land.
    Stopped,
    /// It was stale or needless by its own showing, whatever came after it.
    Stale,
    /// A later write has changed what it did.
    Undone,
    /// What it did is still so.
    Stands,
    /// Its object is gone or cannot be read, or its value is hidden or has moved on to a third.
    Unknown,
}

impl Aftermath {
    /// `rule` is the rule as the guard has it, and `live` the sample's object now. That is `null` if there is none, and
    /// `None` if it could not be read. Without the `key`, no value can be compared with a mark.
    pub(super) fn of(sample: &Sample, rule: &Value, live: Option<&Value>, key: Option<&Arc<SigningKey>>) -> Self {
        if sample.was_stopped() {
            return Self::Stopped;
        }
        // `leader` and `read-from` also flag every write of an operator that is merely set up wrongly.
        let shows_its_age = rule["fence"].is_object() && sample.path.starts_with("/metadata/");
        if shows_its_age || rule["quiet"].is_object() || sample.was(Consequence::Superseded) {
            return Self::Stale;
        }
        let Some(live) = live else { return Self::Unknown };
        let is_the_same = !live.is_null() && (sample.uid.is_empty() || live["metadata"]["uid"] == sample.uid);
        let stands = match Operation::parse_path(&sample.path) {
            Some((Operation::Delete, _)) => Some(live.is_null() || is_the_same),
            Some((Operation::Create, child)) => (!child.ends_with('*')).then_some(is_the_same),
            Some((Operation::Update, _)) => None,
            _ if sample.stored == Violation::HIDDEN || sample.sent == Violation::HIDDEN => None,
            _ => is_the_same.then(|| value_stands(sample, live, key)).flatten(),
        };
        stands.map_or(Self::Unknown, |stands| if stands { Self::Stands } else { Self::Undone })
    }
}

/// Gives what is at a sample's path in the `live` object, which is `null` for nothing. `None` if it cannot be followed.
pub(super) fn value_now(sample: &Sample, live: &Value, key: Option<&Arc<SigningKey>>) -> Option<Value> {
    // Such a path names its entry by a mark, or by several keys. If none fits, the key may be another by now.
    if sample.path.contains(['<', '+']) {
        return Marker::follow(key?.clone(), sample, live);
    }
    let mut now = Value::Null;
    sample.path.parse::<Path>().ok()?.walk(Sides { old: None, new: Some(live) }, |found| {
        now = found.value.new.cloned().unwrap_or_default();
    });
    Some(now)
}

/// A value has been undone only if the stored one is back, or a number that fell has risen to it again.
fn value_stands(sample: &Sample, live: &Value, key: Option<&Arc<SigningKey>>) -> Option<bool> {
    let now = value_now(sample, live, key)?;
    let [stored, sent] = [&sample.stored, &sample.sent].map(|shown| serde_json::from_str::<Value>(shown).ok());
    if !now.is_null() && json::decreased(stored.as_ref(), sent.as_ref()) {
        return Some(json::order(&now, stored.as_ref()?)?.is_lt());
    }
    let is_now = |shown: &String| match key.filter(|_| is_mark(shown)) {
        Some(key) => *shown == mark(key, &sample.object(), &now.to_string()),
        None => *shown == json::show(json::present(&now)),
    };
    (is_now(&sample.sent) || is_now(&sample.stored)).then(|| is_now(&sample.sent))
}

impl fmt::Display for Aftermath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stopped => "it did not land",
            Self::Stale => "it was stale or needless",
            Self::Undone => "it was later undone, as after a race",
            Self::Stands => "it still stands, so it may have been meant",
            Self::Unknown => "what became of it is unknown",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Aftermath::*, *};

    #[test]
    fn only_a_write_for_another_generation_or_uid_is_stale_by_its_own_showing() {
        for (check, path, expected) in
            [("fence", "/metadata/uid", Stale), ("fence", "fencepost.dev/read-from", Unknown), ("leader", "", Unknown)]
        {
            let sample = Sample { path: path.into(), ..Sample::default() };
            assert_eq!(Aftermath::of(&sample, &json!({check: {}}), Some(&json!({})), None), expected, "{check} {path}");
        }
    }

    #[test]
    fn a_write_stands_until_another_changes_what_it_did() {
        const READY: &str = "/status/conditions/(type=Ready)/observedGeneration";
        let object = |uid, generation| json!({"metadata": {"uid": uid}, "status": {"conditions": [{"type": "Ready", "observedGeneration": generation}]}});
        for (path, sent, live, expected) in [
            (READY, "1", object("a", 1), Stands),
            (READY, "1", object("a", 2), Stands),
            (READY, "1", object("a", 4), Undone),
            (READY, "5", object("a", 3), Undone),
            (READY, "5", object("a", 6), Unknown),
            (READY, "1", object("b", 1), Unknown),
            ("/status/phase", "nothing", object("a", 1), Stands),
            ("/data/key", "[hidden]", object("a", 1), Unknown),
            ("delete pods/it", "", Value::Null, Stands),
            ("delete pods/it", "", object("b", 1), Undone),
            ("create pods/it", "", object("a", 1), Stands),
            ("create pods/it", "", Value::Null, Undone),
            ("create pods/it-*", "", Value::Null, Unknown),
        ] {
            let sample = Sample {
                uid: "a".into(),
                path: path.into(),
                stored: "3".into(),
                sent: sent.into(),
                ..Sample::default()
            };
            assert_eq!(Aftermath::of(&sample, &Value::Null, Some(&live), None), expected, "{path} {sent} {live}");
        }
    }

    #[test]
    fn marks_are_followed_only_with_their_key() {
        let marker = fencepost_protocol::status::testing::marker("freeze: {path: '/status/a/*/(k)/v'}");
        let [path, stored, sent] = ["/status/a/fig/(k=kiwi)/v", r#""plum""#, r#""pear""#].map(str::to_owned);
        let mut sample = Sample { path, stored, sent, ..Sample::default() };
        marker.sample("rule", &mut sample);
        let other = Arc::new(SigningKey::new(b"other").unwrap());
        for (value, expected) in [("plum", Undone), ("pear", Stands), ("lime", Unknown)] {
            let live = json!({"status": {"a": {"fig": [{"k": "kiwi", "v": value}, {"k": "date", "v": "plum"}]}}});
            let found = [Some(&marker.key), Some(&other), None]
                .map(|key| Aftermath::of(&sample, &Value::Null, Some(&live), key));
            assert_eq!(found, [expected, Unknown, Unknown], "{value}");
        }
    }
}
