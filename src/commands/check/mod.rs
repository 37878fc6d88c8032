//! `fencepost check`

mod cases;
mod write;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use fencepost_protocol::{User, api::Problem, kinds::GUARD_KINDS, registration::Served, status::Guard};
use serde::Serialize;
use serde_json::Value;

use crate::{
    input::{self, Document},
    output::{self, Line, Output, Tone},
};

/// Validate guards, judge a write, or run test cases. Needs no cluster
///
/// A write is judged as under Enforce, whatever the guard's mode. Exits with 1 for a violation or a failed case, and
/// with 2 for an invalid guard.
#[derive(Args)]
pub(crate) struct Check {
    /// Guards and test cases: a file, a folder, or - for standard input
    #[arg(short, long = "filename", required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The stored object
    #[arg(long, requires = "new", value_name = "FILE")]
    old: Option<PathBuf>,
    /// The object as a client sends it
    #[arg(long, requires = "old", value_name = "FILE")]
    new: Option<PathBuf>,
    /// Who sends it
    #[arg(long, requires = "old", value_name = "NAME")]
    user: Option<String>,
    /// A group that the sender is in
    #[arg(long = "group", requires = "old", value_name = "NAME")]
    groups: Vec<String>,
    /// The target's CRD, to check paths against and to tell whether it has a status subresource
    #[arg(long, value_name = "FILE")]
    crd: Vec<PathBuf>,
}

#[derive(Default, Serialize)]
struct Report {
    valid: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writes: Vec<write::Judgement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cases: Vec<cases::CaseReport>,
}

impl Check {
    pub(crate) fn run(self, output: &Output) -> Result<ExitCode> {
        let crds = input::read(&self.crd)?;
        if let Some(other) = crds.iter().find(|crd| crd.value["kind"] != "CustomResourceDefinition") {
            bail!("{}: --crd takes only CustomResourceDefinitions", other.place("kind"));
        }
        let (mut report, mut guards, mut suites, mut errors) = (Report::default(), Vec::new(), Vec::new(), Vec::new());
        for document in input::read(&self.files)? {
            if cases::is_suite(&document) {
                suites.push(document);
                continue;
            }
            let written = document.value["kind"].as_str().unwrap_or_default();
            let valid = match GUARD_KINDS.iter().find(|kind| kind.resource().kind == written) {
                // Only these judge writes and cases, and have paths to check against a CRD.
                Some(_) if written == "StatusGuard" => {
                    status_guard(&document, &crds).map(|guard| guards.push(guard.enforcing()))
                }
                Some(kind) => {
                    let guard = kind.compile_file(&document.value).map_err(|problems| document.error(&problems));
                    guard.map(|guard| {
                        report
                            .warnings
                            .extend(guard.warnings().iter().map(|text| format!("{}: {text}", document.place("spec"))));
                    })
                }
                None if is_foreign(&document.value) => continue,
                None => Err(anyhow!("{}: kind must be {}", document.place("kind"), kind_names().join(" or "))),
            };
            match valid {
                Ok(()) => report.valid.push(
                    [&document.value["kind"], &document.value["metadata"]["name"]]
                        .map(|text| text.as_str().unwrap_or_default())
                        .join(" "),
                ),
                Err(error) => errors.push(error.to_string()),
            }
        }
        ensure!(errors.is_empty(), errors.join("\n"));
        ensure!(!report.valid.is_empty() || !suites.is_empty(), "there is no guard and no test case in these files");
        ensure!(
            crds.is_empty() || guards.iter().any(|guard| crd_of(guard, &crds).is_some()),
            "no guard targets a CRD of --crd: check spec.target"
        );
        for suite in &suites {
            report.cases.extend(cases::run(suite, &guards)?);
        }
        if let Some((old, new)) = self.old.as_ref().zip(self.new.as_ref()) {
            let user = User { username: self.user.unwrap_or_default(), groups: self.groups, ..User::default() };
            report.writes = write::judge(&guards, &crds, &input::read_one(old)?, input::read_one(new)?.value, user)?;
        }
        output.emit(&report, report.lines()?)?;
        let violated = report.writes.iter().any(write::Judgement::is_violated);
        Ok(output::exit(!violated && !report.cases.iter().any(cases::CaseReport::failed)))
    }
}

fn kind_names() -> Vec<String> {
    GUARD_KINDS.iter().map(|kind| kind.resource().kind).collect()
}

/// Whether an object belongs to another API, and is not a guard with a mistake in its first two lines.
fn is_foreign(object: &Value) -> bool {
    let (Some(kind), Some(api_version)) = (object["kind"].as_str(), object["apiVersion"].as_str()) else {
        return false;
    };
    !api_version.starts_with("fencepost") && !kind_names().iter().any(|name| name.eq_ignore_ascii_case(kind))
}

fn crd_of<'a>(guard: &Guard, crds: &'a [Document]) -> Option<&'a Value> {
    crds.iter().map(|crd| &crd.value).find(|crd| crd["metadata"]["name"] == guard.spec().target.to_string())
}

fn status_guard(document: &Document, crds: &[Document]) -> Result<Guard> {
    let guard = document.status_guard()?;
    let Some(served) = crd_of(&guard, crds).map(Served::of_crd) else { return Ok(guard) };
    let Err(fault) = served.versions_for(&guard) else {
        return Ok(guard.fitted(guard.rule_fit(&served).unwrap_or_default()));
    };
    let problems = served
        .versions
        .iter()
        .map(|version| guard.check_paths(&version.schema))
        .filter(|problems| !problems.is_empty())
        .min_by_key(Vec::len);
    Err(document
        .error(&problems.unwrap_or_else(|| vec![Problem { field: "spec.target".to_owned(), message: fault.message }])))
}

impl Report {
    fn lines(&self) -> Result<Vec<Line>> {
        let mut lines: Vec<_> = self.valid.iter().map(|guard| Line(Tone::Good, "valid", guard.clone())).collect();
        lines.extend(self.warnings.iter().map(|text| Line(Tone::Doubt, "warning", text.clone())));
        for judgement in &self.writes {
            lines.extend(judgement.lines()?);
        }
        lines.extend(cases::lines(&self.cases));
        Ok(lines)
    }
}
