//! What the API server serves of a resource.

use std::{collections::HashMap, fmt};

use serde_json::Value;

use super::{Cause, NotReady};
use crate::{
    guard::Target,
    json,
    path::{Path, Schema},
};

/// What the API server says of a resource.
#[derive(Clone, Debug, Default)]
pub struct Served {
    /// Whether a CRD defines it.
    pub custom: bool,
    /// The versions that are served. There are none if the resource is not.
    pub versions: Vec<ServedVersion>,
    /// The kind of its objects, such as `Database`.
    pub kind: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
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

impl ServedVersion {
    /// Whether the schema has a place for a status.
    pub fn may_have_status(&self) -> bool {
        self.schema.check(&Path::of_keys(&["status"])).is_ok()
    }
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
        Self {
            custom: true,
            versions: served.map(version).collect(),
            kind: crd["spec"]["names"]["kind"].as_str().unwrap_or_default().to_owned(),
            namespaced: crd["spec"]["scope"] == "Namespaced",
        }
    }

    /// Picks `target` from some look-ups. One that was not looked up is not served.
    pub(crate) fn among<'a>(served: &'a HashMap<String, Self>, target: &Target) -> &'a Self {
        static NOT_SERVED: Served =
            Served { custom: false, versions: Vec::new(), kind: String::new(), namespaced: false };
        served.get(&target.to_string()).unwrap_or(&NOT_SERVED)
    }

    /// The versions that `target` lists, or all if it lists none. It fails if one of them, or the resource, is not served.
    pub(crate) fn versions_of(&self, target: &Target) -> Result<Vec<&ServedVersion>, NotReady> {
        let not_served = |message| Err(NotReady { cause: Cause::TargetNotServed, message });
        let names: Vec<_> = self.versions.iter().map(|version| version.name.as_str()).collect();
        if names.is_empty() {
            return not_served(format!(
                "The API server does not serve {target}. Check the spelling, or install its CRD."
            ));
        }
        if let Some(missing) = target.versions.iter().find(|name| !names.contains(&name.as_str())) {
            return not_served(format!(
                "The API server does not serve {target} in version {missing}, only in {}.",
                names.join(", ")
            ));
        }
        let listed = |version: &&ServedVersion| target.versions.is_empty() || target.versions.contains(&version.name);
        Ok(self.versions.iter().filter(listed).collect())
    }

    /// Says how the resource stores its status.
    pub fn shape(&self) -> Shape {
        let split = self.versions.iter().filter(|version| version.status_subresource);
        Shape { custom: self.custom, with_subresource: split.map(|version| version.name.clone()).collect() }
    }
}

impl NotReady {
    /// The fault of a guard that has `enforceIn`, if its target has no namespaces.
    pub(crate) fn of_enforce_in(has_enforce_in: bool, target: &Served) -> Option<Self> {
        let message =
            "The guard only warns, because enforceIn chooses namespaces and its target has none. Remove enforceIn.";
        (has_enforce_in && !target.namespaced).then(|| Self { cause: Cause::Invalid, message: message.to_owned() })
    }
}

/// How a kind stores its status, which a review does not say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Whether a CRD defines the kind.
    pub custom: bool,
    /// The versions that have a status subresource.
    pub with_subresource: Vec<String>,
}

/// A shape is the detail of a StatusGuard's URL, as in `custom.v1.v2`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.custom { "custom" } else { "built-in" })?;
        self.with_subresource.iter().try_for_each(|version| write!(f, ".{version}"))
    }
}

impl From<&str> for Shape {
    fn from(text: &str) -> Self {
        let mut parts = text.split('.');
        Self { custom: parts.next() == Some("custom"), with_subresource: parts.map(str::to_owned).collect() }
    }
}
