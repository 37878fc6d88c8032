//! Decodes an AdmissionReview. The two objects stay text until a handler asks for them, and then only in part.

use std::{borrow::Cow, collections::BTreeSet, fmt};

use fencepost_protocol::{User, api::Target, depth};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};

use crate::error::ReviewError;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request<'a> {
    pub(crate) uid: String,
    pub(crate) kind: GroupVersion,
    /// What the objects have been converted to.
    pub(crate) resource: GroupVersion,
    /// What the client asked for.
    #[serde(rename = "requestResource")]
    pub(crate) asked_for: Option<GroupVersion>,
    sub_resource: Option<String>,
    #[serde(default)]
    pub(crate) namespace: String,
    /// The name of the object. It is empty on a create with `generateName`.
    #[serde(default)]
    pub(crate) name: String,
    operation: Operation,
    pub(crate) user_info: User,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    #[serde(default)]
    pub(crate) dry_run: bool,
}

/// A kind or a resource.
#[derive(Deserialize)]
pub(crate) struct GroupVersion {
    #[serde(default)]
    pub(crate) group: String,
    pub(crate) version: String,
    #[serde(alias = "kind", alias = "resource")]
    pub(crate) name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    Create,
    Update,
    Delete,
}

/// How much of an object to parse.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    All,
    /// These top-level fields, without `managedFields`. Of the status, only the fields in `status` if that is given.
    Fields {
        top: &'a BTreeSet<String>,
        status: Option<&'a BTreeSet<&'a str>>,
    },
}

impl<'a> Request<'a> {
    pub(crate) fn decode(body: &'a [u8]) -> Result<Self, ReviewError> {
        let Review { mut request } = serde_json::from_slice(body).map_err(|error| malformed("the body", &error))?;
        // The review of a Namespace has that as its namespace, although the kind is cluster-scoped.
        if request.resource.group.is_empty() && request.resource.name == "namespaces" {
            request.namespace.clear();
        }
        request.check(request.object.is_some(), request.old_object.is_some())?;
        Ok(request)
    }

    /// Checks what the types of the fields leave open.
    pub(crate) fn check(&self, has_sent: bool, has_stored: bool) -> Result<(), ReviewError> {
        let has_its_objects =
            has_sent == (self.operation != Operation::Delete) && has_stored == (self.operation != Operation::Create);
        if self.uid.is_empty() || !has_its_objects {
            let why = "a review needs a uid, an object unless it is a DELETE, and an oldObject unless it is a CREATE";
            return Err(ReviewError::Malformed(why.to_owned()));
        }
        if !self.namespace.is_empty() && !fencepost_protocol::names::is_label(&self.namespace) {
            return Err(ReviewError::Malformed("the review's namespace is no valid name".to_owned()));
        }
        Ok(())
    }

    pub(crate) fn is_for(&self, target: &Target) -> bool {
        target.group == self.resource.group && target.resource == self.resource.name
    }

    /// The object that a DELETE removes. Any other operation has none.
    pub(crate) fn deleted(&self) -> Result<Option<Value>, ReviewError> {
        if self.operation == Operation::Delete { self.stored(Part::All) } else { Ok(None) }
    }

    pub(crate) fn on_status(&self) -> bool {
        self.sub_resource.as_deref() == Some("status")
    }

    /// A DELETE has no such object, and is an error for a handler that asks for one.
    pub(crate) fn sent(&self, part: Part<'_>) -> Result<Value, ReviewError> {
        let object = self.object.ok_or_else(|| ReviewError::Malformed("this route judges no DELETE".to_owned()))?;
        parse(object, part).map_err(|error| malformed("object", &error))
    }

    /// A CREATE has none.
    pub(crate) fn stored(&self, part: Part<'_>) -> Result<Option<Value>, ReviewError> {
        self.old_object.map(|raw| parse(raw, part)).transpose().map_err(|error| malformed("oldObject", &error))
    }
}

/// serde's own message may quote a value, which may be a Secret's.
fn malformed(what: &str, error: &serde_json::Error) -> ReviewError {
    let text = error.to_string();
    let harmless = !error.is_data() || text.starts_with("missing field") || text.starts_with("it ");
    let why = if harmless {
        text
    } else {
        format!("a field has the wrong type at line {} column {}", error.line(), error.column())
    };
    ReviewError::Malformed(format!("{what} is not what an admission.k8s.io/v1 AdmissionReview holds: {why}"))
}

fn parse(raw: &RawValue, part: Part<'_>) -> serde_json::Result<Value> {
    depth::parse(raw.get(), Object::Root(part))
}

/// Parses a JSON object, and skips what is not wanted without building it.
#[derive(Clone, Copy)]
pub(crate) enum Object<'a> {
    Root(Part<'a>),
    Metadata(Part<'a>),
    Status(&'a BTreeSet<&'a str>),
}

impl Object<'_> {
    fn wants(self, key: &str) -> bool {
        match self {
            Self::Root(Part::All) | Self::Metadata(Part::All) => true,
            Self::Root(Part::Fields { top, .. }) => top.contains(key),
            Self::Metadata(Part::Fields { .. }) => key != "managedFields",
            Self::Status(fields) => fields.contains(key),
        }
    }

    /// How to parse a field that is not simply taken whole.
    fn within(self, key: &str) -> Option<Self> {
        match (self, key) {
            (Self::Root(part), "metadata") => Some(Self::Metadata(part)),
            (Self::Root(Part::Fields { status, .. }), "status") => status.map(Self::Status),
            _ => None,
        }
    }
}

/// A key, which is copied only if it holds an escape.
#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(Key(key)) = fields.next_key()? {
            if !self.wants(&key) {
                fields.next_value::<IgnoredAny>()?;
            } else if let Some(inner) = self.within(&key) {
                object.insert(key.into_owned(), fields.next_value_seed(inner)?);
            } else {
                object.insert(key.into_owned(), fields.next_value()?);
            }
        }
        Ok(Value::Object(object))
    }
}
