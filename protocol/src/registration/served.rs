//! What the API server serves of a resource.

use std::fmt;

use serde_json::Value;

use crate::{json, path::Schema};

/// What the API server says of a resource.
#[derive(Clone, Debug, Default)]
pub struct Served {
    /// Whether a CRD defines it.
    pub custom: bool,
    /// The versions that are served. There are none if the resource is not.
    pub versions: Vec<ServedVersion>,
}

/// One version of a resource.
#[derive(Clone, Debug)]
pub struct ServedVersion {
    /// The version, such as `v1`.
    pub name: String,
    /// Whether it has a `/status` subresource.
    pub status_subresource: bool,
    /// Its OpenAPI schema.
    pub schema: Schema,
}

impl Served {
    /// Works out what a CRD makes the API server serve.
    pub fn of_crd(crd: &Value) -> Self {
        let refused = json::items(&crd["status"]["conditions"])
            .iter()
            .any(|condition| condition["type"] == "Established" && condition["status"] != "True");
        let served =
            json::items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] == true && !refused);
        // A CRD from before v1 may still keep whatever it is sent.
        let pruned = crd["spec"]["preserveUnknownFields"] != true;
        let schema = |version: &Value| if pruned { version["schema"]["openAPIV3Schema"].clone() } else { Value::Null };
        let version = |version: &Value| ServedVersion {
            name: version["name"].as_str().unwrap_or_default().to_owned(),
            status_subresource: version["subresources"]["status"].is_object(),
            schema: Schema { root: schema(version), ..Schema::default() },
        };
        Self { custom: true, versions: served.map(version).collect() }
    }

    /// Says how the resource stores its status.
    pub fn shape(&self) -> Shape {
        let split = self.versions.iter().filter(|version| version.status_subresource);
        Shape { custom: self.custom, split: split.map(|version| version.name.clone()).collect() }
    }
}

/// How a kind stores its status, which a review does not say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Whether a CRD defines the kind.
    pub custom: bool,
    /// The versions that have a status subresource.
    pub split: Vec<String>,
}

/// A shape is the detail of a StatusGuard's URL, as in `custom.v1.v2`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.custom { "custom" } else { "built-in" })?;
        self.split.iter().try_for_each(|version| write!(f, ".{version}"))
    }
}

impl From<&str> for Shape {
    fn from(text: &str) -> Self {
        let mut parts = text.split('.');
        Self { custom: parts.next() == Some("custom"), split: parts.map(str::to_owned).collect() }
    }
}
