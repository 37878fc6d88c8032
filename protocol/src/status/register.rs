//! A StatusGuard's entries. Which writes they take follows from its paths, and from how its target stores status.

use std::collections::HashMap;

use super::{Guard, REQUEST_ANNOTATIONS, Rule, WriteScope, prefilter, spec::StatusGuard};
use crate::{
    cel,
    guard::{FailurePolicy, Namespaces, Problem, Target},
    names,
    registration::{
        Cause, CompiledGuard, Entry, GuardKind, GuardRef, GuardRoute, Install, NotReady, Phase, Registration, Route,
        Served, ServedVersion, Shape,
    },
};

impl GuardKind for StatusGuard {
    type Compiled = Guard;

    const METRICS_LABEL: &'static str = "status";

    fn compile(&self) -> Result<Guard, Vec<Problem>> {
        Guard::compile(self)
    }
}

impl CompiledGuard for Guard {
    fn namespaces(&self) -> &Namespaces {
        self.namespaces()
    }

    fn targets(&self) -> Vec<&Target> {
        vec![&self.spec.target]
    }

    fn entries(
        &self,
        reference: &GuardRef,
        served: &HashMap<String, Served>,
        install: &Install,
    ) -> Result<Registration, NotReady> {
        let not_served = Served::default();
        let served = served.get(&self.spec.target.to_string()).unwrap_or(&not_served);
        Registration::of_status_guard(self, reference, served, install)
    }
}

impl Served {
    /// The versions in which the guard's writes are judged. The API server converts the others.
    pub fn versions_for(&self, guard: &Guard) -> Result<Vec<&ServedVersion>, NotReady> {
        let target = &guard.spec.target;
        let not_served = |message| Err(NotReady { cause: Cause::TargetNotServed, message });
        if self.versions.is_empty() {
            return not_served(format!(
                "The API server does not serve {target}. Check the spelling, or install its CRD."
            ));
        }
        if let Some(missing) =
            target.versions.iter().find(|name| self.versions.iter().all(|version| version.name != **name))
        {
            let served: Vec<_> = self.versions.iter().map(|version| version.name.as_str()).collect();
            return not_served(format!(
                "The API server does not serve {target} in version {missing}, only in {}.",
                served.join(", ")
            ));
        }
        let named = self
            .versions
            .iter()
            .filter(|version| target.versions.is_empty() || target.versions.contains(&version.name));
        let (fit, unfit): (Vec<_>, Vec<_>) = named
            .map(|version| (version, guard.check_paths(&version.schema)))
            .partition(|(_, problems)| problems.is_empty());
        match unfit.into_iter().min_by_key(|(_, problems)| problems.len()) {
            Some((version, problems)) if fit.is_empty() || !target.versions.is_empty() => {
                let message = format!("In {target} {}: {}", version.name, Problem::join(&problems));
                Err(NotReady { cause: Cause::PathNotInSchema, message })
            }
            _ => Ok(fit.into_iter().map(|(version, _)| version).collect()),
        }
    }
}

impl Registration {
    pub fn of_status_guard(
        guard: &Guard,
        reference: &GuardRef,
        served: &Served,
        install: &Install,
    ) -> Result<Self, NotReady> {
        let target = ServedTarget { guard, install, served, versions: served.versions_for(guard)? };
        let mut registration = Self::default();
        for phase in [Phase::Mutating, Phase::Validating] {
            let rules: Vec<_> = guard.rules.iter().filter(|rule| rule.phase == phase).collect();
            if rules.is_empty() {
                continue;
            }
            let doors = Doors::of(&rules, served.custom);
            let gate = doors.main && doors.status && served.versions.iter().all(|version| version.status_subresource);
            let prefilter = prefilter::compile(&rules, gate);
            let route = Route::Guard(GuardRoute::new::<StatusGuard>(
                reference.clone(),
                phase,
                Some(served.shape().to_string()),
            ));
            let exempt = guard.spec.exempt.clone().unwrap_or_default();
            let excused = [cel::writer_among(&exempt.users, &exempt.groups), overridden(&guard.name)]
                .map(|excuse| cel::not(&excuse));
            // One condition, because the API server evaluates each of several even after one is false.
            let suspect = cel::all(
                [prefilter.expression].into_iter().chain(prefilter::more_than_finalizers(&rules)).chain(excused),
            );
            let entry = target
                .entry(Entry::new(phase, &format!("{}.status", guard.name), route, guard.failure_policy()), doors)
                .only_if("prefilter", suspect);
            registration.entries.push(entry);
            registration.unfiltered_rules.extend(prefilter.unfiltered);
        }
        // An entry of its own, so that every guard on the resource reads the annotations first, and so that they are
        // stripped from exempt writes without those ever waiting for the webhook to come back.
        if guard.rules.iter().any(|rule| rule.check.reads_client_metadata()) {
            let entry =
                Entry::new(Phase::Mutating, &format!("{}.strip", guard.name), Route::Strip, FailurePolicy::Ignore);
            let present =
                cel::any(REQUEST_ANNOTATIONS.map(|key| format!("{} != null", cel::annotation("object", key))));
            registration.entries.push(
                target.entry(entry, Doors { create: true, main: true, status: true }).only_if("annotated", present),
            );
        }
        Ok(registration)
    }
}

/// The API server asks its authorizer itself, so that an override works while the webhook is down.
fn overridden(guard: &str) -> String {
    let manager = cel::get("dyn(request.options)", &["fieldManager"]);
    let allowed = format!(
        r#"authorizer.group({}).resource("statusguards").name({}).check("override").allowed()"#,
        cel::quote(names::GROUP),
        cel::quote(guard)
    );
    format!("has(request.options) && {manager} == {} && {allowed}", cel::quote(names::OVERRIDE_MANAGER))
}

/// The writes that can violate some rules, in a version with a status subresource.
#[derive(Clone, Copy)]
struct Doors {
    create: bool,
    main: bool,
    status: bool,
}

impl Doors {
    fn of(rules: &[&Rule], custom: bool) -> Self {
        let roots = || rules.iter().flat_map(|rule| rule.triggers()).map(crate::path::Path::root);
        let create = rules.iter().any(|rule| rule.check.judges_creates());
        // An annotation can come through either door, and a rule without a path judges any change.
        let both = rules.iter().any(|rule| rule.triggers().is_empty() || rule.check.reads_client_metadata());
        Self {
            create,
            main: both || roots().any(|root| root != "status"),
            status: both || roots().any(|root| root == "status" || (root == "metadata" && !custom)),
        }
    }
}

struct ServedTarget<'a> {
    guard: &'a Guard,
    install: &'a Install,
    served: &'a Served,
    /// The versions to judge in.
    versions: Vec<&'a ServedVersion>,
}

impl ServedTarget<'_> {
    fn entry(&self, mut entry: Entry, doors: Doors) -> Entry {
        let spec = &self.guard.spec;
        let (main, status) = (spec.target.resource.as_str(), format!("{}/status", spec.target.resource));
        let all: Vec<_> = self.versions.iter().map(|version| version.name.as_str()).collect();
        // Versions may differ in whether they have the subresource, and none may be a way around the guard. A write to
        // `/status` can only be converted to a version that has it.
        let any_whole = self.served.versions.iter().any(|version| !version.status_subresource);
        let shape = self.served.shape();
        let mut split: Vec<_> = shape.split.iter().map(String::as_str).collect();
        if split.iter().any(|version| all.contains(version)) {
            split.retain(|version| all.contains(version));
        }
        for (wanted, versions, resource, operation) in [
            (doors.create, &all, main, "CREATE"),
            (doors.main || any_whole, &all, main, "UPDATE"),
            (doors.status, &split, &status, "UPDATE"),
        ] {
            if wanted && !versions.is_empty() {
                entry = entry.on(&spec.target.group, versions, &[resource], &[operation]);
            }
        }
        entry.selecting(self.install, spec.namespace_selector.as_ref(), spec.object_selector.as_ref())
    }
}

impl Shape {
    pub fn door(&self, version: &str, on_status: bool) -> WriteScope {
        match (on_status, self.custom) {
            (true, true) => WriteScope::CustomStatus,
            (true, false) => WriteScope::BuiltInStatus,
            (false, _) if self.split.iter().any(|split| split == version) => WriteScope::Main,
            (false, _) => WriteScope::Whole,
        }
    }
}
