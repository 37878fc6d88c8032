//! `fencepost check`

mod cases;
mod child_case;
mod guards;
mod metadata;
mod replay;
mod status_case;
mod write;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::Args;
use fencepost_protocol::User;
use serde::Serialize;

use self::guards::Guards;
use crate::{
    files,
    ui::{
        output::{self, Line, Output, Tone},
        show_values::ShowValues,
    },
};

/// Validate guards, judge a write or a recording, or run test cases. Needs no cluster
///
/// A write is judged as under Enforce, whatever the guard's mode. Exits with 1 for a violation or a failed case, and
/// with 2 for an invalid guard or if nothing could be judged.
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
    /// Recordings, to list the writes in them that the guards would have refused. - is standard input
    #[arg(long, num_args = 1.., value_name = "FILE")]
    replay: Vec<PathBuf>,
    /// Files or folders with the CRD of a target or of a ChildGuard's owner, to check paths against and to tell
    /// whether it has a status subresource
    #[arg(long, value_name = "FILE")]
    crd: Vec<PathBuf>,
    /// With --replay, print free text from objects as it is. It may hold passwords [default: a mark such as <3f9a1c>]
    #[arg(long, requires = "replay")]
    show_values: bool,
}

#[derive(Default, Serialize)]
struct CheckReport {
    valid: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writes: Vec<write::Judgement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cases: Vec<cases::CaseReport>,
    #[serde(flatten)]
    replay: Option<replay::Replay>,
}

impl Check {
    pub(crate) fn run(self, namespace: Option<&str>, output: &Output) -> Result<ExitCode> {
        let crds = files::read_crds(&self.crd)?;
        let mut report = CheckReport::default();
        let mut guards = Guards::default();
        let mut suites = Vec::new();
        let mut errors = Vec::new();
        for document in files::read(&self.files)? {
            if cases::is_suite(&document) {
                suites.push(document);
                continue;
            }
            if document.is_foreign() {
                continue;
            }
            match guards.add(&document, &crds) {
                Ok(warnings) => {
                    let names = [&document.value["kind"], &document.value["metadata"]["name"]];
                    report.valid.push(names.map(|text| text.as_str().unwrap_or_default()).join(" "));
                    report.warnings.extend(warnings.iter().map(|text| format!("{}: {text}", document.place("spec"))));
                }
                Err(error) => errors.push(error.to_string()),
            }
        }
        ensure!(errors.is_empty(), errors.join("\n"));
        ensure!(!report.valid.is_empty() || !suites.is_empty(), "there is no guard and no test case in these files");
        ensure!(crds.is_empty() || guards.use_any(&crds), "no guard targets a CRD of --crd: check spec.target");
        for suite in &suites {
            report.cases.extend(cases::run(suite, &guards, &crds)?);
        }
        if let Some((old, new)) = self.old.as_ref().zip(self.new.as_ref()) {
            let user = User { username: self.user.unwrap_or_default(), groups: self.groups, ..User::default() };
            report.writes =
                write::judge(&guards.status, &crds, &files::read_one(old)?, files::read_one(new)?.value, user)?;
        }
        if !self.replay.is_empty() {
            let marker = ShowValues { show_values: self.show_values }.marker()?;
            report.replay = Some(replay::run(&guards, &crds, &self.replay, namespace, marker, output)?);
        }
        output.emit(&report, report.lines()?)?;
        let violated = report.writes.iter().any(write::Judgement::is_violated)
            || report.replay.as_ref().is_some_and(replay::Replay::is_violated);
        let is_fine = !violated && !report.cases.iter().any(cases::CaseReport::failed);
        if is_fine {
            report.require_a_verdict()?;
        }
        Ok(output::exit(is_fine))
    }
}

impl CheckReport {
    /// Fails if something that was asked for was not judged at all, since no violation would then look like good news.
    fn require_a_verdict(&self) -> Result<()> {
        let why = "since that takes live reads";
        ensure!(
            self.writes.is_empty() || self.writes.iter().any(write::Judgement::is_judged),
            "no rule was judged, {why}"
        );
        ensure!(
            self.cases.is_empty() || self.cases.iter().any(cases::CaseReport::is_judged),
            "no case was judged, {why}"
        );
        let is_interrupted = self.replay.as_ref().is_some_and(replay::Replay::is_interrupted);
        ensure!(!is_interrupted, "the rest of the recording was not judged");
        Ok(())
    }

    fn lines(&self) -> Result<Vec<Line>> {
        let mut lines: Vec<_> = self.valid.iter().map(|guard| Line(Tone::Good, "valid", guard.clone())).collect();
        lines.extend(self.warnings.iter().map(|text| Line(Tone::Doubt, "warning", text.clone())));
        for judgement in &self.writes {
            lines.extend(judgement.lines()?);
        }
        lines.extend(cases::lines(&self.cases));
        lines.extend(self.replay.iter().flat_map(replay::Replay::lines));
        Ok(lines)
    }
}
