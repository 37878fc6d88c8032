//! `fencepost check --replay`

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{BufRead, BufReader, BufWriter, Seek, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use fencepost_analysis::{audit::Auditor, children::ChildReplay, text::counted};
use fencepost_protocol::{guard::Violation, mark::Marker, recording::Event, registration::Served, status};
use serde::{Serialize, Serializer, ser::SerializeSeq};
use serde_json::{Value, json};

use super::guards::Guards;
use crate::{
    files::{
        Document,
        recordings::{self, Place},
    },
    ui::output::{self, Line, Output, Tone},
};

/// What the guards would have done to the writes in some recordings.
#[derive(Default, Serialize)]
pub(super) struct Replay {
    /// One item for each write that violates a rule other than `quiet`.
    violations: Spool,
    #[serde(rename = "replayed")]
    totals: Totals,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    events: u64,
    /// The updates, creates and deletes that a guard has judged.
    writes: u64,
    violating_writes: u64,
    /// The writes that a `quiet` rule would have undone.
    needless_writes: u64,
    gaps: u64,
    not_judged: Vec<String>,
    notes: Vec<String>,
    interrupted: bool,
}

/// A write that violates a rule.
struct Finding<'a> {
    place: Place<'a>,
    resource: &'a str,
    object: &'a str,
    manager: &'a str,
    resource_version: Option<u64>,
    violations: &'a [Violation],
}

/// Judges each write. For people, it prints a StatusGuard's violations at once, and a ChildGuard's at the end.
pub(super) fn run(
    guards: &Guards,
    crds: &[Document],
    files: &[PathBuf],
    namespace: Option<&str>,
    marker: Option<Marker>,
    output: &Output,
) -> Result<Replay> {
    ensure!(!guards.status.is_empty() || !guards.child.is_empty(), "--replay needs a StatusGuard or a ChildGuard");
    let mut replay = Replay::default();
    let mut auditors = auditors(&guards.status, crds, marker, &mut replay.totals.not_judged);
    ensure!(
        auditors.values().any(Auditor::has_rules) || !guards.child.is_empty(),
        "a recording can test no rule of these guards:\n{}",
        replay.totals.not_judged.join("\n")
    );

    let mut children = ChildReplay::new(guards.child.clone());
    let mut seen = BTreeSet::new();
    let replayed = recordings::replay(files, namespace, |mut event, place| {
        event.resource = event.resource.take().or_else(|| plural_of(&event, crds));
        children.see(&event, place.file, place.line);
        let Some(resource) = event.target().map(|target| target.to_string()) else {
            for auditor in auditors.values_mut() {
                auditor.audit(event.clone());
            }
            return Ok(());
        };
        let write = auditors.get_mut(&resource).and_then(|auditor| auditor.audit(event));
        if let Some(write) = write.filter(|write| write.is_selected) {
            replay.totals.writes += 1;
            replay.totals.needless_writes += u64::from(write.is_needless);
            let finding = Finding {
                place,
                resource: &resource,
                object: &write.object,
                manager: &write.manager,
                resource_version: write.resource_version,
                violations: &write.violations,
            };
            replay.report(&finding, output)?;
        }
        seen.insert(resource);
        Ok(())
    })?;

    let mut targets: BTreeSet<_> = auditors.keys().cloned().collect();
    targets.extend(guards.child.iter().map(|guard| guard.spec.target.to_string()));
    let unseen: Vec<_> = targets.difference(&seen).cloned().collect();
    let wanted = unseen.join(", ");
    let seen = Vec::from_iter(seen).join(", ");
    let fix = "If a plural is irregular, give --crd";
    ensure!(unseen.len() < targets.len(), "the recording holds no {wanted}, only {seen}. {fix}");
    let is_whole = replayed.notes.is_empty();
    replay.totals.notes = replayed.notes;
    replay.totals.notes.extend((!unseen.is_empty()).then(|| format!("the recording holds no {wanted}")));
    replay.add_children(children, is_whole, output)?;

    let why = "nothing was judged: no guard with a rule that a recording can test selects any write in it";
    let reasons: String = replay.totals.not_judged.iter().flat_map(|reason| ["\n", reason]).collect();
    ensure!(replay.totals.writes > 0, "{why}{reasons}");
    replay.totals.events = replayed.events;
    replay.totals.interrupted = replayed.is_interrupted;
    replay.totals.gaps = auditors.values().map(Auditor::gaps).sum();
    Ok(replay)
}

/// Makes an auditor for each target, and adds to `not_judged` what none of them can judge.
fn auditors(
    guards: &[status::Guard],
    crds: &[Document],
    mut marker: Option<Marker>,
    not_judged: &mut Vec<String>,
) -> BTreeMap<String, Auditor> {
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for guard in guards {
        by_target.entry(guard.spec.target.to_string()).or_default().push(guard.clone());
    }
    if let Some(marker) = &mut marker {
        for version in crds.iter().flat_map(|crd| Served::of_crd(&crd.value).versions) {
            marker.words.add_schema(&version.schema);
        }
    }
    let auditor = |(target, guards)| {
        let (auditor, left_out) = Auditor::new(guards, false, marker.clone());
        not_judged.extend(left_out);
        (target, auditor)
    };
    by_target.into_iter().map(auditor).collect()
}

fn plural_of(event: &Event, crds: &[Document]) -> Option<String> {
    let group = event.object["apiVersion"].as_str()?.split_once('/')?.0;
    let mut specs = crds.iter().map(|crd| &crd.value["spec"]);
    let spec = specs.find(|spec| spec["group"] == group && spec["names"]["kind"] == event.object["kind"])?;
    spec["names"]["plural"].as_str().map(str::to_owned)
}

impl Finding<'_> {
    fn show(&self) -> Result<()> {
        let Self { place, object, manager, .. } = self;
        output::show(self.violations.iter().map(|violation| {
            Line(Tone::Bad, violation.consequence().as_str(), format!("{place}: {object} by {manager}: {violation}"))
        }))
    }

    fn item(&self) -> Value {
        let Self { place, resource, object, manager, resource_version, violations } = self;
        json!({
            "file": place.file, "line": place.line, "resource": resource, "object": object, "manager": manager,
            "resourceVersion": resource_version.map(|version| version.to_string()), "rules": violations,
        })
    }
}

impl Replay {
    /// Counts the write and prints or keeps it, if it has violations.
    fn report(&mut self, finding: &Finding<'_>, output: &Output) -> Result<()> {
        if finding.violations.is_empty() {
            return Ok(());
        }
        self.totals.violating_writes += 1;
        if output.is_text() { finding.show() } else { self.violations.push(&finding.item()) }
    }

    fn add_children(&mut self, children: ChildReplay, is_whole: bool, output: &Output) -> Result<()> {
        let judged = children.judge(is_whole);
        for write in &judged.writes {
            self.totals.writes += 1;
            let finding = Finding {
                place: Place { file: &write.file, line: write.line },
                resource: &write.resource,
                object: &write.object,
                manager: &write.manager,
                resource_version: Some(write.resource_version),
                violations: &write.violations,
            };
            self.report(&finding, output)?;
        }
        self.totals.not_judged.extend(judged.not_judged);
        self.totals.notes.extend(judged.notes);
        Ok(())
    }

    pub(super) fn is_violated(&self) -> bool {
        self.totals.violating_writes > 0
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.totals.interrupted
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let Totals { writes, violating_writes, needless_writes, gaps, not_judged, notes, .. } = &self.totals;
        let mut lines: Vec<_> = not_judged.iter().map(|why| Line(Tone::Doubt, "not judged", why.clone())).collect();
        lines.extend(notes.iter().map(|note| Line(Tone::Doubt, "note", note.clone())));
        if *needless_writes > 0 {
            lines.push(Line(Tone::Plain, "needless", format!("`quiet` would have undone {needless_writes} writes")));
        }
        let gaps =
            if *gaps > 0 { format!("; nothing is judged across {}", counted(*gaps, "gap")) } else { String::new() };
        let total = format!("{violating_writes} of {} broke a rule{gaps}", counted(*writes, "write"));
        lines.push(Line(if self.is_violated() { Tone::Bad } else { Tone::Good }, "summary", total));
        lines
    }
}

/// A list that waits in a temporary file, so that memory does not grow with it.
#[derive(Default)]
struct Spool(RefCell<Option<BufWriter<File>>>);

impl Spool {
    fn push(&mut self, item: &Value) -> Result<()> {
        let file = match self.0.get_mut() {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?)),
        };
        writeln!(file, "{item}").context("cannot write a temporary file")
    }
}

impl Serialize for Spool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::Error;
        let mut list = serializer.serialize_seq(None)?;
        if let Some(file) = self.0.borrow_mut().as_mut() {
            file.rewind().map_err(Error::custom)?;
            for line in BufReader::new(file.get_ref()).lines() {
                list.serialize_element(
                    &serde_json::from_str::<Value>(&line.map_err(Error::custom)?).map_err(Error::custom)?,
                )?;
            }
        }
        list.end()
    }
}
