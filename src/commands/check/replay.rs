//! `fencepost check --replay`

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{BufRead, BufReader, BufWriter, Seek, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use fencepost_analysis::{
    audit::{AuditedWrite, Auditor},
    text::counted,
};
use fencepost_protocol::{mark::Marker, recording::Event, registration::Served, status::Guard};
use serde::{Serialize, Serializer, ser::SerializeSeq};
use serde_json::{Value, json};

use crate::{
    files::{
        Document,
        recordings::{self, Place},
    },
    ui::output::{self, Line, Output, Tone},
};

/// What the guards would have done to the writes in some recordings.
#[derive(Serialize)]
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
    /// The writes to objects that a guard selects, if any of its rules can be judged.
    writes: u64,
    violating_writes: u64,
    /// The writes that a `quiet` rule would have undone.
    needless_writes: u64,
    gaps: u64,
    not_judged: Vec<String>,
    notes: Vec<String>,
    interrupted: bool,
}

/// Judges each write. For people, it prints each violation at once.
pub(super) fn run(
    guards: &[Guard],
    crds: &[Document],
    files: &[PathBuf],
    namespace: Option<&str>,
    mut marker: Option<Marker>,
    output: &Output,
) -> Result<Replay> {
    ensure!(
        !guards.is_empty(),
        "--replay needs a StatusGuard, because a recording does not show who created or deleted"
    );
    let mut totals = Totals::default();
    let mut violations = Spool::default();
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
        let (auditor, not_judged) = Auditor::new(guards, false);
        totals.not_judged.extend(not_judged);
        (target, auditor.marking(marker.clone()))
    };
    let mut auditors: BTreeMap<_, _> = by_target.into_iter().map(auditor).collect();
    ensure!(
        auditors.values().any(Auditor::has_rules),
        "a recording can test no rule of these guards:\n{}",
        totals.not_judged.join("\n")
    );

    let mut seen = BTreeSet::new();
    let replayed = recordings::replay(files, namespace, |mut event, place| {
        event.resource = event.resource.take().or_else(|| plural_of(&event, crds));
        let Some(resource) = event.target().map(|target| target.to_string()) else {
            for auditor in auditors.values_mut() {
                auditor.audit(event.clone());
            }
            return Ok(());
        };
        let write = auditors.get_mut(&resource).and_then(|auditor| auditor.audit(event));
        if let Some(write) = write.filter(|write| write.is_selected) {
            totals.writes += 1;
            totals.needless_writes += u64::from(write.is_needless);
            if !write.violations.is_empty() {
                totals.violating_writes += 1;
                if output.is_text() {
                    show(&write, place)?;
                } else {
                    violations.push(&item(&resource, &write, place))?;
                }
            }
        }
        seen.insert(resource);
        Ok(())
    })?;

    let unseen: Vec<_> = auditors.keys().filter(|target| !seen.contains(*target)).cloned().collect();
    let wanted = unseen.join(", ");
    let seen = Vec::from_iter(seen).join(", ");
    let fix = "If a plural is irregular, give --crd";
    ensure!(unseen.len() < auditors.len(), "the recording holds no {wanted}, only {seen}. {fix}");
    totals.notes = replayed.notes;
    totals.notes.extend((!unseen.is_empty()).then(|| format!("the recording holds no {wanted}")));
    ensure!(
        totals.writes > 0,
        "nothing was judged: no guard with a rule that a recording can test selects any write in it"
    );
    totals.events = replayed.events;
    totals.interrupted = replayed.is_interrupted;
    totals.gaps = auditors.values().map(Auditor::gaps).sum();
    Ok(Replay { violations, totals })
}

fn plural_of(event: &Event, crds: &[Document]) -> Option<String> {
    let group = event.object["apiVersion"].as_str()?.split_once('/')?.0;
    let mut specs = crds.iter().map(|crd| &crd.value["spec"]);
    let spec = specs.find(|spec| spec["group"] == group && spec["names"]["kind"] == event.object["kind"])?;
    spec["names"]["plural"].as_str().map(str::to_owned)
}

fn show(write: &AuditedWrite, place: Place<'_>) -> Result<()> {
    output::show(write.violations.iter().map(|violation| {
        Line(
            Tone::Bad,
            violation.consequence().as_str(),
            format!("{place}: {} by {}: {violation}", write.object, write.manager),
        )
    }))
}

fn item(resource: &str, write: &AuditedWrite, place: Place<'_>) -> Value {
    json!({
        "file": place.file, "line": place.line, "resource": resource, "object": write.object, "manager": write.manager,
        "resourceVersion": write.resource_version.map(|version| version.to_string()), "rules": write.violations,
    })
}

impl Replay {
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
