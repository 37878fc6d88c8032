//! A watch event, as a cluster sends it and as one line of a recording holds it.

use k8s_openapi::jiff::Timestamp;
use kube::{api::ApiResource, core::GroupVersionKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{guard::Target, json, names};

/// One watch event. `time` and `resource` are Fencepost's additions, which kubectl's events lack.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    /// What happened to the object.
    #[serde(rename = "type")]
    pub kind: EventType,
    /// When the event arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    /// The plural name of the object's kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The object after the event.
    pub object: Value,
}

/// The `type` of a watch event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum EventType {
    /// The object is new, or a list has found it.
    Added,
    /// A write has changed the object.
    Modified,
    /// The object is gone.
    Deleted,
    /// The watch has moved on, and no object has changed.
    Bookmark,
    /// The watch has lost events. Unless the object names a kind, that may be true of every kind.
    Error,
}

impl Event {
    /// Whether a document of a recording is an object alone, as `kubectl get --watch` prints it, and not an event.
    pub fn is_bare(document: &Value) -> bool {
        document.get("metadata").is_some()
    }

    /// Reads an event, or a bare object as `MODIFIED`. An error never quotes the document, which may hold a Secret.
    pub fn from_document(mut event: Value) -> Result<Self, String> {
        if Self::is_bare(&event) {
            event = Value::from_iter([("type", "MODIFIED".into()), ("object", event)]);
        }
        let (Ok(kind), Some(object @ Value::Object(_))) =
            (EventType::deserialize(&event["type"]), event.get_mut("object").map(Value::take))
        else {
            return Err("this is no watch event and no object: record with `fencepost audit --record` or \
                        `kubectl get --watch -o json`"
                .to_owned());
        };
        let has_object = !matches!(kind, EventType::Bookmark | EventType::Error);
        for field in ["/apiVersion", "/kind", "/metadata/uid"].into_iter().filter(|_| has_object) {
            if !object.pointer(field).is_some_and(Value::is_string) {
                return Err(format!("the object has no {field}: record whole objects from a cluster"));
            }
        }
        let generation = &object["metadata"]["generation"];
        if !generation.is_null() && !generation.is_i64() {
            return Err(
                "/metadata/generation is no integer, so a tool has rewritten the numbers: use the original".to_owned()
            );
        }
        let resource = event["resource"].as_str().filter(|plural| names::is_label(plural)).map(str::to_owned);
        Ok(Self { kind, time: json::time(&event["time"]), resource, object })
    }

    /// The event which says that the watch of `resource` has lost events.
    pub fn gap(resource: &ApiResource, time: Timestamp) -> Self {
        let object = json!({"apiVersion": resource.api_version, "kind": resource.kind});
        Self { kind: EventType::Error, time: Some(time), resource: Some(resource.plural.clone()), object }
    }

    /// The resource that the event is about, if it is about just one. A missing plural is guessed from the kind.
    pub fn target(&self) -> Option<Target> {
        let api_version = self.object["apiVersion"].as_str()?;
        let kind = self.object["kind"].as_str()?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = match (&self.resource, self.kind) {
            (Some(plural), _) => plural.clone(),
            (None, EventType::Error | EventType::Bookmark) => return None,
            (None, _) => ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)).plural,
        };
        Some(Target { group: group.to_owned(), resource, versions: Vec::new() })
    }

    /// Removes a Secret's values. Its annotations go too, because kubectl and other tools copy the values there.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        if self.object["apiVersion"] == "v1" && self.object["kind"] == "Secret" {
            for keys in [&["data"][..], &["stringData"], &["metadata", "annotations"]] {
                json::put(&mut self.object, keys, None);
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Event, String> {
        Event::from_document(serde_json::from_str(text).unwrap())
    }

    fn event(kind: &str, more: &str) -> Event {
        let object = format!(r#"{{"apiVersion": "v1", "kind": "{kind}", "metadata": {{"uid": "a"}}}}"#);
        parse(&format!(r#"{{"type": "ADDED", "object": {object}{more}}}"#)).unwrap()
    }

    #[test]
    fn a_recorded_plural_beats_the_guess() {
        assert_eq!(event("Mouse", "").target().unwrap().to_string(), "mouses");
        assert_eq!(event("Mouse", r#", "resource": "mice""#).target().unwrap().to_string(), "mice");
    }

    #[test]
    fn an_expired_watch_is_about_no_kind() {
        let expired = r#"{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "code": 410}}"#;
        assert_eq!(parse(expired).unwrap().target(), None);
    }

    #[test]
    fn a_recording_whose_numbers_were_rewritten_is_refused() {
        let with = |generation| {
            parse(&format!(
                r#"{{"apiVersion": "v1", "kind": "Pod", "metadata": {{"uid": "a", "generation": {generation}}}}}"#
            ))
        };
        assert!(with("2").is_ok() && with("null").is_ok());
        for generation in ["2.0", r#""2""#] {
            assert!(with(generation).unwrap_err().contains("/metadata/generation is no integer"));
        }
    }

    #[test]
    fn an_error_quotes_nothing() {
        for text in [r#""hunter2""#, r#"["hunter2"]"#, r#"{"type": "hunter2", "object": {}}"#] {
            let error = parse(text).unwrap_err();
            assert!(error.contains("no watch event") && !error.contains("hunter2"), "{error}");
        }
    }
}
