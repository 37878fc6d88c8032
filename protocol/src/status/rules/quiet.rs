//! `quiet`: a timestamp that moves on its own is no change.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, Failure, Finding};
use crate::{
    cel,
    guard::{Action, Problem},
    path::{Bindings, Fix, Match, Path, Sides},
    status::{Facts, expression::Builder, predicate::parse_path, write::Change},
};

/// Violated when these values are all that changed in their parent, as in a timestamp hot loop. They are restored. A
/// value that appears or disappears is a real change.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Quiet {
    /// The values, as JSON Pointers such as /status/conditions/(type)/lastTransitionTime.
    #[schemars(length(min = 1, max = 16), inner(length(max = 1024)))]
    paths: Vec<String>,
}

impl Quiet {
    pub(super) fn compile(&self) -> Compiled {
        if self.paths.is_empty() {
            return Err(Problem::new("paths", "give at least one"));
        }
        let paths = self.paths.iter().enumerate().map(|(index, path)| parse_path(&format!("paths[{index}]"), path));
        Ok(Box::new(QuietCheck(paths.collect::<Result<_, _>>()?)))
    }
}

#[derive(Debug)]
struct QuietCheck(Vec<Path>);

fn moved(found: Match<'_>) -> bool {
    found.value.old.is_some() && found.value.new.is_some() && found.value.differ()
}

fn entries(path: &Path, objects: Sides<'_>, wanted: impl Fn(Match<'_>) -> bool) -> BTreeSet<Bindings> {
    let mut entries = BTreeSet::new();
    path.walk_judged(objects, |found| {
        if wanted(found) {
            entries.insert(found.entry.to_vec());
        }
    });
    entries
}

impl Check for QuietCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<Finding<'_>> {
        let Sides { old: Some(old), new: Some(new) } = change.objects else { return Vec::new() };
        // With all of these values restored, a parent that still differs has changed for another reason.
        let mut restored = new.clone();
        for path in &self.0 {
            path.fix(Fix::Restore, entries(path, change.objects, moved).into_iter().collect(), old, &mut restored);
        }
        let mut findings = Vec::new();
        for path in &self.0 {
            let really_changed =
                entries(path, Sides { old: Some(old), new: Some(&restored) }, |found| found.parent.differ());
            path.walk_judged(change.objects, |found| {
                if moved(found) && !really_changed.contains(found.entry) {
                    let why = "nothing else changed with this value. Write it only when something does.";
                    findings.push(Finding::Failure(Failure::at(path, found, why.to_owned())));
                }
            });
        }
        findings
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        let moved = cel::any(self.0.iter().map(|path| builder.any_entry(path, "o != null && n != null")));
        builder.mark_unfiltered(moved)
    }

    fn reads_parent(&self) -> bool {
        true
    }

    fn paths(&self) -> &[Path] {
        &self.0
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Repair]
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::violated;

    #[test]
    fn each_parent_is_judged_with_all_quiet_values_restored() {
        let needless = |sent| {
            violated(
                "quiet: {paths: [/status/t, /status/l/(k)/t]}",
                "status: {t: 1, l: [{k: a, t: 1}, {k: b, t: 1}]}",
                sent,
            )
        };
        assert_eq!(needless("status: {t: 2, l: [{k: a, t: 2}, {k: b, t: 1}]}"), ["/status/t", "/status/l/(k=a)/t"]);
        assert_eq!(needless("status: {t: 2, l: [{k: a, t: 2}, {k: b, t: 2, news: 1}]}"), ["/status/l/(k=a)/t"]);
    }

    #[test]
    fn a_value_that_appears_is_a_real_change() {
        assert_eq!(
            violated("quiet: {paths: [/status/beats/*]}", "status: {beats: {a: 1}}", "status: {beats: {a: 2, b: 2}}"),
            [""; 0]
        );
    }
}
