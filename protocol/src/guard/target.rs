//! The resource that a guard is for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::names;

/// The resource to guard, as `kubectl api-resources` lists it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// The API group, without a version. The core group is "".
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub group: String,
    /// The plural name in lower case, such as "backups".
    #[schemars(length(max = 253))]
    pub resource: String,
    /// The versions that the paths are written for. By default, each served version that can hold them. A write through
    /// any other version is converted to one of these before it is judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 63)))]
    pub versions: Vec<String>,
}

impl Target {
    /// Checks the form of each name. The target is in the guard's field `parent`, and its versions in `versions_field`.
    pub(crate) fn check_names(&self, parent: &str, versions_field: &str) -> Result<(), Problem> {
        let problem = |field: &str, message: String| Err(Problem::new(field, message).within(parent));
        let Self { group, resource, versions } = self;
        if !group.is_empty() && !names::is_subdomain(group) || group == "v1" || group == "core" {
            let fix = group.split_once('/').map_or("", |(group, _)| group);
            return problem("group", format!("{group:?} is no API group: give it without a version, as {fix:?}"));
        }
        if !names::is_label(resource) {
            let why = format!("{resource:?} is no resource: give just the plural in lower case, such as \"backups\"");
            return problem("resource", why);
        }
        match versions.iter().find(|version| !names::is_label(version)) {
            Some(version) => problem(
                versions_field,
                format!("{version:?} is no version: write one such as \"v1\", or leave the field out"),
            ),
            None => Ok(()),
        }
    }

    /// Checks a guard's `spec.target`.
    pub(crate) fn check_guardable(&self) -> Result<(), Problem> {
        self.check_names("spec.target", "versions")?;
        let why = match (self.group.as_str(), self.resource.as_str()) {
            ("coordination.k8s.io", _) => "leader election and node heartbeats must not depend on a webhook",
            ("" | "events.k8s.io", "events") => "Fencepost reports violations as Events",
            ("admissionregistration.k8s.io", _) => "the API server calls no webhook for admission configuration",
            (names::GROUP, _) => "a bad guard must always be removable",
            _ => return Ok(()),
        };
        let message = format!("{self} may not be guarded, because {why}: choose another target");
        Err(Problem::new("spec.target.resource", message))
    }

    /// Whether a guard may have this resource as its target.
    pub fn may_be_guarded(&self) -> bool {
        self.check_guardable().is_ok()
    }

    /// Whether it is Secrets, whose values are never shown.
    pub fn is_secrets(&self) -> bool {
        self.group.is_empty() && self.resource == "secrets"
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.resource, self.group)
    }
}
