//! A ChildGuard's entry, the rights that it needs, and which guards are refused.

use std::collections::{BTreeSet, HashMap};

use super::{
    Guard, Operation,
    fit::FullFit,
    guard::{CLEANERS, Rule},
    predicate::Role,
    spec::ChildGuard,
};
use crate::{
    cel::{self, MAX_LENGTH, expression::subtree_changed},
    guard::{Problem, Target},
    names,
    registration::{
        Admission, Entry, GuardRef, GuardRoute, Install, Misfit, NotReady, OptIn, Phase, Registration, Route, Served,
    },
};

impl Guard {
    /// The child's resource, and the owner's.
    pub fn targets(&self) -> Vec<&Target> {
        vec![&self.spec.target, &self.owner]
    }

    /// The rights that its live reads need.
    pub fn permissions(&self) -> Vec<OptIn> {
        let opt_in = |verb, target: &Target, value| {
            let group = &target.group;
            let resource = &target.resource;
            let label = names::AGGREGATE_TO_READER;
            let fix = format!(
                "Add the rule {{apiGroups: [{group:?}], resources: [{resource}], verbs: [{verb}]}} to a ClusterRole with the \
                 label {label}=true, or add {{group: {group:?}, resource: {resource}}} to the Helm value rbac.{value}."
            );
            OptIn { verb, target: target.clone(), fix, is_for_webhook: true, before_registration: true }
        };
        let mut needed = Vec::new();
        if self.rules.iter().any(Rule::reads_owner) {
            needed.push(opt_in("get", &self.owner, "owners"));
        }
        if self.rules.iter().any(|rule| rule.unique_by().is_some()) {
            needed.push(opt_in("list", &self.spec.target, "children"));
        }
        needed
    }

    /// What its author should know, although it is valid.
    pub fn warnings(&self) -> Vec<String> {
        let cleaners = self.writers.users.iter().filter(|user| CLEANERS.contains(&user.as_str()));
        cleaners.map(|user| format!("{user} is never judged, so that every cascading delete can finish")).collect()
    }

    pub(crate) fn admit(&self, stored: Option<&Self>, served: Option<&HashMap<String, Served>>) -> Admission {
        let Some(served) = served else { return Admission::NeedsTargets };
        let [children, owners] = [&self.spec.target, &self.owner].map(|target| Served::among(served, target));
        if let Err(fault) = owners.versions_of(&self.owner) {
            // The owner's CRD may have gone since, which must not stop an edit of anything else.
            return if stored.is_some_and(|stored| stored.owner == self.owner) {
                Admission::every_rule_off(&fault)
            } else {
                Admission::Refuse(vec![Problem::new("spec.owner", fault.message)])
            };
        }
        if let Err(problem) = self.check_scopes(children, owners) {
            return Admission::Refuse(vec![problem]);
        }
        match self.full_fit(served) {
            Ok(after) => {
                let before = stored.and_then(|stored| stored.full_fit(served).ok());
                Misfit::admit(Some(&before.map(|fit| fit.misfits).unwrap_or_default()), &after.misfits)
            }
            Err(fault) => Admission::every_rule_off(&fault),
        }
    }

    pub(crate) fn warnings_for_crd(&self, name: &str, before: Option<&Served>, after: &Served) -> Vec<String> {
        let before = before.map(|served| self.misfits_in(name, served)).unwrap_or_default();
        Misfit::warn_of_crd(&format!("ChildGuard {:?}", self.common.name), &before, &self.misfits_in(name, after))
    }

    pub(crate) fn partial_fault(&self, served: &HashMap<String, Served>) -> Option<NotReady> {
        let of_enforce_in =
            || NotReady::of_enforce_in(self.enforcing_part.is_some(), Served::among(served, &self.spec.target));
        Misfit::fault(&self.full_fit(served).ok()?.misfits, self.rules.len()).or_else(of_enforce_in)
    }

    pub(crate) fn entries(
        &self,
        reference: &GuardRef,
        served: &HashMap<String, Served>,
        install: &Install,
    ) -> Result<Registration, NotReady> {
        let FullFit { fit, versions, misfits } = self.full_fit(served)?;
        let rules: Vec<_> = self.rules_in_force(&fit).collect();
        if let Some(fault) = Misfit::fault(&misfits, self.rules.len()).filter(|_| rules.is_empty()) {
            return Err(fault);
        }
        // One entry judges all rules, so that a write reads its owner once. Only a mutating entry can name a child, and
        // only a validating one is sure to see it as it will be stored.
        let phase =
            if rules.iter().any(|rule| rule.unique_by().is_some()) { Phase::Mutating } else { Phase::Validating };
        let operations = [(Operation::Create, "CREATE"), (Operation::Update, "UPDATE"), (Operation::Delete, "DELETE")];
        let judged = operations.into_iter().filter(|(operation, _)| rules.iter().any(|it| it.check.judges(*operation)));
        let operations: Vec<_> = judged.map(|(_, name)| name).collect();

        let spec = &self.spec;
        let route = GuardRoute::new::<ChildGuard>(reference.clone(), phase, Some(fit.to_string()));
        let entry =
            Entry::new(phase, &format!("{}.child", self.common.name), Route::Guard(route), self.common.failure_policy)
                .on(&spec.target.group, &versions, &[&spec.target.resource], &operations)
                .selecting(install, spec.namespace_selector.as_ref(), spec.object_selector.as_ref())
                .only_if("prefilter", self.prefilter(&fit.owner.kind, &rules));
        // Only the live owner tells a healthy write from a stale one.
        let unfiltered_rules = rules.iter().map(|rule| rule.name.clone()).collect();
        let rules_off = misfits.iter().map(|misfit| misfit.rule.to_owned()).collect();
        let own = Registration { entries: vec![entry], unfiltered_rules, rules_off };
        let is_namespaced = Served::among(served, &spec.target).namespaced;
        let Some(enforcing) = self.enforcing_part.as_ref().filter(|_| is_namespaced) else { return Ok(own) };
        Ok(own.with_enforcing_part(enforcing.entries(reference, served, install)?, spec.enforce_in.as_ref()))
    }
}

impl Guard {
    /// CEL for whether a write is judged. The API server asks its own authorizer about an override, so that it works
    /// while the webhook is down.
    fn prefilter(&self, owner_kind: &str, rules: &[&Rule]) -> String {
        let exempt = self.spec.exempt.clone().unwrap_or_default();
        let unjudged_users = [exempt.users, CLEANERS.map(str::to_owned).into()].concat();
        // A delete has no field manager, so the child itself carries the request.
        let is_annotated =
            format!("{} == {}", cel::annotation("oldObject", names::OVERRIDE), cel::quote(&self.common.name));
        let asks_for_override =
            cel::any([cel::sent_by_override_manager(), cel::all(["object == null".to_owned(), is_annotated])]);
        cel::all([
            cel::writer_among(&self.writers.users, &self.writers.groups),
            cel::not(&cel::writer_among(&unjudged_users, &exempt.groups)),
            cel::bind("c", "object == null ? oldObject : object", &self.spec.owner.cel_is_named_by("c", owner_kind)),
            format!("{} == null", cel::get("oldObject", &["metadata", "deletionTimestamp"])),
            changes_what_is_read(rules),
            cel::not(&cel::all([asks_for_override, cel::may_override("childguards", &self.common.name)])),
        ])
    }
}

/// CEL that is false for an update that changes nothing that one of `rules` reads in the child.
fn changes_what_is_read(rules: &[&Rule]) -> String {
    let rules = rules.iter().filter(|rule| rule.check.judges(Operation::Update));
    let paths: Vec<_> = rules.flat_map(|rule| rule.paths(Role::Child)).collect();
    if paths.is_empty() {
        return cel::ALWAYS.to_owned();
    }
    let changes = cel::any(paths.iter().map(|path| subtree_changed(path.tokens())).collect::<BTreeSet<_>>());
    if changes.len() > MAX_LENGTH {
        return cel::ALWAYS.to_owned();
    }
    cel::any([r#"request.operation != "UPDATE""#.to_owned(), changes])
}
