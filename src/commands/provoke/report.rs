//! Counts what the operator did, and prints the findings at the end, where its own log cannot bury them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fencepost_analysis::{
    provoke::{Finding, Step},
    text::counted,
};
use serde_json::json;

use crate::ui::output::{self, Line, Output, Tone};

/// How many findings of one resource and rule keep their timelines. The rest are counted.
const TIMELINES: u64 = 3;

#[derive(Default)]
pub(super) struct Report {
    pub(super) requests: u64,
    pub(super) restarts: u64,
    /// The writes that the API server accepted.
    writes: u64,
    /// Those of a kind that has a guard.
    judged: u64,
    /// Those for which a read failed.
    unjudged: u64,
    findings: Vec<Finding>,
    /// By resource, symptom and rule.
    counts: BTreeMap<[String; 3], u64>,
    pub(super) notes: BTreeSet<String>,
    /// The first reason, for each resource, why a write was not judged.
    failures: BTreeMap<String, String>,
}

impl Report {
    pub(super) fn note(&mut self, text: String) {
        self.notes.insert(text);
    }

    /// Counts a write that has landed, with its findings or the reason why it could not be judged.
    pub(super) fn count(&mut self, resource: &str, findings: Result<Option<Vec<Finding>>>) {
        self.writes += 1;
        let findings = findings.unwrap_or_else(|error| {
            self.unjudged += 1;
            self.failures.entry(resource.to_owned()).or_insert_with(|| format!("{error:#}"));
            None
        });
        self.judged += u64::from(findings.is_some());
        for finding in findings.into_iter().flatten() {
            let label = finding.finding.label();
            let rule = finding.violations.first().map_or("", |first| &first.rule);
            let count = self.counts.entry([resource, label, rule].map(str::to_owned)).or_default();
            *count += 1;
            if *count <= TIMELINES {
                eprintln!("Found a {label} of {resource} {}.", finding.object.replace(char::is_control, " "));
                self.findings.push(finding);
            }
        }
    }

    /// Says why a run without a finding proves nothing, if it does not.
    pub(super) fn blindness(&self) -> Option<&'static str> {
        Some(match (self.requests, self.writes, self.judged, self.unjudged) {
            (0, ..) => "COMMAND never called the proxy, so nothing was judged: make it use $KUBECONFIG",
            (_, 0, ..) => "COMMAND wrote nothing, so nothing was judged: edit its objects while it runs",
            (.., 0, 0) => "COMMAND wrote nothing that a guard is for, so nothing was judged",
            (.., 0, _) => "no write of COMMAND could be judged: the notes say why",
            (.., 1..) => "some writes of COMMAND could not be judged: the notes say why",
            _ => return None,
        })
    }

    pub(super) fn totals(&self) -> String {
        let found: u64 = self.counts.values().sum();
        let [found, writes, restarts] = [(found, "finding"), (self.writes, "write"), (self.restarts, "restart")]
            .map(|(count, noun)| counted(count, noun));
        format!("{found} in {writes}, with {restarts}")
    }

    /// Returns whether the run was clean.
    pub(super) fn print(&self, seed: u64, output: &Output) -> Result<bool> {
        let Self { requests, restarts, writes, judged, unjudged, findings, counts, .. } = self;
        let blindness = self.blindness();
        let failures =
            self.failures.iter().map(|(resource, why)| format!("some writes of {resource} were not judged: {why}"));
        let notes: Vec<_> = self.notes.iter().cloned().chain(failures).chain(blindness.map(str::to_owned)).collect();

        let mut lines: Vec<_> = findings.iter().flat_map(finding_lines).collect();
        lines.extend(notes.iter().map(|note| Line(Tone::Doubt, "note", note.clone())));
        let tone = match (counts.is_empty(), blindness) {
            (false, _) => Tone::Bad,
            (true, Some(_)) => Tone::Doubt,
            (true, None) => Tone::Good,
        };
        lines.push(Line(tone, "summary", format!("{}; --seed {seed} gives the same delays", self.totals())));
        let rows = counts.iter().map(|(key, count)| {
            let [resource, label, rule] = key.clone();
            [resource, label, rule, count.to_string()]
        });
        lines.extend(output::table(["KIND", "FINDING", "RULE", "COUNT"], rows));

        let counts: Vec<_> = (counts.iter())
            .map(|([resource, finding, rule], count)| json!({"resource": resource, "finding": finding, "rule": rule, "count": count}))
            .collect();
        let summary = json!({
            "seed": seed, "requests": requests, "writes": writes, "judgedWrites": judged, "unjudgedWrites": unjudged, "restarts": restarts,
            "findings": counts, "notes": notes,
        });
        output.emit(&json!({"findings": findings, "summary": summary}), lines)?;
        Ok(findings.is_empty())
    }
}

fn finding_lines(finding: &Finding) -> impl Iterator<Item = Line> {
    let title = Line(Tone::Bad, finding.finding.label(), format!("{} {}", finding.resource, finding.object));
    let steps = finding.timeline.iter().map(|Step { at, step, detail }| format!("{at:6.2} s  {step:<6}  {detail}"));
    let rules = finding.violations.iter().map(|violation| format!("{:8}  {:<6}  {violation}", "", "rule"));
    std::iter::once(title).chain(steps.chain(rules).map(|text| Line(Tone::Plain, "", text)))
}
