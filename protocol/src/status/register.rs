//! A StatusGuard's entries. Which writes they take follows from its paths, and from how its target stores status.

use std::collections::{BTreeSet, HashMap};

use super::{Guard, REQUEST_ANNOTATIONS, Rule, cel::prefilter, spec::StatusGuard};
use crate::{
    WriteScope, cel,
    guard::FailurePolicy,
    mark::Words,
    registration::{
        Admission, Entry, GuardRef, GuardRoute, Install, NotReady, Phase, Registration, Route, Served, ServedVersion,
        Shape,
    },
};

impl Guard {
    /// Adds the texts that its rules spell out.
    pub fn add_words_to(&self, words: &mut Words) {
        words.add_rules(&serde_json::json!(self.spec.rules));
    }

    /// The texts that its evidence may show as they are.
    pub fn words(&self, served: &HashMap<String, Served>) -> Words {
        let mut words = Words::default();
        self.add_words_to(&mut words);
        for version in served.values().flat_map(|served| &served.versions) {
            words.add_schema(&version.schema);
        }
        words
    }

    pub(crate) fn admit(&self, stored: Option<&Self>, served: Option<&HashMap<String, Served>>) -> Admission {
        if let Err(problems) = self.check_can_fire(stored) {
            return Admission::Refuse(problems);
        }
        // A new guard turns nothing off, and may come before its CRD or the CRD's upgrade.
        match (stored.filter(|stored| self.may_fit_differently(stored)), served) {
            (None, _) => Admission::Allow(Vec::new()),
            (Some(_), None) => Admission::NeedsTargets,
            (Some(stored), Some(served)) => self.admit_edit(stored, Served::among(served, &self.spec.target)),
        }
    }

    pub(crate) fn warnings_for_crd(&self, name: &str, before: Option<&Served>, after: &Served) -> Vec<String> {
        if self.spec.target.to_string() == name { self.warn_of_crd(before, after) } else { Vec::new() }
    }

    pub(crate) fn partial_fault(&self, served: &HashMap<String, Served>) -> Option<NotReady> {
        let served = served.get(&self.spec.target.to_string())?;
        self.fit(served).ok()?.fault(self).or_else(|| NotReady::of_enforce_in(self.enforcing_part.is_some(), served))
    }

    pub(crate) fn entries(
        &self,
        reference: &GuardRef,
        served: &HashMap<String, Served>,
        install: &Install,
    ) -> Result<Registration, NotReady> {
        let served = Served::among(served, &self.spec.target);
        let own = Registration::of_status_guard(self, reference, served, install)?;
        // A namespaceSelector matches every cluster-scoped object, which would make the guard enforce for all of them.
        let Some(enforcing) = self.enforcing_part.as_ref().filter(|_| served.namespaced) else { return Ok(own) };
        let enforcing = Registration::of_status_guard(enforcing, reference, served, install)?;
        Ok(own.with_enforcing_part(enforcing, self.spec.enforce_in.as_ref()))
    }
}

impl Entry {
    /// The entry that warns whoever applies the CRD of one of `targets`. There is none if no target can have a CRD.
    pub fn for_crds<'a>(targets: impl IntoIterator<Item = &'a String>) -> Option<Self> {
        // A CRD's group has a dot in it.
        let crds: BTreeSet<_> = targets.into_iter().filter(|name| name.matches('.').count() >= 2).cloned().collect();
        if crds.is_empty() {
            return None;
        }
        let mut terms = vec![cel::changed(&["metadata", "generation"])];
        let is_guarded = format!("request.name in {}", cel::list(&Vec::from_iter(crds)));
        // With too many names for one expression, the webhook is asked about every CRD.
        if is_guarded.len() <= cel::MAX_LENGTH {
            terms.push(is_guarded);
        }
        let entry = Self::new(Phase::Validating, "crds", Route::CheckCrd, FailurePolicy::Ignore)
            .on("apiextensions.k8s.io", &["v1"], &["customresourcedefinitions"], &["CREATE", "UPDATE"])
            .only_if("prefilter", cel::all(terms));
        Some(entry)
    }
}

impl Registration {
    /// Builds a StatusGuard's entries: one or two for each phase that has rules, and one that strips the request
    /// annotations if a rule reads them. The rules that are off are left out, and it fails if that is all of them.
    pub fn of_status_guard(
        guard: &Guard,
        reference: &GuardRef,
        served: &Served,
        install: &Install,
    ) -> Result<Self, NotReady> {
        let fit = guard.fit(served)?;
        let in_force = guard.fitted(fit.rules);
        if let Some(fault) = fit.fault(guard).filter(|_| in_force.rules.is_empty()) {
            return Err(fault);
        }
        let target = ServedTarget { guard, install, served, versions: fit.versions };
        let off = guard
            .rules
            .iter()
            .map(|rule| rule.name.clone())
            .filter(|name| in_force.rules.iter().all(|it| it.name != *name));
        let mut registration = Self { rules_off: off.collect(), ..Self::default() };
        for phase in Phase::ALL {
            let rules: Vec<_> = in_force.rules.iter().filter(|rule| rule.phase == phase).collect();
            for (suffix, (rules, policy)) in
                ["status", "quiet"].into_iter().zip(by_policy(rules, guard.common.failure_policy))
            {
                let requests = Requests::of(&rules, served.custom);
                let prefilter = prefilter::compile(&rules, &requests.scopes(served));
                // All is joined into one condition, because the API server evaluates each of several even after one is false.
                let may_violate = cel::all(
                    [prefilter.expression]
                        .into_iter()
                        .chain(prefilter::more_than_finalizers(&rules))
                        .chain(guard.not_exempt()),
                );
                let detail = fit.rules.with_only_quiet(suffix == "quiet").detail(&served.shape());
                let route = Route::Guard(GuardRoute::new::<StatusGuard>(reference.clone(), phase, Some(detail)));
                let entry = Entry::new(phase, &format!("{}.{suffix}", guard.common.name), route, policy);
                registration.entries.push(target.entry(entry, requests).only_if("prefilter", may_violate));
                registration.unfiltered_rules.extend(prefilter.unfiltered);
            }
        }
        // Stripping has its own entry, which is called last so that every guard on the resource reads the annotations
        // first. Its failure policy is Ignore, so that an exempt write that has them goes on while the webhook is down.
        if guard.rules.iter().any(|rule| rule.check.reads_client_metadata()) {
            let entry = Entry::new(
                Phase::Mutating,
                &format!("{}.strip", guard.common.name),
                Route::Strip,
                FailurePolicy::Ignore,
            );
            let is_present = |key| cel::optional("object", &["metadata", "annotations", key]) + ".hasValue()";
            let present = cel::any(REQUEST_ANNOTATIONS.map(is_present));
            registration.entries.push(
                target.entry(entry, Requests { create: true, main: true, status: true }).only_if("annotated", present),
            );
        }
        Ok(registration)
    }
}

/// Splits one phase's rules by their failure policy, which for `quiet` is always Ignore. Each part gets an entry.
///
/// The first entry judges by all rules of the phase, so that the others see what `quiet` has repaired. A second one
/// judges by `quiet` alone: judging a write twice by a rule that drops would discard what the first drop has kept.
fn by_policy(rules: Vec<&Rule>, policy: FailurePolicy) -> Vec<(Vec<&Rule>, FailurePolicy)> {
    let (closed, open) = rules.into_iter().partition(|rule| policy == FailurePolicy::Fail && !rule.is_quiet());
    let mut parts: Vec<(Vec<_>, _)> = vec![(closed, FailurePolicy::Fail), (open, FailurePolicy::Ignore)];
    parts.retain(|(rules, _)| !rules.is_empty());
    parts
}

/// The requests that can violate some rules, in a version with a status subresource.
#[derive(Clone, Copy)]
struct Requests {
    create: bool,
    /// An update of the main resource.
    main: bool,
    /// An update of `/status`.
    status: bool,
}

impl Requests {
    fn of(rules: &[&Rule], custom: bool) -> Self {
        let roots = || rules.iter().flat_map(|rule| rule.triggers()).map(crate::path::Path::root);
        let create = rules.iter().any(|rule| rule.check.judges_creates());
        // An annotation can come through either endpoint, and a rule without a path judges any change.
        let both = rules.iter().any(|rule| rule.triggers().is_empty() || rule.check.reads_client_metadata());
        Self {
            create,
            main: both || roots().any(|root| root != "status"),
            status: both || roots().any(|root| root == "status" || (root == "metadata" && !custom)),
        }
    }

    /// The scopes of the updates that an entry for these requests takes.
    fn scopes(self, served: &Served) -> Vec<WriteScope> {
        let any = |has: bool| served.versions.iter().any(|version| version.status_subresource == has);
        let status = if served.custom { WriteScope::CustomStatus } else { WriteScope::BuiltInStatus };
        let taken = [
            (WriteScope::Whole, any(false)),
            (WriteScope::Main, any(true) && (self.main || any(false))),
            (status, any(true) && self.status),
        ];
        taken.into_iter().filter(|(_, taken)| *taken).map(|(scope, _)| scope).collect()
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
    fn entry(&self, mut entry: Entry, requests: Requests) -> Entry {
        let spec = &self.guard.spec;
        let main = spec.target.resource.as_str();
        let status = format!("{}/status", spec.target.resource);
        let all: Vec<_> = self.versions.iter().map(|version| version.name.as_str()).collect();
        // Versions may differ in whether they have the subresource, and none may be a way around the guard. A write to
        // `/status` can only be converted to a version that has it.
        let any_without_subresource = self.served.versions.iter().any(|version| !version.status_subresource);
        let shape = self.served.shape();
        let mut with_subresource: Vec<_> = shape.with_subresource.iter().map(String::as_str).collect();
        if with_subresource.iter().any(|version| all.contains(version)) {
            with_subresource.retain(|version| all.contains(version));
        }
        for (wanted, versions, resource, operation) in [
            (requests.create, &all, main, "CREATE"),
            (requests.main || any_without_subresource, &all, main, "UPDATE"),
            (requests.status, &with_subresource, &status, "UPDATE"),
        ] {
            if wanted && !versions.is_empty() {
                entry = entry.on(&spec.target.group, versions, &[resource], &[operation]);
            }
        }
        entry.selecting(self.install, spec.namespace_selector.as_ref(), spec.object_selector.as_ref())
    }
}

impl Shape {
    /// What a write can change, given the version that the client used and whether it wrote to `/status`.
    pub fn scope_of(&self, version: &str, on_status: bool) -> WriteScope {
        match (on_status, self.custom) {
            (true, true) => WriteScope::CustomStatus,
            (true, false) => WriteScope::BuiltInStatus,
            (false, _) if self.with_subresource.iter().any(|with_subresource| with_subresource == version) => {
                WriteScope::Main
            }
            (false, _) => WriteScope::Whole,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        json::{items, text},
        path::Schema,
        registration::{Cause, Endpoint},
        status::testing::{compile, guard},
    };

    /// A custom resource with these versions, each of which has a status subresource or not.
    fn served(versions: &[(&str, bool)]) -> Served {
        let version = |&(name, status_subresource): &(&str, bool)| ServedVersion {
            name: name.to_owned(),
            status_subresource,
            schema: Schema::default(),
        };
        Served { custom: true, versions: versions.iter().map(version).collect(), ..Served::default() }
    }

    fn entries(guard: &Guard, served: &Served) -> Vec<Value> {
        let install = Install { namespace: "fencepost".into(), controller: "controller".into() };
        let reference = GuardRef { name: "test".into(), uid: "uid".into(), generation: 1 };
        let registration = Registration::of_status_guard(guard, &reference, served, &install).unwrap();
        let endpoint = Endpoint::Service("webhook".into());
        registration.entries.iter().map(|entry| entry.render(&install, &endpoint, None)).collect()
    }

    /// The requests that an entry takes, such as `UPDATE widgets/status v1`.
    fn requests(entry: &Value) -> String {
        let request = |rule: &Value| {
            let words = ["operations", "resources", "apiVersions"].iter().flat_map(|field| items(&rule[field]));
            words.map(text).collect::<Vec<_>>().join(" ")
        };
        items(&entry["rules"]).iter().map(request).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_guard_is_judged_in_the_served_versions_that_can_hold_its_paths() {
        let mut two = served(&[("v1", true), ("v2", true)]);
        for (version, field) in two.versions.iter_mut().zip(["old", "new"]) {
            version.schema.root = json!({"type": "object", "properties": {"both": {}, field: {}}});
        }
        for (served, named, path, expected) in [
            (&two, "", "/both", Ok("v1 v2")),
            (&two, "v2", "/both", Ok("v2")),
            (&two, "", "/new", Ok("v2")),
            (&two, "v1, v2", "/new", Err(Cause::PathNotInSchema)),
            (&two, "", "/neither", Err(Cause::PathNotInSchema)),
            (&two, "v3", "/both", Err(Cause::TargetNotServed)),
            (&Served::default(), "", "/both", Err(Cause::TargetNotServed)),
        ] {
            let rules = format!("rules: [{{name: a, freeze: {{path: {path}}}}}]");
            let guard = compile(&format!("target: {{resource: widgets, versions: [{named}]}}\n{rules}")).unwrap();
            let names = |found: Vec<&ServedVersion>| found.iter().map(|it| &*it.name).collect::<Vec<_>>().join(" ");
            let found = served.versions_for(&guard).map(names).map_err(|not_ready| not_ready.cause);
            assert_eq!(found, expected.map(str::to_owned), "{path} in [{named}]");
        }
    }

    #[test]
    fn an_entry_takes_only_the_requests_that_can_violate_its_rules() {
        let main = "UPDATE widgets v1";
        let status = "UPDATE widgets/status v1";
        for (rule, custom, expected) in [
            ("freeze: {path: /status/a}", true, vec![status]),
            ("freeze: {path: /spec/a}", true, vec![main]),
            ("freeze: {path: /metadata/labels}", true, vec![main]),
            ("freeze: {path: /metadata/labels}", false, vec![main, status]),
            ("claim: {path: /status/a, approved: /spec/a}", true, vec![main, status]),
            ("leader: {lease: {namespace: a, name: b}}, when: [{users: [a]}]", true, vec![main, status]),
            ("fence: {}", true, vec!["CREATE widgets v1", main, status]),
        ] {
            let served = Served { custom, ..served(&[("v1", true)]) };
            assert_eq!(requests(&entries(&guard(rule), &served)[0]), expected.join(", "), "{rule}");
        }
    }

    #[test]
    fn no_version_is_a_way_around_a_rule_on_the_status() {
        for (v1, v2, expected) in [
            (true, true, "UPDATE widgets/status v1"),
            (false, false, "UPDATE widgets v1"),
            (true, false, "UPDATE widgets v1, UPDATE widgets/status v1"),
            (false, true, "UPDATE widgets v1, UPDATE widgets/status v2"),
        ] {
            let spec = "target: {resource: widgets, versions: [v1]}\nrules: [{name: a, freeze: {path: /status/a}}]";
            let entries = entries(&compile(spec).unwrap(), &served(&[("v1", v1), ("v2", v2)]));
            assert_eq!(requests(&entries[0]), expected);
        }
    }

    #[test]
    fn there_is_an_entry_for_each_phase_with_rules_and_one_to_strip_annotations() {
        let judge = "test.status.fencepost.dev Fail";
        let strip = "test.strip.fencepost.dev Ignore";
        let lenient = "test.status.fencepost.dev Ignore";
        let quiet = "test.quiet.fencepost.dev Ignore";
        for (rules, expected) in [
            ("{name: a, generation: {}}", vec![judge]),
            ("{name: a, generation: {}}, {name: b, generation: {}, action: Drop}", vec![judge, judge]),
            ("{name: a, fence: {}}", vec![judge, strip]),
            ("{name: a, quiet: {paths: [/status/t]}}", vec![lenient]),
            ("{name: a, quiet: {paths: [/status/t]}}, {name: b, generation: {}}", vec![lenient, judge]),
            ("{name: a, quiet: {paths: [/status/t]}}, {name: b, fence: {}}", vec![judge, quiet, strip]),
            ("{name: a, quiet: {paths: [/status/t]}, action: Warn}, {name: b, generation: {}}", vec![judge, quiet]),
        ] {
            let entries = entries(&compile(&format!("rules: [{rules}]")).unwrap(), &served(&[("v1", true)]));
            let describe = |entry: &Value| format!("{} {}", text(&entry["name"]), text(&entry["failurePolicy"]));
            assert_eq!(entries.iter().map(describe).collect::<Vec<_>>(), expected, "{rules}");
        }
    }

    #[test]
    fn the_condition_skips_exempt_writers_and_tests_the_subresource_only_if_every_version_has_it() {
        let spec = "exempt: {users: [velero]}\nrules: [{name: a, generation: {}}, {name: b, freeze: {path: /spec}}]";
        for v2 in [true, false] {
            let entries = entries(&compile(spec).unwrap(), &served(&[("v1", true), ("v2", v2)]));
            let condition = text(&entries[0]["matchConditions"][0]["expression"]);
            assert_eq!(condition.contains(cel::ON_STATUS), v2);
            assert!(condition.contains(&cel::not(&cel::writer_among(&["velero".to_owned()], &[]))), "{condition}");
            assert!(
                condition.contains(&cel::not(&cel::all([
                    cel::sent_by_override_manager(),
                    cel::may_override("statusguards", "test")
                ]))),
                "{condition}"
            );
        }
    }

    #[test]
    fn a_writes_scope_follows_from_its_version_and_endpoint() {
        for (custom, version, on_status, expected) in [
            (true, "v1", true, WriteScope::CustomStatus),
            (false, "v1", true, WriteScope::BuiltInStatus),
            (true, "v1", false, WriteScope::Main),
            (true, "v2", false, WriteScope::Whole),
        ] {
            assert_eq!(Shape { custom, with_subresource: vec!["v1".into()] }.scope_of(version, on_status), expected);
        }
    }
}
