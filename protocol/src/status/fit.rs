//! Which of a guard's rules fit its target's schema. A rule that reads a path that cannot exist is off, and so is
//! one that can never be violated. The others stay in force.

use std::collections::BTreeSet;

use super::{Guard, Rule};
use crate::{
    guard::Problem,
    json,
    path::{Path, Schema},
    registration::{Cause, NotReady, Served, ServedVersion, Shape},
};

/// These mark the parts of a URL's detail that hold a [`RuleFit`]. No version's name starts with a digit.
const OFF_PREFIX: &str = ".0x";
const QUOTED_PREFIX: &str = ".1x";

/// What the target's schema means for the rules of one generation of a guard. Each field has a bit for each of the at
/// most 64 rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleFit {
    off: u64,
    /// The rules whose repair must set its value as a string.
    quoted: u64,
}

fn bits(indices: impl IntoIterator<Item = usize>) -> u64 {
    indices.into_iter().fold(0, |bits, index| bits | (1 << index))
}

fn has(bits: u64, index: usize) -> bool {
    bits & (1 << index) != 0
}

impl RuleFit {
    /// Whether the guard is in force just as it is written.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Writes the detail of a StatusGuard's URL, such as `custom.v1`, or `custom.v1.0x4` if the third rule is off.
    pub(super) fn detail(self, shape: &Shape) -> String {
        let part = |prefix, bits| if bits == 0 { String::new() } else { format!("{prefix}{bits:x}") };
        format!("{shape}{}{}", part(OFF_PREFIX, self.off), part(QUOTED_PREFIX, self.quoted))
    }

    /// Reads the detail of a StatusGuard's URL.
    pub fn parse_detail(detail: &str) -> Option<(Shape, Self)> {
        fn split<'a>(text: &'a str, prefix: &str) -> Option<(&'a str, u64)> {
            let (rest, bits) = text.split_once(prefix).unwrap_or((text, "0"));
            Some((rest, u64::from_str_radix(bits, 16).ok()?))
        }
        let (rest, quoted) = split(detail, QUOTED_PREFIX)?;
        let (shape, off) = split(rest, OFF_PREFIX)?;
        Some((shape.into(), Self { off, quoted }))
    }
}

/// Why a rule is off in one version.
struct Misfit<'a> {
    /// The rule's place in `spec.rules`.
    index: usize,
    rule: &'a str,
    path: &'a Path,
    reason: Cause,
    /// A sentence that names the path.
    cause: String,
}

impl Misfit<'_> {
    fn is_among(&self, others: &[Misfit<'_>]) -> bool {
        others.iter().any(|other| other.rule == self.rule && other.path == self.path)
    }
}

fn off(misfits: &[Misfit<'_>]) -> u64 {
    bits(misfits.iter().map(|misfit| misfit.index))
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
        let problem = |misfit: Misfit<'_>| Problem::new(format!("spec.rules[{}]", misfit.index), misfit.cause);
        self.misfits(None, schema).into_iter().map(problem).collect()
    }

    /// Works out what the schema means for each rule. It returns `None` if the target is not served.
    pub fn rule_fit(&self, served: &Served) -> Option<RuleFit> {
        Some(self.fit(served).ok()?.rules)
    }

    /// The guard that judges writes, which lacks the rules that are off.
    #[must_use]
    pub fn fitted(&self, fit: RuleFit) -> Self {
        self.with_rules(|index, rule| {
            (!has(fit.off, index)).then(|| Rule { sets_string: has(fit.quoted, index), ..rule.clone() })
        })
    }

    /// Whether an edit from `old` can change which rules are off. If not, it needs no look-up.
    pub fn may_fit_differently(&self, old: &Self) -> bool {
        fn paths(guard: &Guard) -> Vec<(&str, Vec<&Path>, Option<&str>)> {
            guard
                .rules
                .iter()
                .map(|rule| (rule.name.as_str(), rule.reads().collect(), rule.sets().map(|(_, text)| text)))
                .collect()
        }
        self.spec.target != old.spec.target || paths(self) != paths(old)
    }

    /// Refuses an edit from `old` that would turn a rule off, and otherwise returns its warnings. `served` is this
    /// guard's target.
    pub fn check_edit(&self, old: &Self, served: &Served) -> Result<Vec<String>, Vec<Problem>> {
        let same_resource = self.spec.target.to_string() == old.spec.target.to_string();
        let before = if same_resource { old.fit(served).map(|fit| fit.misfits) } else { Ok(Vec::new()) };
        let after = match self.fit(served) {
            Ok(fit) => fit.misfits,
            Err(fault) if before.is_ok() && !served.versions.is_empty() => {
                let message = format!("every rule would be off. {}", fault.message);
                return Err(vec![Problem::new("spec.target.versions", message)]);
            }
            // The CRD may be yet to come.
            Err(fault) => return Ok(vec![format!("every rule is off. {}", fault.message)]),
        };
        let (mut problems, mut warnings) = (Vec::new(), Vec::new());
        for misfit in after {
            let (rule, cause) = (misfit.rule, &misfit.cause);
            if before.as_ref().is_ok_and(|before| !misfit.is_among(before)) {
                let message = format!("rule {rule:?} would be off: {cause}. Correct the path, or apply the CRD first");
                problems.push(Problem::new(format!("spec.rules[{}]", misfit.index), message));
            } else {
                warnings.push(warning(&format!("rule {rule:?} is still off: {cause}")));
            }
        }
        if problems.is_empty() { Ok(warnings) } else { Err(problems) }
    }

    /// Warns of each rule that a change to the target's CRD turns off. A new CRD has no `before`.
    pub fn warnings_for_crd(&self, before: Option<&Served>, after: &Served) -> Vec<String> {
        let guard = format!("StatusGuard {:?}", self.name);
        let before = before.and_then(|served| self.fit(served).ok());
        match self.fit(after) {
            Ok(fit) => {
                let known = before.map(|fit| fit.misfits).unwrap_or_default();
                let describe = |misfit: &Misfit<'_>| {
                    warning(&format!("this CRD turns off rule {:?} of {guard}: {}", misfit.rule, misfit.cause))
                };
                fit.misfits.iter().filter(|misfit| !misfit.is_among(&known)).map(describe).collect()
            }
            Err(fault) if before.is_some() => {
                vec![warning(&format!("this CRD turns off every rule of {guard}. {}", fault.message))]
            }
            Err(_) => Vec::new(),
        }
    }

    /// Fails if the target, or a version that the guard lists, is not served.
    pub(super) fn fit<'g, 's: 'g>(&'g self, served: &'s Served) -> Result<Fit<'g, 's>, NotReady> {
        let versions = self.candidate_versions(served)?;
        let misfits_in = |version: &'s ServedVersion| self.misfits(Some(&version.name), &version.schema);
        let misfits = if self.spec.target.versions.is_empty() {
            // The version that keeps the most rules in force decides.
            let each = versions.iter().copied().map(misfits_in);
            each.min_by_key(|misfits| off(misfits).count_ones()).unwrap_or_default()
        } else {
            versions.iter().copied().flat_map(misfits_in).collect()
        };
        let off = off(&misfits);
        let holds_the_rest = |version: &&'s ServedVersion| misfits_in(version).iter().all(|it| has(off, it.index));
        let versions: Vec<_> = versions.into_iter().filter(holds_the_rest).collect();
        let must_quote = |rule: &Rule| versions.iter().any(|version| rule.must_quote(&version.schema) == Ok(true));
        let quoted = bits(self.rules.iter().enumerate().filter(|(_, rule)| must_quote(rule)).map(|(index, _)| index));
        Ok(Fit { versions, rules: RuleFit { off, quoted }, misfits })
    }

    /// The versions that the guard lists, or all that are served if it lists none.
    fn candidate_versions<'s>(&self, served: &'s Served) -> Result<Vec<&'s ServedVersion>, NotReady> {
        let target = &self.spec.target;
        let not_served = |message| Err(NotReady { cause: Cause::TargetNotServed, message });
        let names: Vec<_> = served.versions.iter().map(|version| version.name.as_str()).collect();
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
        Ok(served.versions.iter().filter(listed).collect())
    }

    fn misfits(&self, version: Option<&str>, schema: &Schema) -> Vec<Misfit<'_>> {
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
            if let Some((path, why)) = rule.can_never_fire() {
                add(path, Cause::RuleCannotFire, why);
            }
        }
        misfits
    }
}

impl Fit<'_, '_> {
    /// Names each rule that is off, with its path and the cause. It returns `None` if every rule is in force.
    pub(super) fn fault(&self, guard: &Guard) -> Option<NotReady> {
        let cause = self.misfits.first()?.reason;
        let names: BTreeSet<_> = self.misfits.iter().map(|misfit| misfit.rule).collect();
        // The names come first, because a condition's message is cut if it is long.
        let summary = if names.len() == guard.rules.len() {
            "Every rule is off.".to_owned()
        } else {
            format!("These rules are off, and the others are in force: {}.", Vec::from_iter(names).join(", "))
        };
        let causes: Vec<_> = self.misfits.iter().map(|it| format!("Rule {:?}: {}.", it.rule, it.cause)).collect();
        let message = format!(
            "{summary} {} Correct the path, remove the rule, or add the field to {}.",
            causes.join(" "),
            guard.spec.target
        );
        Some(NotReady { cause, message })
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

/// A warning is sent as a header, and a path may hold any character.
fn warning(text: &str) -> String {
    json::one_line(text, 500)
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
        Served { custom: true, versions: versions.iter().enumerate().map(version).collect() }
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
            let (guard, served) = (guard(listed, "abc"), served(&schemas));
            let fit = guard.fit(&served).unwrap();
            let versions: Vec<_> = fit.versions.iter().map(|version| version.name.as_str()).collect();
            assert_eq!((fit.rules.off, &*versions.join(" ")), (off, judged_in), "{schemas:?} [{listed}]");
        }
    }

    #[test]
    fn a_detail_names_only_the_rules_that_the_schema_affects() {
        let shape = Shape { custom: true, split: vec!["v1".into()] };
        for (off, quoted, detail) in [
            (0, 0, "custom.v1"),
            (4, 0, "custom.v1.0x4"),
            (0, 2, "custom.v1.1x2"),
            (1 << 63, 1, "custom.v1.0x8000000000000000.1x1"),
        ] {
            assert_eq!(RuleFit { off, quoted }.detail(&shape), detail);
            assert_eq!(RuleFit::parse_detail(detail), Some((shape.clone(), RuleFit { off, quoted })));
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
            let checked = guard(new.0, new.1).check_edit(&guard(old.0, old.1), &served(schemas));
            let found = checked.as_ref().map(Vec::len).map_err(|problems| problems[0].field.as_str());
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
            let warnings = guard("", "ab").warnings_for_crd(before.map(|it| served(&[it])).as_ref(), &served(after));
            assert_eq!(warnings.len(), usize::from(expected.is_some()), "{warnings:?}");
            assert!(expected.is_none_or(|text| warnings[0].contains(text)), "{warnings:?}");
        }
    }
}
