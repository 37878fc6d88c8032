//! Decodes an AdmissionReview in one pass, which parses of its two objects only what the guard reads.

use std::{fmt, marker::PhantomData};

use fencepost_protocol::{
    User,
    depth::{self, ParseError},
    guard::{Consequence, Sample, Target},
    partial::{self, Reads},
};
use k8s_openapi::jiff::Timestamp;
use serde::{
    Deserialize, Deserializer,
    de::{
        self, DeserializeSeed, IgnoredAny, MapAccess, Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer},
    },
};
use serde_json::Value;

use crate::error::ReviewError;

/// A review of this many bytes takes under 2 MB at worst, so it is not weighed.
const UNWEIGHED_BYTES: usize = 9 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    pub(crate) uid: String,
    pub(crate) kind: KindOrResource,
    /// What the objects have been converted to.
    pub(crate) resource: KindOrResource,
    /// What the client asked for.
    #[serde(rename = "requestResource")]
    pub(crate) asked_for: Option<KindOrResource>,
    sub_resource: Option<String>,
    #[serde(default)]
    pub(crate) namespace: String,
    /// The name of the object. It is empty on a create with `generateName`.
    #[serde(default)]
    pub(crate) name: String,
    operation: Operation,
    pub(crate) user_info: User,
    /// A DELETE has none.
    #[serde(skip)]
    object: Option<Value>,
    /// A CREATE has none.
    #[serde(skip)]
    pub(crate) old_object: Option<Value>,
    #[serde(default)]
    pub(crate) dry_run: bool,
}

/// A GroupVersionKind or a GroupVersionResource.
#[derive(Deserialize)]
pub(crate) struct KindOrResource {
    #[serde(default)]
    pub(crate) group: String,
    pub(crate) version: String,
    #[serde(alias = "kind", alias = "resource")]
    pub(crate) name: String,
}

impl KindOrResource {
    pub(crate) fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    Create,
    Update,
    Delete,
}

impl Request {
    pub(crate) fn decode(review: &str, reads: &Reads) -> Result<Self, ReviewError> {
        let mut request = depth::parse_review(review, Level::Review(reads))?;
        // The review of a Namespace has that as its namespace, although the kind is cluster-scoped.
        if request.resource.group.is_empty() && request.resource.name == "namespaces" {
            request.namespace.clear();
        }
        request.check()?;
        Ok(request)
    }

    /// Decodes all but the two objects, which is safe however much they weigh.
    pub(crate) fn without_objects(review: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Review {
            request: Request,
        }
        depth::parse_review(review, PhantomData::<Review>).ok().map(|review| review.request)
    }

    /// Checks what the types of the fields leave open.
    fn check(&self) -> Result<(), ReviewError> {
        let has_sent = self.object.is_some();
        let has_stored = self.old_object.is_some();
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

    pub(crate) fn on_status(&self) -> bool {
        self.sub_resource.as_deref() == Some("status")
    }

    /// A DELETE has no such object, and is an error for a handler that asks for one.
    pub(crate) fn sent(&self) -> Result<&Value, ReviewError> {
        self.object.as_ref().ok_or_else(|| ReviewError::Malformed("this route judges no DELETE".to_owned()))
    }

    /// Gives what [`Sample::object`] would.
    pub(crate) fn object_name(&self, object: &Value) -> String {
        let name =
            ["name", "generateName"].iter().find_map(|field| object["metadata"][field].as_str()).unwrap_or_default();
        if self.namespace.is_empty() { name.to_owned() } else { format!("{}/{name}", self.namespace) }
    }

    /// Says who sent it, and for which object.
    pub(crate) fn sample(&self, object: &Value, consequence: Consequence, message: &str) -> Sample {
        let field = |name: &str| object["metadata"][name].as_str().map(str::to_owned);
        Sample {
            time: Timestamp::now(),
            writer: self.user_info.username.clone(),
            consequence: consequence.to_string(),
            api_version: self.kind.api_version(),
            kind: self.kind.name.clone(),
            namespace: self.namespace.clone(),
            name: field("name").or_else(|| field("generateName")).unwrap_or_default(),
            uid: field("uid").unwrap_or_default(),
            message: message.to_owned(),
            ..Sample::default()
        }
    }
}

/// Estimates the bytes that [`Request::decode`] would take.
pub(crate) fn weight(review: &str, reads: &Reads) -> Result<usize, ReviewError> {
    if review.len() <= UNWEIGHED_BYTES { Ok(0) } else { Ok(partial::weigh_review(review, reads)?) }
}

/// The two levels of a review above its objects. serde's derive could not hand `Reads` down to those.
#[derive(Clone, Copy)]
enum Level<'a> {
    Review(&'a Reads),
    Request(&'a Reads),
}

impl<'de> DeserializeSeed<'de> for Level<'_> {
    type Value = Request;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Request, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Level<'_> {
    type Value = Request;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an AdmissionReview")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Request, A::Error> {
        match self {
            Self::Review(reads) => {
                let mut request = None;
                while let Some(key) = fields.next_key::<&str>()? {
                    if key == "request" {
                        request = Some(fields.next_value_seed(Self::Request(reads))?);
                    } else {
                        fields.next_value::<IgnoredAny>()?;
                    }
                }
                request.ok_or_else(|| de::Error::missing_field("request"))
            }
            Self::Request(reads) => {
                let mut fields = WithoutObjects { fields, reads, object: None, old_object: None };
                let request = Request::deserialize(MapAccessDeserializer::new(&mut fields))?;
                Ok(Request { object: fields.object, old_object: fields.old_object, ..request })
            }
        }
    }
}

/// Parses the two objects as they come by, and passes on the other fields of a request.
struct WithoutObjects<'a, A> {
    fields: A,
    reads: &'a Reads,
    object: Option<Value>,
    old_object: Option<Value>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithoutObjects<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        loop {
            match self.fields.next_key()? {
                Some("object") => self.object = self.fields.next_value_seed(self.reads)?,
                Some("oldObject") => self.old_object = self.fields.next_value_seed(self.reads)?,
                Some(other) => return seed.deserialize(BorrowedStrDeserializer::new(other)).map(Some),
                None => return Ok(None),
            }
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.fields.next_value_seed(seed)
    }
}

impl From<ParseError> for ReviewError {
    fn from(error: ParseError) -> Self {
        let why = match error {
            // serde's own message may quote a value, which may be a Secret's.
            ParseError::Json(error) if error.is_data() && !error.to_string().starts_with("missing field") => {
                format!("a field has the wrong type at line {} column {}", error.line(), error.column())
            }
            other => other.to_string(),
        };
        Self::Malformed(format!("the body is no admission.k8s.io/v1 AdmissionReview: {why}"))
    }
}
