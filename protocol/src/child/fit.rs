//! How a ChildGuard fits what the API server serves. A rule that reads a path that cannot exist is off alone.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    str::FromStr,
};

use super::{Guard, OwnerResource, guard::Rule, predicate::Role};
use crate::{
    guard::{Problem, Target},
    registration::{Cause, Misfit, NotReady, RuleSet, Served, ServedVersion},
};

/// What the controller has looked up for one generation of a guard, and a review does not say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fit {
    /// How the owner is served.
    pub owner: OwnerResource,
    off: RuleSet,
}

impl From<OwnerResource> for Fit {
    /// Takes every rule to be in force.
    fn from(owner: OwnerResource) -> Self {
        Self { owner, off: RuleSet::default() }
    }
}

/// A fit is the detail of a ChildGuard's URL, as in `v1.database.namespaced.0`.
impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OwnerResource { version, kind, namespaced } = &self.owner;
        let scope = if *namespaced { "namespaced" } else { "cluster" };
        write!(f, "{version}.{}.{scope}.{}", kind.to_ascii_lowercase(), self.off)
    }
}

impl FromStr for Fit {
    type Err = ();

    fn from_str(detail: &str) -> Result<Self, ()> {
        match detail.split('.').collect::<Vec<_>>()[..] {
            [version, kind, scope, off] if crate::names::is_label(version) => Ok(Self {
                owner: OwnerResource { version: version.into(), kind: kind.into(), namespaced: scope == "namespaced" },
                off: off.parse().map_err(drop)?,
            }),
            _ => Err(()),
        }
    }
}

/// A [`Fit`], with what only registration needs.
pub(super) struct FullFit<'a> {
    pub(super) fit: Fit,
    /// The versions of the child in which writes are judged. The API server converts the others.
    pub(super) versions: Vec<&'a str>,
    pub(super) misfits: Vec<Misfit<'a>>,
}

impl Guard {
    /// Works out the fit. `served` has the target and the owner, under their display names.
    pub fn fit(&self, served: &HashMap<String, Served>) -> Result<Fit, NotReady> {
        Ok(self.full_fit(served)?.fit)
    }

    /// Finds the paths that cannot exist in `served`, which is the resource called `name`.
    pub fn check_paths(&self, name: &str, served: &Served) -> Vec<Problem> {
        self.misfits_in(name, served).iter().map(Misfit::problem).collect()
    }

    /// Finds what does not fit the resources in `served`, which may lack the target, the owner or both.
    pub fn check_against(&self, served: &HashMap<String, Served>) -> Vec<Problem> {
        let mut problems = Vec::new();
        let [children, owners] = [&self.spec.target, &self.owner].map(|target| served.get(&target.to_string()));
        for (field, target, found) in
            [("spec.target", &self.spec.target, children), ("spec.owner", &self.owner, owners)]
        {
            if let Some(Err(fault)) = found.map(|found| found.versions_of(target)) {
                problems.push(Problem::new(field, fault.message));
            }
        }
        if let Some((children, owners)) = children.zip(owners) {
            problems.extend(self.check_scopes(children, owners).err());
        }
        let by_name: BTreeMap<_, _> = served.iter().collect();
        problems.extend(by_name.into_iter().flat_map(|(name, served)| self.check_paths(name, served)));
        problems
    }

    pub(super) fn rules_in_force(&self, fit: &Fit) -> impl Iterator<Item = &Rule> + Clone {
        let off = fit.off;
        self.rules.iter().enumerate().filter(move |(index, _)| !off.contains(*index)).map(|(_, rule)| rule)
    }

    pub(super) fn full_fit<'a>(&'a self, served: &'a HashMap<String, Served>) -> Result<FullFit<'a>, NotReady> {
        let [children, owners] = [&self.spec.target, &self.owner].map(|target| Served::among(served, target));
        let (versions, mut misfits) = self.best_versions(Role::Child, children)?;
        let (owner_versions, owner_misfits) = self.best_versions(Role::Owner, owners)?;
        self.check_scopes(children, owners).map_err(|problem| NotReady::from(vec![problem]))?;
        misfits.extend(owner_misfits);
        let owner = OwnerResource {
            version: owner_versions[0].to_owned(),
            kind: owners.kind.clone(),
            namespaced: owners.namespaced,
        };
        Ok(FullFit { fit: Fit { owner, off: RuleSet::off(&misfits) }, versions, misfits })
    }

    pub(super) fn check_scopes(&self, children: &Served, owners: &Served) -> Result<(), Problem> {
        if owners.namespaced && !children.namespaced && !children.versions.is_empty() {
            let child = &self.spec.target;
            let owner = &self.owner;
            let why =
                format!("{child} have no namespace, so none can name one of {owner}: choose a cluster-scoped owner");
            return Err(Problem::new("spec.owner", why));
        }
        Ok(())
    }

    /// Says why rules are off in `served`, which is the resource called `name`. It is silent if that is not served.
    pub(super) fn misfits_in<'a>(&'a self, name: &str, served: &'a Served) -> Vec<Misfit<'a>> {
        let roles = [Role::Child, Role::Owner].into_iter().filter(|role| self.target_of(*role).to_string() == name);
        roles.filter_map(|role| self.best_versions(role, served).ok()).flat_map(|(_, misfits)| misfits).collect()
    }

    fn target_of(&self, role: Role) -> &Target {
        if role == Role::Owner { &self.owner } else { &self.spec.target }
    }

    /// Finds the versions that keep the most rules in force, of which there is at least one, and why the others are off.
    fn best_versions<'a>(
        &'a self,
        role: Role,
        served: &'a Served,
    ) -> Result<(Vec<&'a str>, Vec<Misfit<'a>>), NotReady> {
        let target = self.target_of(role);
        let misfits = |version: &ServedVersion| -> Vec<Misfit<'a>> {
            let paths = self
                .rules
                .iter()
                .enumerate()
                .flat_map(|(index, rule)| rule.paths(role).map(move |path| (index, rule, path)));
            let misfit = |(index, rule, path): (usize, &'a Rule, _)| {
                let why = version.schema.check(path).err()?;
                let cause = format!("{path} cannot exist in {target} {}, because {why}", version.name);
                Some(Misfit { index, rule: &rule.name, path, reason: Cause::PathNotInSchema, cause })
            };
            paths.filter_map(misfit).collect()
        };
        let versions = served.versions_of(target)?;
        let fewest = versions.iter().map(|version| misfits(version)).min_by_key(|misfits| RuleSet::off(misfits).len());
        let fewest = fewest.unwrap_or_default();
        let best = versions.into_iter().filter(|version| RuleSet::off(&misfits(version)) == RuleSet::off(&fewest));
        Ok((best.map(|version| version.name.as_str()).collect(), fewest))
    }
}
