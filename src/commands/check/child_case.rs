//! A team's test case for a ChildGuard. docs/enforcing.md gives the format.

use fencepost_protocol::{
    Reason, User,
    child::{Facts, Fit, Guard, Operation, OwnerResource, Write},
    json,
};
use kube::{api::ApiResource, core::GroupVersionKind};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{metadata, status_case::CaseResult};

/// A live owner and its children, a write of a child, and what must come of that under Enforce.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    /// Names the case in the report.
    pub(crate) name: String,
    /// The rules of a guard for this case alone, and the other fields of its spec.
    rules: Option<Value>,
    guard: Option<Map<String, Value>>,
    /// Without it, the owner does not exist.
    owner: Option<Map<String, Value>>,
    children: Option<Vec<Map<String, Value>>>,
    user: Option<String>,
    groups: Option<Vec<String>>,
    create: Option<Map<String, Value>>,
    delete: Option<Map<String, Value>>,
    /// The child that `update`, a merge patch, is applied to.
    stored: Option<Map<String, Value>>,
    update: Option<Map<String, Value>>,
    expect: Expectation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expectation {
    Lands,
    Conflict,
    Forbidden,
    Exists,
    Ignored,
}

impl Case {
    /// The ChildGuard that the case brings along, if it does.
    pub(crate) fn own_guard(&self) -> Option<Value> {
        let mut spec = json!({
            "target": {"resource": "configmaps"},
            "owner": {"group": "example.com", "resource": "widgets"},
            "writers": {"users": ["operator"]},
            "mode": "Enforce",
            "rules": self.rules.as_ref()?,
        });
        json_patch::merge(&mut spec, &self.guard.clone().unwrap_or_default().into());
        let metadata = json!({"name": "case"});
        Some(json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": "ChildGuard", "metadata": metadata, "spec": spec}))
    }

    /// Judges the write with `guard`. `owner_kind` is from the owner's CRD. An error says what is wrong with the case.
    pub(crate) fn run(&self, guard: &Guard, owner_kind: Option<&str>) -> Result<CaseResult, String> {
        let guard = guard.clone().enforcing();
        let write = self.write(&guard)?;
        let kind = owner_kind.or_else(|| guess_owner_kind(&guard, &write.child)).unwrap_or_default().to_owned();
        let fit = Fit::from(OwnerResource { version: String::new(), kind, namespaced: true });
        let ignored = if guard.common.selects(&write.child, None) {
            guard.why_ignored(&fit, &write)
        } else {
            Some("it does not select the child".to_owned())
        };
        let (result, what) = match ignored {
            Some(why) => (Expectation::Ignored, format!("the guard ignores the write: {why}")),
            None => judge(&guard, &fit, &write, &self.facts(&guard, &fit, &write)?),
        };
        Ok(if result == self.expect { CaseResult::Passed } else { CaseResult::Failed(what) })
    }

    fn write(&self, guard: &Guard) -> Result<Write, String> {
        let (operation, child, old) = match (&self.create, &self.delete, &self.update, &self.stored) {
            (Some(child), None, None, None) => (Operation::Create, checked(child)?, None),
            (None, Some(child), None, None) => (Operation::Delete, checked(child)?, None),
            (None, None, Some(patch), Some(stored)) => {
                let old = checked(stored)?;
                let mut child = old.clone();
                json_patch::merge(&mut child, &patch.clone().into());
                (Operation::Update, child, Some(old))
            }
            _ => return Err("give exactly one of create, delete and update, and with update also stored".to_owned()),
        };
        let user = match (self.user.clone(), self.groups.clone()) {
            (None, None) => guard.operator(),
            (user, groups) => {
                User { username: user.unwrap_or_default(), groups: groups.unwrap_or_default(), ..User::default() }
            }
        };
        let is_generated = operation == Operation::Create && child["metadata"]["generateName"].is_string();
        if !child["metadata"]["name"].is_string() && !is_generated {
            return Err("give the child a metadata.name, or in a create a metadata.generateName".to_owned());
        }
        Ok(Write { operation, user, child, old })
    }

    fn facts(&self, guard: &Guard, fit: &Fit, write: &Write) -> Result<Facts, String> {
        let mut owner = Value::Null;
        if let Some((given, (name, uid))) = self.owner.as_ref().zip(guard.owner_of(fit, &write.child)) {
            owner = json!({"metadata": {"name": name, "uid": uid, "generation": 1}});
            json_patch::merge(&mut owner, &checked(given)?);
            let given = &owner["metadata"]["name"];
            if given != name {
                return Err(format!(
                    "the child names the owner {name:?}, not {given}: make them agree, or leave out `owner` if it is gone"
                ));
            }
        }
        let children: Vec<_> = self.children.iter().flatten().map(checked).collect::<Result<_, _>>()?;
        if children.iter().any(|child| !child["metadata"]["name"].is_string()) {
            return Err("give each of `children` a metadata.name".to_owned());
        }
        Ok(Facts { owner: Some(owner), children: Some(children), name_holder: None })
    }
}

fn checked(object: &Map<String, Value>) -> Result<Value, String> {
    let object = object.clone().into();
    metadata::validate(&object)?;
    Ok(object)
}

/// Finds the kind among the child's ownerReferences whose regular plural is the owner's resource.
fn guess_owner_kind<'a>(guard: &Guard, child: &'a Value) -> Option<&'a str> {
    let mut kinds = json::items(&child["metadata"]["ownerReferences"]).iter().filter_map(|it| it["kind"].as_str());
    kinds.find(|kind| ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural == guard.owner.resource)
}

/// Gives the result, and the words for it.
fn judge(guard: &Guard, fit: &Fit, write: &Write, facts: &Facts) -> (Expectation, String) {
    let verdict = guard.judge(fit, write, facts);
    if let Some(refusal) = verdict.refusal {
        let result = match refusal.reason {
            Reason::Conflict => Expectation::Conflict,
            Reason::AlreadyExists => Expectation::Exists,
            _ => Expectation::Forbidden,
        };
        return (result, format!("the write is refused with {:?}: {refusal}", refusal.reason));
    }
    let name = verdict.name.map_or_else(|| write.child["metadata"]["name"].clone(), Value::from);
    let is_taken = facts.children.iter().flatten().any(|child| child["metadata"]["name"] == name);
    if write.operation == Operation::Create && is_taken {
        return (Expectation::Exists, format!("the API server refuses the write, because {name} exists"));
    }
    match verdict.violations.first() {
        Some(violation) => (Expectation::Lands, format!("the write lands with a warning: {violation}")),
        None => (Expectation::Lands, "the write lands: it is judged, and violates no rule".to_owned()),
    }
}
