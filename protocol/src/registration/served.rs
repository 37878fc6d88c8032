//! What the API server serves of a resource.

use serde_json::Value;

use crate::{json, path::Schema};

/// What the API server says of a resource.
#[derive(Clone, Debug, Default)]
pub struct Served {
    pub custom: bool,
    /// None if it is not served.
    pub versions: Vec<ServedVersion>,
}

#[derive(Clone, Debug)]
pub struct ServedVersion {
    pub name: String,
    pub status_subresource: bool,
    pub schema: Schema,
}

impl Served {
    /// What a CRD makes the API server serve.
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

    pub fn shape(&self) -> Shape {
        let split = self.versions.iter().filter(|version| version.status_subresource);
        Shape { custom: self.custom, split: split.map(|version| version.name.clone()).collect() }
    }
}

/// How a kind stores its status, which a review does not say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub custom: bool,
    /// The versions that have a status subresource.
    pub split: Vec<String>,
}
