//! `quiet`: a timestamp that moves on its own is no change.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, Fault, Finding};
use crate::{
    cel,
    guard::{Action, Problem},
    path::{Entry, Fix, Match, Path, Sides},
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
        Ok(Box::new(Noise(paths.collect::<Result<_, _>>()?)))
    }
}

#[derive(Debug)]
struct Noise(Vec<Path>);

fn moved(found: Match<'_>) -> bool {
    found.value.old.is_some() && found.value.new.is_some() && found.value.differ()
}

fn entries(path: &Path, objects: Sides<'_>, wanted: impl Fn(Match<'_>) -> bool) -> BTreeSet<Entry> {
    let mut entries = BTreeSet::new();
    path.judge(objects, |found| entries.extend(wanted(found).then(|| found.entry.to_vec())));
    entries
}

impl Check for Noise {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<Finding<'_>> {
        let Sides { old: Some(old), new: Some(new) } = change.objects else { return Vec::new() };
        // The write without any of the noise shows which parents changed for another reason.
        let mut calm = new.clone();
        for path in &self.0 {
            path.fix(Fix::Restore, entries(path, change.objects, moved).into_iter().collect(), old, &mut calm);
        }
        let mut findings = Vec::new();
        for path in &self.0 {
            let busy = entries(path, Sides { old: Some(old), new: Some(&calm) }, |found| found.parent.differ());
            path.judge(change.objects, |found| {
                if moved(found) && !busy.contains(found.entry) {
                    let why = "nothing else changed with this value. Write it only when something does.";
                    findings.push(Finding::Fault(Fault::at(path, found, why.to_owned())));
                }
            });
        }
        findings
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        let moved = cel::any(self.0.iter().map(|path| builder.any_entry(path, "o != null && n != null")));
        builder.coarse(moved)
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
    fn each_parent_is_judged_without_any_of_the_noise() {
        let noise = |sent| {
            violated(
                "quiet: {paths: [/status/t, /status/l/(k)/t]}",
                "status: {t: 1, l: [{k: a, t: 1}, {k: b, t: 1}]}",
                sent,
            )
        };
        assert_eq!(noise("status: {t: 2, l: [{k: a, t: 2}, {k: b, t: 1}]}"), ["/status/t", "/status/l/(k=a)/t"]);
        assert_eq!(noise("status: {t: 2, l: [{k: a, t: 2}, {k: b, t: 2, news: 1}]}"), ["/status/l/(k=a)/t"]);
    }

    #[test]
    fn a_first_value_is_news() {
        assert_eq!(
            violated("quiet: {paths: [/status/beats/*]}", "status: {beats: {a: 1}}", "status: {beats: {a: 2, b: 2}}"),
            [""; 0]
        );
    }
}
