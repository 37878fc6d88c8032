//! The ChildGuard rules that would have refused a write of the finding, and no write of a clean run.

use fencepost_protocol::{
    User,
    child::{Facts, Fit, Guard, Operation, OwnerResource, Write},
};
use serde_json::{Value, json};

use super::{
    Draft, Evidence, Rule, Suspect, WRITER,
    family::{Family, Follows},
    pick, target,
};
use crate::{
    provoke::Verb,
    search::{OperatorWrite, Play, Version, fields::is_steady},
};

/// The most predicates that a rule may have.
const MOST_PREDICATES: usize = 16;
const ORDINAL: &str = "/metadata/name/@ordinal";

pub(super) fn drafts(evidence: Evidence<'_>) -> Vec<Draft> {
    let case = |write| {
        let version = evidence.play.version_of(write)?;
        let family = Family::of(&version.id, version.object(), evidence.samples)?;
        Some(Case { evidence, family, write, version })
    };
    pick(evidence.suspects().filter(|write| write.kind.subresource.is_empty()).filter_map(case))
}

/// A write to a child.
struct Case<'a> {
    evidence: Evidence<'a>,
    family: Family<'a>,
    write: &'a OperatorWrite,
    version: &'a Version,
}

impl Suspect for Case<'_> {
    fn candidates(&self) -> Vec<Draft> {
        let follows = self.family.follows(self.evidence.cleans);
        let count = self.family.count_field(self.evidence.cleans);
        let rules = match (self.write.kind.verb, &self.version.before) {
            (Verb::Delete, _) => Vec::from_iter(self.keep(&follows, count.as_deref())),
            (_, None) => self.against_a_create(&follows, count.as_deref()),
            (_, Some(_)) => self.against_an_update(&follows),
        };
        rules.into_iter().map(|rule| self.family.draft().with(rule)).collect()
    }

    fn is_refused_by(&self, draft: &Draft) -> bool {
        compile(draft).is_some_and(|guard| self.refuses(&guard, self.evidence.play, self.write))
    }

    fn refuses_a_clean_write(&self, draft: &Draft) -> bool {
        compile(draft).is_none_or(|guard| self.clean_writes().any(|(play, write)| self.refuses(&guard, play, write)))
    }
}

impl Case<'_> {
    /// Keeps a child that is as its owner asks, in each way that this one was. A child that came after the fault may be
    /// one that the operator rightly clears away.
    fn keep(&self, follows: &[Follows], count: Option<&str>) -> Option<Rule> {
        let Evidence { play, .. } = self.evidence;
        let uid = &self.version.object()["metadata"]["uid"];
        let first = play.versions.iter().find(|it| it.id == self.write.id && it.object()["metadata"]["uid"] == *uid)?;
        if first.before.is_none() && Some(first.at) >= play.fault_at {
            return None;
        }
        let rule = Rule::new("still-wanted", String::new(), ("keep", json!({})));
        let counted = count.map(|field| (compare(ORDINAL, "LessThan", field), format!("its ordinal is below {field}")));
        let matching =
            follows.iter().map(|it| (compare(&it.path, "Equals", &it.field), format!("it matches {}", it.field)));
        let needed = self.family.switches(&self.write.id.name, self.evidence.cleans);
        let switched = needed.iter().map(|switch| (in_owner(switch.predicate()), switch.to_string()));
        let holds = |(test, _): &(Value, String)| {
            self.is_refused_by(&self.family.draft().with(rule.clone().when(vec![test.clone()])))
        };
        let (when, reasons): (Vec<_>, Vec<_>) =
            counted.into_iter().chain(switched).chain(matching).filter(holds).take(MOST_PREDICATES).unzip();
        let conditions: Vec<_> = ["its owner exists".to_owned()].into_iter().chain(reasons).collect();
        let meaning = format!("A child is not deleted while {}.", conditions.join(", and "));
        Some(Rule { meaning, when, ..rule })
    }

    fn against_a_create(&self, follows: &[Follows], count: Option<&str>) -> Vec<Rule> {
        let meaning = "No child is created for an owner that is gone, replaced or being deleted.";
        let mut rules = vec![Rule::new("needs-its-owner", meaning.to_owned(), ("needsOwner", json!({})))];
        rules.extend(self.unique());
        rules.extend(count.map(|field| {
            let meaning = format!("A child is created only with an ordinal below {field}.");
            let exists = vec![json!({"path": ORDINAL, "operator": "Exists"}), of_owner(field, "Exists")];
            let rule = Rule::new("within-the-count", meaning, ("forbid", json!({}))).when(exists);
            Rule { unless: vec![compare(ORDINAL, "LessThan", field)], ..rule }
        }));
        rules.extend(follows.iter().map(|Follows { path, field }| {
            let exists = json!({"path": path, "operator": "Exists"});
            Rule::new("created-as-asked", format!("A new child matches {field}."), ("forbid", json!({}))).when(vec![
                exists,
                of_owner(field, "Exists"),
                compare(path, "NotEquals", field),
            ])
        }));
        rules
    }

    /// Tells children apart by all that this one shares with the one that is most like it.
    fn unique(&self) -> Option<Rule> {
        let metadata = &self.version.object()["metadata"];
        let labels = metadata["labels"].as_object().into_iter().flatten();
        let labels = labels.map(|(label, _)| format!("/labels/{}", label.replace('/', "~1")));
        let own: Vec<_> = ["/generateName".to_owned()].into_iter().chain(labels).collect();
        let shared = |other: &&Value| -> Vec<_> {
            let is_shared =
                |path: &&String| metadata.pointer(path).is_some_and(|it| other["metadata"].pointer(path) == Some(it));
            own.iter().filter(is_shared).take(MOST_PREDICATES).map(|path| format!("/metadata{path}")).collect()
        };
        let others = self.evidence.play.objects_at(self.family.resource, self.write.resource_version - 1);
        let by = others.iter().map(shared).max_by_key(Vec::len)?;
        let meaning = "An owner has one such child at a time.".to_owned();
        Some(Rule::new("only-one", meaning, ("unique", json!({"by": by}))))
    }

    fn against_an_update(&self, follows: &[Follows]) -> Vec<Rule> {
        let forbid = || ("forbid", json!({"operations": ["Update"]}));
        let changed = |path: &str| json!({"path": path, "operator": "Changed"});
        let is_not_deleted = || of_owner("/metadata/deletionTimestamp", "DoesNotExist");
        let stays = follows.iter().map(|Follows { path, field }| {
            let mut matched = compare(path, "Equals", field);
            matched["of"] = "Old".into();
            Rule::new("stays-as-asked", format!("A child that matches {field} stays so."), forbid()).when(vec![
                changed(path),
                matched,
                is_not_deleted(),
            ])
        });
        // The clean runs must show such a change, or nothing says what it is for.
        let is_known = |path: &&String| {
            let mut versions = self.clean_writes().filter_map(|(play, write)| play.version_of(write));
            versions.any(|it| it.before.is_some() && it.replaced.iter().any(|(other, _)| other == *path))
        };
        let paths = self.version.replaced.iter().map(|(path, _)| path).filter(|path| is_steady(path)).filter(is_known);
        let on_deletion = paths.map(|path| {
            Rule::new("only-on-deletion", format!("{path} changes only once the owner is being deleted."), forbid())
                .when(vec![changed(path), of_owner("/metadata/uid", "Exists"), is_not_deleted()])
        });
        stays.chain(on_deletion).collect()
    }

    fn clean_writes(&self) -> impl Iterator<Item = (&Play, &OperatorWrite)> {
        let all = self.evidence.cleans.iter().flat_map(|play| play.writes.iter().map(|write| (*play, write)));
        all.filter(|(_, write)| write.id.resource == self.family.resource && write.kind.subresource.is_empty())
    }

    /// Judges a write as the webhook would have, by the objects as they were just before it.
    fn refuses(&self, guard: &Guard, play: &Play, write: &OperatorWrite) -> bool {
        let version = play.version_of(write).filter(|_| guard.spec.target.to_string() == write.id.resource);
        let Some(version) = version else { return false };
        let new = version.after.as_deref().filter(|_| write.kind.verb != Verb::Delete);
        let user = User { username: WRITER.to_owned(), ..User::default() };
        let Some(judged) = Write::between(user, version.before.as_deref().cloned(), new.cloned()) else { return false };

        let owner = self.family.owner;
        let kind = owner.object["kind"].as_str().unwrap_or_default().to_owned();
        let fit = Fit::from(OwnerResource { version: String::new(), kind, namespaced: !owner.id.namespace.is_empty() });
        let Some((name, _)) = guard.owner_of(&fit, &judged.child) else { return false };
        let before = write.resource_version - u64::from(judged.operation != Operation::Delete);
        let mut owners = play.objects_at(&owner.id.resource, before).into_iter();
        let owner = owners.find(|it| it["metadata"]["name"] == name).cloned().unwrap_or_default();
        let children = play.objects_at(&write.id.resource, before).into_iter().cloned().collect();
        let facts = Facts { owner: Some(owner), children: Some(children), name_holder: None };
        guard.judge(&fit, &judged, &facts).refusal.is_some()
    }
}

impl Family<'_> {
    fn draft(&self) -> Draft {
        let mut owner = target(&self.owner.id.resource);
        if let Some(label) = &self.label {
            owner["label"] = label.as_str().into();
        }
        let fields = vec![("target", target(self.resource)), ("owner", owner), ("writers", json!({"users": [WRITER]}))];
        Draft::new("ChildGuard", &[&self.owner.id.resource, self.resource], fields)
    }
}

pub(super) fn compile(draft: &Draft) -> Option<Guard> {
    Guard::compile(&serde_json::from_value(draft.manifest("Enforce")).ok()?).ok()
}

/// A predicate that compares a path of the child with a field of the owner.
fn compare(path: &str, operator: &str, field: &str) -> Value {
    json!({"path": path, "operator": operator, "valueFrom": {"path": field, "of": "Owner"}})
}

fn of_owner(path: &str, operator: &str) -> Value {
    in_owner(json!({"path": path, "operator": operator}))
}

fn in_owner(mut predicate: Value) -> Value {
    predicate["of"] = "Owner".into();
    predicate
}
