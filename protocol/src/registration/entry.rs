//! One entry of a webhook configuration.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{GuardRef, GuardRoute, Period, Phase, Route, UrlPath};
use crate::{
    cel,
    guard::{FailurePolicy, enforce_in, selector},
    json,
    key::SigningKey,
    names,
};

/// How long the API server waits for an answer.
const TIMEOUT_SECONDS: u8 = 10;
/// How long it waits for an answer that can only be a warning.
const WARNING_TIMEOUT_SECONDS: u8 = 2;

/// What entries need to know about this installation.
#[derive(Clone, Debug)]
pub struct Install {
    /// The namespace that Fencepost runs in.
    pub namespace: String,
    /// The controller's user name.
    pub controller: String,
}

/// Where the API server finds the webhook.
#[derive(Clone, Debug)]
pub enum Endpoint {
    /// Port 443 of this Service, in Fencepost's namespace.
    Service(String),
    /// An `https://HOST:PORT` with no path.
    Url(String),
}

/// What lets the API server and the webhook recognise each other.
pub struct Credentials {
    /// The CAs that the API server trusts, in PEM.
    pub ca_bundle: Vec<u8>,
    /// The key that the secrets in the URLs follow from.
    pub key: SigningKey,
    /// The period that they are for.
    pub period: Period,
}

/// One item of `webhooks` in a webhook configuration, without the address and the CA.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Which of the two configurations it belongs in.
    pub phase: Phase,
    /// Its name, which the API server shows in a refusal.
    pub name: String,
    route: Route,
    failure_policy: FailurePolicy,
    rules: Vec<Value>,
    namespaces: LabelSelector,
    objects: LabelSelector,
    conditions: Vec<Value>,
    reinvoked: bool,
}

impl Entry {
    pub(crate) fn new(phase: Phase, name: &str, route: Route, failure_policy: FailurePolicy) -> Self {
        Self {
            phase,
            name: format!("{name}.{}", names::GROUP),
            route,
            failure_policy,
            rules: Vec::new(),
            namespaces: LabelSelector::default(),
            objects: LabelSelector::default(),
            conditions: Vec::new(),
            reinvoked: false,
        }
    }

    pub(crate) fn on(mut self, group: &str, versions: &[&str], resources: &[&str], operations: &[&str]) -> Self {
        self.rules.push(json!({"apiGroups": [group], "apiVersions": versions, "resources": resources, "operations": operations, "scope": "*"}));
        self
    }

    /// Narrows the entry to these selectors, outside the namespaces that are never guarded.
    pub(crate) fn selecting(
        self,
        install: &Install,
        namespaces: Option<&LabelSelector>,
        objects: Option<&LabelSelector>,
    ) -> Self {
        let mut namespaces = namespaces.cloned().unwrap_or_default();
        namespaces.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key: selector::NAMESPACE_NAME.to_owned(),
            operator: "NotIn".to_owned(),
            values: Some(names::unguarded_namespaces(&install.namespace).map(str::to_owned).into()),
        });
        Self { namespaces: as_stored(namespaces), objects: as_stored(objects.cloned().unwrap_or_default()), ..self }
    }

    pub(crate) fn only_if(mut self, name: &str, expression: impl Into<Option<String>>) -> Self {
        let expression = expression.into().filter(|expression| expression != cel::ALWAYS);
        self.conditions.extend(expression.map(|expression| json!({"name": name, "expression": expression})));
        self
    }

    /// Has the API server call the entry again if a later webhook changes the object.
    pub(crate) fn reinvoked(self) -> Self {
        Self { reinvoked: true, ..self }
    }

    /// Reads an entry back from the configuration of `phase`. It gives `None` for one that Fencepost did not write.
    pub fn parse(phase: Phase, stored: &Value) -> Option<Self> {
        Some(Self {
            phase,
            name: stored["name"].as_str()?.to_owned(),
            route: route_of(stored)?,
            failure_policy: Deserialize::deserialize(&stored["failurePolicy"]).ok()?,
            rules: json::items(&stored["rules"]).to_vec(),
            namespaces: Deserialize::deserialize(&stored["namespaceSelector"]).ok()?,
            objects: Deserialize::deserialize(&stored["objectSelector"]).ok()?,
            conditions: json::items(&stored["matchConditions"]).to_vec(),
            reinvoked: stored["reinvocationPolicy"] == "IfNeeded",
        })
    }

    /// Picks those of `entries` that were made from any generation of `guard`.
    pub fn of_guard(entries: &[Self], guard: &GuardRef) -> Vec<Self> {
        let calls_it = |entry: &Self| matches!(&entry.route, Route::Guard(route) if route.guard.uid == guard.uid);
        // The URL of the entry that strips annotations names no guard, and guards of two kinds may share a name.
        let [status, strip] = ["status", "strip"].map(|suffix| format!("{}.{suffix}.{}", guard.name, names::GROUP));
        let may_strip = entries.iter().any(|entry| entry.name == status && calls_it(entry));
        entries.iter().filter(|entry| calls_it(entry) || (may_strip && entry.name == strip)).cloned().collect()
    }

    /// Renames the `stored` entry so that it can stay beside this one, if it is in the other phase and was made from an
    /// earlier generation of the same guard.
    fn outgoing(&self, stored: &Value) -> Option<Self> {
        let route = route_of(stored)?;
        let (Route::Guard(GuardRoute { guard: new, .. }), Route::Guard(GuardRoute { guard: old, phase, .. })) =
            (&self.route, &route)
        else {
            return None;
        };
        if *phase == self.phase || new == old || !new.covers(old) {
            return None;
        }
        // A phase can have further entries, for `quiet` and for `enforceIn`. Each needs its own name and failure policy.
        let stored_name = stored["name"].as_str()?.strip_suffix(names::GROUP)?.strip_suffix('.')?;
        let name = match stored_name.strip_prefix(&old.name).and_then(|rest| rest.strip_prefix('.')) {
            _ if stored_name.starts_with(&old.uid) && stored_name.ends_with(".outgoing") => stored_name.to_owned(),
            None | Some("status" | "child") => format!("{}-{}.outgoing", old.uid, old.generation),
            Some(suffix) => format!("{}-{}-{suffix}.outgoing", old.uid, old.generation),
        };
        let policy = if stored["failurePolicy"] == "Ignore" { FailurePolicy::Ignore } else { self.failure_policy };
        Some(Self {
            rules: json::items(&stored["rules"]).to_vec(),
            namespaces: Deserialize::deserialize(&stored["namespaceSelector"]).ok()?,
            objects: Deserialize::deserialize(&stored["objectSelector"]).ok()?,
            conditions: json::items(&stored["matchConditions"]).to_vec(),
            ..Self::new(*phase, &name, route.clone(), policy)
        })
    }

    /// Picks the entries of one configuration, in the order in which they must be called.
    pub fn of_phase<'a>(entries: &[&'a Self], phase: Phase) -> Vec<&'a Self> {
        let mut entries: Vec<_> = entries.iter().copied().filter(|entry| entry.phase == phase).collect();
        // Every guard must have read the annotations before they are stripped.
        entries.sort_by_key(|entry| entry.route == Route::Strip);
        entries
    }

    /// Writes the entry with every default filled in, so that it equals what the API server stores.
    ///
    /// Without `credentials` it has no secret in its URL and an empty CA bundle, which is enough to measure it.
    pub fn render(&self, install: &Install, endpoint: &Endpoint, credentials: Option<&Credentials>) -> Value {
        let route = self.route.to_string();
        let (path, ca_bundle) = match credentials {
            Some(Credentials { ca_bundle, key, period }) => (period.sign(key, &route), ca_bundle.as_slice()),
            None => (route, &[][..]),
        };
        let mut client = match endpoint {
            Endpoint::Service(name) => {
                json!({"service": {"namespace": install.namespace, "name": name, "port": 443, "path": path}})
            }
            Endpoint::Url(url) => json!({"url": format!("{url}{path}")}),
        };
        client["caBundle"] = data_encoding::BASE64.encode(ca_bundle).into();
        let mut entry = json!({
            "name": self.name,
            "admissionReviewVersions": ["v1"],
            "clientConfig": client,
            "failurePolicy": self.failure_policy,
            "matchPolicy": "Equivalent",
            "namespaceSelector": self.namespaces,
            "objectSelector": self.objects,
            "rules": self.rules,
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": if self.route == Route::CheckCrd { WARNING_TIMEOUT_SECONDS } else { TIMEOUT_SECONDS },
        });
        if !self.conditions.is_empty() {
            entry["matchConditions"] = self.conditions.clone().into();
        }
        if self.phase == Phase::Mutating {
            entry["reinvocationPolicy"] = if self.reinvoked { "IfNeeded" } else { "Never" }.into();
        }
        entry
    }
}

impl<'a> UrlPath<'a> {
    /// Reads the path from an entry's `clientConfig`.
    pub fn of_client(client: &'a Value) -> Option<Self> {
        client["service"]["path"].as_str().or(client["url"].as_str()).map(Self::parse)
    }
}

fn route_of(stored: &Value) -> Option<Route> {
    Route::parse(UrlPath::of_client(&stored["clientConfig"])?.route)
}

/// Drops empty lists and maps, as the API server does.
fn as_stored(mut selector: LabelSelector) -> LabelSelector {
    selector.match_labels.take_if(|labels| labels.is_empty());
    selector.match_expressions.take_if(|expressions| expressions.is_empty());
    for expression in selector.match_expressions.iter_mut().flatten() {
        expression.values.take_if(|values| values.is_empty());
    }
    selector
}

/// A guard's share of the configurations.
#[derive(Debug, Default)]
pub struct Registration {
    /// Its entries, of both phases.
    pub entries: Vec<Entry>,
    /// The rules whose pre-filter cannot tell a healthy change from a bad one.
    pub unfiltered_rules: Vec<String>,
    /// The rules that are left out, because they do not fit the target.
    pub rules_off: Vec<String>,
}

impl Registration {
    /// Takes the namespaces of `enforce_in` from the entries of a guard in Warn mode, and adds those of its enforcing part.
    ///
    /// So the API server itself chooses the mode and the failure policy, and each write meets only one of the two.
    pub(crate) fn with_enforcing_part(self, enforcing: Self, enforce_in: Option<&LabelSelector>) -> Self {
        let renamed = |entry: &Entry, suffix: &str| {
            let stem = entry.name.strip_suffix(names::GROUP).unwrap_or_default().trim_end_matches('.');
            Entry { name: format!("{stem}{suffix}.{}", names::GROUP), ..entry.clone() }
        };
        let (mut entries, warning): (Vec<_>, Vec<_>) =
            self.entries.into_iter().partition(|it| it.route == Route::Strip);
        for (index, requirements) in enforce_in.map(enforce_in::complement).into_iter().flatten().enumerate() {
            let suffix = if index == 0 { String::new() } else { format!("-{}", index + 1) };
            for mut entry in warning.iter().map(|entry| renamed(entry, &suffix)) {
                entry.namespaces.match_expressions.get_or_insert_default().extend(requirements.clone());
                entry.namespaces = as_stored(entry.namespaces);
                entries.push(entry);
            }
        }
        for mut entry in enforcing.entries.iter().map(|entry| renamed(entry, "-enforced")) {
            if let Route::Guard(route) = &mut entry.route {
                route.is_enforced = true;
                entries.push(entry);
            }
        }
        Self { entries, ..enforcing }
    }

    /// Those of the `stored` entries that must stay until this registration is in force in both configurations.
    ///
    /// An edit can move a rule from one phase to the other. The two configurations cannot be written at once, and each
    /// API server loads them in its own time, so without an overlap there would be a moment when neither has the rule.
    pub fn outgoing<'a>(&self, stored: impl Iterator<Item = &'a Value>) -> Vec<Entry> {
        stored.filter_map(|stored| self.entries.iter().find_map(|entry| entry.outgoing(stored))).collect()
    }
}
