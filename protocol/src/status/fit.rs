//! Which of a guard's rules fit its target's schema. A rule that reads a path that cannot exist is off, and so is
//! one that can never be violated. The others stay in force.

use super::{Guard, Rule, rules::check::JobNamespace};
use crate::{
    guard::Problem,
    path::{Path, Schema},
    registration::{Admission, Cause, Misfit, NotReady, RuleSet, Served, ServedVersion, Shape, warning},
};

/// These mark the parts of a URL's detail that hold a [`RuleFit`]. No version's name starts with a digit.
/// docs/architecture.md says how to read them.
const OFF_PREFIX: &str = ".0x";
const QUOTED_PREFIX: &str = ".1x";
const ONLY_QUIET_SUFFIX: &str = ".2quiet";

/// What the target's schema means for the rules of one generation of a guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleFit {
    off: RuleSet,
    /// The rules whose repair must set its value as a string.
    quoted: RuleSet,
    /// Whether the entry judges by the `quiet` rules alone.
    only_quiet: bool,
}

impl RuleFit {
    /// Whether the guard is in force just as it is written.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// The same fit, for an entry that judges by the `quiet` rules alone or by all.
    pub(super) fn with_only_quiet(self, only_quiet: bool) -> Self {
        Self { only_quiet, ..self }
    }

    /// The fit of the same entry for a later generation of its guard, whose own fit is `later`.
    #[must_use]
    pub fn updated(self, later: Self) -> Self {
        later.with_only_quiet(self.only_quiet)
    }

    /// Writes the detail of a StatusGuard's URL, such as `custom.v1`, or `custom.v1.0x4` if the third rule is off.
    pub(super) fn detail(self, shape: &Shape) -> String {
        let part = |prefix, rules| if rules == RuleSet::default() { String::new() } else { format!("{prefix}{rules}") };
        let only_quiet = if self.only_quiet { ONLY_QUIET_SUFFIX } else { "" };
        format!("{shape}{}{}{only_quiet}", part(OFF_PREFIX, self.off), part(QUOTED_PREFIX, self.quoted))
    }

    /// Reads the detail of a StatusGuard's URL.
    pub fn parse_detail(detail: &str) -> Option<(Shape, Self)> {
        fn split<'a>(text: &'a str, prefix: &str) -> Option<(&'a str, RuleSet)> {
            let (rest, rules) = text.split_once(prefix).unwrap_or((text, "0"));
            Some((rest, rules.parse().ok()?))
        }
        let (rest, only_quiet) = detail.strip_suffix(ONLY_QUIET_SUFFIX).map_or((detail, false), |rest| (rest, true));
        let (rest, quoted) = split(rest, QUOTED_PREFIX)?;
        let (shape, off) = split(rest, OFF_PREFIX)?;
        Some((shape.into(), Self { off, quoted, only_quiet }))
    }
}

/// How a guard fits what the API server serves.
pub(super) struct Fit<'g, 's> {
    /// The versions in which writes are judged. Each can hold the paths of every rule that is not off.
    pub(super) versions: Vec<&'s ServedVersion>,
    pub(super) rules: RuleFit,
    misfits: Vec<Misfit<'g>>,
}

impl Guard {
    /// Finds the paths that no object of this schema can hold.
    pub fn check_paths(&self, schema: &Schema) -> Vec<Problem> {
        self.misfits(None, schema, true).iter().map(Misfit::problem).collect()
    }

    /// Works out what the schema means for each rule. It returns `None` if the target is not served.
    pub fn rule_fit(&self, served: &Served) -> Option<RuleFit> {
        Some(self.fit(served).ok()?.rules)
    }

    /// The guard that judges writes, which lacks the rules that are off.
    #[must_use]
    pub fn fitted(&self, fit: RuleFit) -> Self {
        self.with_rules(|index, rule| {
            let is_judged = !fit.off.contains(index) && (rule.is_quiet() || !fit.only_quiet);
            is_judged.then(|| Rule { sets_string: fit.quoted.contains(index), ..rule.clone() })
        })
    }

    /// Whether an edit from `old` can change which rules are off. If not, it needs no look-up.
    pub(super) fn may_fit_differently(&self, old: &Self) -> bool {
        fn paths(guard: &Guard) -> Vec<(&str, Vec<&Path>, Option<&str>)> {
            guard
                .rules
                .iter()
                .map(|rule| (rule.name.as_str(), rule.reads().collect(), rule.sets().map(|(_, text)| text)))
                .collect()
        }
        self.spec.target != old.spec.target || paths(self) != paths(old)
    }

    /// Refuses an edit from `old` that would turn a rule off. `served` is this guard's target.
    pub(super) fn admit_edit(&self, old: &Self, served: &Served) -> Admission {
        let same_resource = self.spec.target.to_string() == old.spec.target.to_string();
        let before = if same_resource { old.fit(served).ok().map(|fit| fit.misfits) } else { Some(Vec::new()) };
        match self.fit(served) {
            Ok(after) => Misfit::admit(before.as_deref(), &after.misfits),
            Err(fault) if before.is_some() && !served.versions.is_empty() => {
                let message = format!("every rule would be off. {}", fault.message);
                Admission::Refuse(vec![Problem::new("spec.target.versions", message)])
            }
            Err(fault) => Admission::every_rule_off(&fault),
        }
    }

    /// Warns of each rule that a change to the target's CRD turns off. A new CRD has no `before`.
    pub(super) fn warn_of_crd(&self, before: Option<&Served>, after: &Served) -> Vec<String> {
        let guard = format!("StatusGuard {:?}", self.common.name);
        let before = before.and_then(|served| self.fit(served).ok());
        match self.fit(after) {
            Ok(after) => {
                Misfit::warn_of_crd(&guard, &before.map(|fit| fit.misfits).unwrap_or_default(), &after.misfits)
            }
            Err(fault) if before.is_some() => {
                vec![warning(&format!("this CRD turns off every rule of {guard}. {}", fault.message))]
            }
            Err(_) => Vec::new(),
        }
    }

    /// Fails if the target, or a version that the guard lists, is not served.
    pub(super) fn fit<'g, 's: 'g>(&'g self, served: &'s Served) -> Result<Fit<'g, 's>, NotReady> {
        let versions = served.versions_of(&self.spec.target)?;
        let misfits_in =
            |version: &'s ServedVersion| self.misfits(Some(&version.name), &version.schema, served.namespaced);
        let misfits = if self.spec.target.versions.is_empty() {
            // The version that keeps the most rules in force decides.
            let each = versions.iter().copied().map(misfits_in);
            each.min_by_key(|misfits| RuleSet::off(misfits).len()).unwrap_or_default()
        } else {
            versions.iter().copied().flat_map(misfits_in).collect()
        };
        let off = RuleSet::off(&misfits);
        let holds_the_rest = |version: &&'s ServedVersion| misfits_in(version).iter().all(|it| off.contains(it.index));
        let versions: Vec<_> = versions.into_iter().filter(holds_the_rest).collect();
        let must_quote = |rule: &Rule| versions.iter().any(|version| rule.must_quote(&version.schema) == Ok(true));
        let quoted =
            self.rules.iter().enumerate().filter(|(_, rule)| must_quote(rule)).map(|(index, _)| index).collect();
        Ok(Fit { versions, rules: RuleFit { off, quoted, only_quiet: false }, misfits })
    }

    fn misfits(&self, version: Option<&str>, schema: &Schema, is_namespaced: bool) -> Vec<Misfit<'_>> {
        let in_version = version.map(|version| format!(" in {version}")).unwrap_or_default();
        let mut misfits = Vec::new();
        for (index, rule) in self.rules.iter().enumerate() {
            let mut add = |path, reason, cause| misfits.push(Misfit { index, rule: &rule.name, path, reason, cause });
            for path in rule.reads() {
                if let Err(why) = schema.check(path) {
                    add(path, Cause::PathNotInSchema, format!("{path} cannot exist{in_version}, because {why}"));
                }
            }
            if let (Some((path, _)), Err(why)) = (rule.sets(), rule.must_quote(schema)) {
                add(path, Cause::PathNotInSchema, why);
            }
            if !is_namespaced && rule.check.reads_jobs() == Some(JobNamespace::Own) {
                let why = "the target has no namespace: set afterJob.namespace to the one that the Jobs run in";
                add(&rule.check.paths()[0], Cause::RuleCannotFire, why.to_owned());
            }
            if let Some((path, why)) = rule.can_never_fire() {
                add(path, Cause::RuleCannotFire, why);
            }
        }
        misfits
    }
}

impl Fit<'_, '_> {
    /// Names each rule that is off. It returns `None` if every rule is in force.
    pub(super) fn fault(&self, guard: &Guard) -> Option<NotReady> {
        Misfit::fault(&self.misfits, guard.rules.len())
    }
}

impl Served {
    /// The versions in which the guard's writes are judged. The API server converts the others. It fails if any rule
    /// is off.
    pub fn versions_for(&self, guard: &Guard) -> Result<Vec<&ServedVersion>, NotReady> {
        let fit = guard.fit(self)?;
        match fit.fault(guard) {
            Some(fault) => Err(fault),
            None => Ok(fit.versions),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::*;
    use crate::status::testing::compile;

    /// Serves `v1`, `v2` and so on. Each letter of a version's text is one of its fields.
    fn served(versions: &[&str]) -> Served {
        let version = |(index, fields): (usize, &&str)| {
            let properties: Map<String, Value> = fields.chars().map(|field| (field.to_string(), json!({}))).collect();
            let schema = Schema { root: json!({"type": "object", "properties": properties}), ..Schema::default() };
            ServedVersion { name: format!("v{}", index + 1), status_subresource: true, schema }
        };
        Served { custom: true, versions: versions.iter().enumerate().map(version).collect(), ..Served::default() }
    }

    /// Has a rule for each letter of `fields`, which is named after the field that it freezes.
    fn guard(versions: &str, fields: &str) -> Guard {
        let rules: Vec<_> = fields.chars().map(|it| format!("{{name: {it}, freeze: {{path: /{it}}}}}")).collect();
        compile(&format!("target: {{resource: widgets, versions: [{versions}]}}\nrules: [{}]", rules.join(", ")))
            .unwrap()
    }

    #[test]
    fn as_few_rules_as_possible_are_off() {
        for (schemas, listed, off, judged_in) in [
            (["abc", "abc"], "", 0b000, "v1 v2"),
            (["ab", "abc"], "", 0b000, "v2"),
            (["ac", "ac"], "", 0b010, "v1 v2"),
            (["a", "bc"], "", 0b001, "v2"),
            (["ab", "bc"], "", 0b100, "v1"),
            (["ab", "bc"], "v1, v2", 0b101, "v1 v2"),
        ] {
            let guard = guard(listed, "abc");
            let served = served(&schemas);
            let fit = guard.fit(&served).unwrap();
            let versions: Vec<_> = fit.versions.iter().map(|version| version.name.as_str()).collect();
            assert_eq!(
                (fit.rules.off.to_string(), &*versions.join(" ")),
                (format!("{off:x}"), judged_in),
                "{schemas:?} [{listed}]"
            );
        }
    }

    #[test]
    fn a_detail_names_only_the_rules_that_the_schema_affects() {
        let shape = Shape { custom: true, with_subresource: vec!["v1".into()] };
        for (off, quoted, detail) in [
            (None, None, "custom.v1"),
            (Some(2), None, "custom.v1.0x4"),
            (None, Some(1), "custom.v1.1x2"),
            (Some(2), Some(1), "custom.v1.0x4.1x2.2quiet"),
            (Some(63), Some(0), "custom.v1.0x8000000000000000.1x1"),
        ] {
            let [off, quoted] = [off, quoted].map(RuleSet::from_iter);
            let fit = RuleFit { off, quoted, only_quiet: detail.ends_with("quiet") };
            assert_eq!(fit.detail(&shape), detail);
            assert_eq!(RuleFit::parse_detail(detail), Some((shape.clone(), fit)));
        }
        assert_eq!(RuleFit::parse_detail("custom.0xz"), None);
    }

    #[test]
    fn an_edit_is_refused_only_for_what_it_turns_off() {
        for (old, new, schemas, expected) in [
            (("", "a"), ("", "ab"), &["ab"][..], Ok(0)),
            (("", "a"), ("", "ax"), &["ab"], Err("spec.rules[1]")),
            (("", "ax"), ("", "xab"), &["ab"], Ok(1)),
            (("", "ax"), ("", "axz"), &["ab"], Err("spec.rules[2]")),
            (("", "a"), ("", "ax"), &[], Ok(1)),
            (("", "a"), ("v9", "a"), &["a"], Err("spec.target.versions")),
            (("v9", "a"), ("v9", "ab"), &["a"], Ok(1)),
            (("", "ab"), ("v1", "ab"), &["a", "ab"], Err("spec.rules[1]")),
        ] {
            let checked = guard(new.0, new.1).admit_edit(&guard(old.0, old.1), &served(schemas));
            let found = match &checked {
                Admission::Allow(warnings) => Ok(warnings.len()),
                Admission::Refuse(problems) => Err(problems[0].field.as_str()),
                Admission::NeedsTargets => unreachable!(),
            };
            assert_eq!(found, expected, "{old:?} to {new:?}");
        }
    }

    #[test]
    fn a_crd_is_warned_only_of_what_it_turns_off() {
        for (before, after, expected) in [
            (Some("ab"), &["abc"][..], None),
            (Some("a"), &["ac"], None),
            (Some("ab"), &["a"], Some(r#"rule "b""#)),
            (None, &["a"], Some(r#"rule "b""#)),
            (Some("ab"), &[], Some("every rule")),
        ] {
            let warnings = guard("", "ab").warn_of_crd(before.map(|it| served(&[it])).as_ref(), &served(after));
            assert_eq!(warnings.len(), usize::from(expected.is_some()), "{warnings:?}");
            assert!(expected.is_none_or(|text| warnings[0].contains(text)), "{warnings:?}");
        }
    }
}
