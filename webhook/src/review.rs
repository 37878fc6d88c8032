//! Decodes an AdmissionReview. The two objects stay text until a handler asks for them, and then only in part.

use fencepost_protocol::{
    User,
    api::Target,
    partial::{self, Reads},
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::error::ReviewError;

/// Objects of this many bytes together take under 2 MB at worst, so they are not weighed.
const UNWEIGHED_BYTES: usize = 8 << 10;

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

impl GroupVersion {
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

impl<'a> Request<'a> {
    pub(crate) fn decode(body: &'a [u8]) -> Result<Self, ReviewError> {
        let Review { mut request } = serde_json::from_slice(body).map_err(|error| malformed("the body", &error))?;
        // The review of a Namespace has that as its namespace, although the kind is cluster-scoped.
        if request.resource.group.is_empty() && request.resource.name == "namespaces" {
            request.namespace.clear();
        }
        request.check()?;
        Ok(request)
    }

    /// Checks what the types of the fields leave open.
    fn check(&self) -> Result<(), ReviewError> {
        let (has_sent, has_stored) = (self.object.is_some(), self.old_object.is_some());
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
        if self.operation == Operation::Delete { self.stored(&Reads::All) } else { Ok(None) }
    }

    pub(crate) fn on_status(&self) -> bool {
        self.sub_resource.as_deref() == Some("status")
    }

    /// Estimates the bytes that its objects take once `reads` has been parsed of them.
    pub(crate) fn weight(&self, reads: &Reads) -> Result<usize, ReviewError> {
        let objects = || self.object.iter().chain(&self.old_object);
        if objects().map(|object| object.get().len()).sum::<usize>() <= UNWEIGHED_BYTES {
            return Ok(0);
        }
        objects().map(|object| partial::weigh(object, reads).map_err(|error| malformed("an object", &error))).sum()
    }

    /// A DELETE has no such object, and is an error for a handler that asks for one.
    pub(crate) fn sent(&self, reads: &Reads) -> Result<Value, ReviewError> {
        let object = self.object.ok_or_else(|| ReviewError::Malformed("this route judges no DELETE".to_owned()))?;
        partial::parse(object, reads).map_err(|error| malformed("object", &error))
    }

    /// A CREATE has none.
    pub(crate) fn stored(&self, reads: &Reads) -> Result<Option<Value>, ReviewError> {
        self.old_object
            .map(|raw| partial::parse(raw, reads))
            .transpose()
            .map_err(|error| malformed("oldObject", &error))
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
