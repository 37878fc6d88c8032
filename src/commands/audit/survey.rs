//! Prints an audit's findings as they come, and its summary at the end.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
};

use anyhow::{Result, bail, ensure};
use fencepost_analysis::{
    audit::{AuditFinding, Auditor, Symptom},
    text::counted,
};
use fencepost_protocol::{guard::Target, mark::Marker, names, recording::Event};
use serde::Serialize;
use serde_json::json;

use crate::{
    files::{
        recordings::{Place, Replayed},
        rulebook::{self, Rulebook},
    },
    ui::output::{self, Line, Output, Tone},
};

/// Some tools make up a field manager for each run. Those after this many of one kind share a row.
const MAX_WRITERS: usize = 50;
/// The text names this many of the kinds that were skipped.
const NAMED_SKIPS: usize = 5;

pub(super) struct Survey<'a> {
    pub(super) rulebook: &'a Rulebook,
    marker: Option<Marker>,
    notes: Vec<String>,
    output: &'a Output,
    fencepost_namespace: &'a str,
    kinds: BTreeMap<String, Kind>,
    /// Why each of these resources is not watched.
    skipped: BTreeMap<String, String>,
    unguarded_namespaces: BTreeSet<String>,
    /// Why some writes of each of these resources were not seen, or could not be judged.
    missed: BTreeMap<String, String>,
    /// How many changes a rule has judged.
    judged: u64,
}

struct Kind {
    target: Target,
    auditor: Auditor,
    not_judged: Vec<String>,
    writers: BTreeMap<String, Counts>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    writes: u64,
    stale_writes: u64,
    hot_loops: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    resource: &'a str,
    manager: &'a str,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Serialize)]
struct Found<'a> {
    #[serde(flatten)]
    finding: &'a AuditFinding,
    resource: &'a str,
    /// The file and line, in a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<String>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(
        rulebook: &'a Rulebook,
        marker: Option<Marker>,
        fencepost_namespace: &'a str,
        output: &'a Output,
    ) -> Self {
        Self {
            rulebook,
            marker,
            notes: Vec::new(),
            output,
            fencepost_namespace,
            kinds: BTreeMap::new(),
            skipped: BTreeMap::new(),
            unguarded_namespaces: BTreeSet::new(),
            missed: BTreeMap::new(),
            judged: 0,
        }
    }

    pub(super) fn add(&mut self, target: &Target, has_status_subresource: bool) {
        self.kinds.entry(target.to_string()).or_insert_with(|| {
            let (auditor, not_judged) =
                Auditor::new(self.rulebook.guards_of(target), has_status_subresource, self.marker.clone());
            Kind { target: target.clone(), auditor, not_judged, writers: BTreeMap::new() }
        });
    }

    pub(super) fn skip(&mut self, resource: &str, why: String) {
        self.kinds.retain(|name, kind| name != resource || !kind.writers.is_empty());
        self.skipped.insert(resource.to_owned(), why);
    }

    /// Notes that a kind is no longer served, so that the end of its watch is no fault.
    pub(super) fn removed(&mut self, resource: &str) {
        self.skipped.remove(resource);
        self.notes.push(format!("{resource} was removed during the audit"));
    }

    pub(super) fn miss(&mut self, resource: &str, why: String) {
        self.missed.entry(resource.to_owned()).or_insert(why);
    }

    pub(super) fn end_replay(&mut self, replayed: Replayed) -> Result<()> {
        self.notes.extend(replayed.notes);
        if replayed.is_interrupted {
            self.miss("the recording", "the rest of it was not judged".to_owned());
        }
        ensure!(self.changes() > 0, "the recording shows no write, so nothing was judged: record with --watch");
        Ok(())
    }

    pub(super) fn take(&mut self, event: Event, place: Option<Place<'_>>) -> Result<()> {
        let Some(target) = event.target() else {
            self.kinds.values_mut().for_each(|kind| drop(kind.auditor.audit(event.clone())));
            return Ok(());
        };
        if let Some(namespace) = event.object["metadata"]["namespace"].as_str()
            && names::unguarded_namespaces(self.fencepost_namespace).contains(&namespace)
        {
            self.unguarded_namespaces.insert(namespace.to_owned());
        }
        self.add(&target, false);
        let resource = target.to_string();
        let Some(Kind { auditor, writers, .. }) = self.kinds.get_mut(&resource) else { return Ok(()) };
        let create_loop = auditor.create_loop(&event);
        let write = auditor.audit(event);
        let Some(manager) = write.as_ref().map(|it| &it.manager).or(create_loop.as_ref().map(|it| &it.manager)) else {
            return Ok(());
        };
        let has_row = writers.len() < MAX_WRITERS || writers.contains_key(manager);
        let counts = writers.entry(if has_row { manager.clone() } else { "others".to_owned() }).or_default();
        counts.writes += 1;
        self.judged += u64::from(write.as_ref().is_some_and(|write| write.is_selected));
        if let Some(write) = write.as_ref().filter(|write| write.may_start_a_loop) {
            let fix = "record with `audit --record`, or give kubectl --show-managed-fields";
            let why = format!("the writes to {} have no time, and may be a hot loop: {fix}", write.object);
            self.missed.entry(resource.clone()).or_insert(why);
        }
        for finding in write.iter().flat_map(fencepost_analysis::audit::AuditedWrite::findings).chain(create_loop) {
            // A fight and a loop of creates are counted with the hot loops.
            *if finding.finding == Symptom::StaleWrite { &mut counts.stale_writes } else { &mut counts.hot_loops } += 1;
            let place = place.map(|place| place.to_string());
            let at = place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
            let line = Line(Tone::Bad, finding.finding.label(), format!("{at}{} {finding}", target.resource));
            self.output.emit(&Found { finding: &finding, resource: &resource, place }, [line])?;
        }
        Ok(())
    }

    /// Fails if nothing could be watched, since no finding would then look like good news.
    pub(super) fn require_a_kind(&self) -> Result<()> {
        match self.skipped.first_key_value() {
            Some((resource, why)) if self.kinds.is_empty() => bail!("cannot watch {resource} or any other kind: {why}"),
            _ => self.require_a_given_guard(),
        }
    }

    fn require_a_given_guard(&self) -> Result<()> {
        let is_used = |guard| self.kinds.values().any(|kind| rulebook::is_for(guard, &kind.target));
        let seen = self.kinds.keys().take(NAMED_SKIPS).cloned().collect::<Vec<_>>().join(", ");
        let is_fine = !self.rulebook.is_given || self.rulebook.given().iter().any(is_used);
        ensure!(is_fine, "no StatusGuard in these files targets a resource that was seen, such as {seen}");
        let not_judged: Vec<_> = self.kinds.values().flat_map(|kind| &kind.not_judged).map(String::as_str).collect();
        let is_fine = !self.rulebook.is_given || self.kinds.values().any(|kind| kind.auditor.has_rules());
        ensure!(is_fine, "a watch can test no rule of these guards:\n{}", not_judged.join("\n"));
        Ok(())
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.kinds.iter().flat_map(|(resource, kind)| {
            kind.writers.iter().map(move |(manager, counts)| Row { resource, manager, counts: *counts })
        })
    }

    fn changes(&self) -> u64 {
        self.rows().map(|row| row.counts.writes).sum()
    }

    fn findings(&self) -> u64 {
        self.rows().map(|row| row.counts.stale_writes + row.counts.hot_loops).sum()
    }

    pub(super) fn extent(&self) -> String {
        let objects: usize = self.kinds.values().map(|kind| kind.auditor.count()).sum();
        format!("{objects} objects of {} kinds, and skipping {} kinds", self.kinds.len(), self.skipped.len())
    }

    pub(super) fn totals(&self) -> String {
        let what = match self.kinds.keys().collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            _ => format!("{} kinds", self.kinds.len()),
        };
        format!("{} in {} to {what}", counted(self.findings(), "finding"), counted(self.changes(), "change"))
    }

    /// Why the lack of a finding would not mean that all is fine.
    fn doubt(&self) -> Option<String> {
        let unseen = self.missed.iter().chain(&self.skipped).next();
        let selects_nothing = self.rulebook.is_given && self.changes() > 0 && self.judged == 0;
        (unseen.map(|(resource, why)| format!("{resource}: {why}"))).or_else(|| {
            selects_nothing.then(|| "no guard with a rule that a watch can test selects any write".to_owned())
        })
    }

    pub(super) fn conclude(self) -> Result<ExitCode> {
        self.require_a_kind()?;
        let is_active = |kind: &&Kind| self.kinds.len() == 1 || !kind.writers.is_empty();
        let not_judged: Vec<_> = self.kinds.values().filter(is_active).flat_map(|kind| &kind.not_judged).collect();
        let gaps: u64 = self.kinds.values().map(|kind| kind.auditor.gaps()).sum();
        let mut by_writer = BTreeMap::<_, u64>::new();
        for Row { manager, counts, .. } in self.rows() {
            *by_writer.entry((Symptom::StaleWrite, manager)).or_default() += counts.stale_writes;
            *by_writer.entry((Symptom::HotLoop, manager)).or_default() += counts.hot_loops;
        }
        let findings = by_writer.into_iter().filter(|(_, count)| *count > 0);
        let findings =
            findings.map(|((finding, manager), count)| json!({"finding": finding, "manager": manager, "count": count}));
        let skipped = self.skipped.iter().map(|(resource, why)| json!({"resource": resource, "reason": why}));
        let missed = self.missed.iter().map(|(resource, why)| json!({"resource": resource, "reason": why}));
        let summary = json!({
            "changes": self.changes(), "gaps": gaps, "findings": findings.collect::<Vec<_>>(), "notJudged": not_judged,
            "unguardedNamespaces": self.unguarded_namespaces, "resources": self.kinds.keys().collect::<Vec<_>>(),
            "writers": self.rows().collect::<Vec<_>>(), "skipped": skipped.collect::<Vec<_>>(), "notes": self.notes,
            "missed": missed.collect::<Vec<_>>(),
        });

        let mut lines = not_judged_lines(&not_judged);
        lines.extend(reason_lines("skipped", &self.skipped));
        lines.extend(reason_lines("missed", &self.missed));
        let unguarded = self.unguarded_namespaces.iter();
        let unguarded =
            unguarded.map(|namespace| format!("{namespace} is audited, but no guard can enforce a rule there"));
        lines.extend(self.notes.iter().cloned().chain(unguarded).map(|text| Line(Tone::Doubt, "note", text)));
        let total =
            format!("{}; the watch had {}, across which nothing is judged", self.totals(), counted(gaps, "gap"));
        let doubt = self.doubt();
        let tone = match (self.findings(), &doubt) {
            (0, None) => Tone::Good,
            (0, Some(_)) => Tone::Doubt,
            _ => Tone::Bad,
        };
        lines.push(Line(tone, "summary", total));
        let cells = |Row { resource, manager, counts }: Row<'_>| {
            let Counts { writes, stale_writes, hot_loops } = counts;
            [
                resource.to_owned(),
                manager.to_owned(),
                writes.to_string(),
                stale_writes.to_string(),
                hot_loops.to_string(),
            ]
        };
        lines.extend(output::table(["KIND", "WRITER", "WRITES", "STALE", "HOT LOOPS"], self.rows().map(cells)));
        self.output.emit(&json!({"summary": summary}), lines)?;
        match doubt {
            Some(doubt) if self.findings() == 0 => bail!("nothing was found, but the audit is incomplete: {doubt}"),
            _ => Ok(output::exit(self.findings() == 0)),
        }
    }
}

/// A line for each of the first few resources, and one for the rest.
fn reason_lines(label: &'static str, reasons: &BTreeMap<String, String>) -> Vec<Line> {
    let mut texts: Vec<_> =
        reasons.iter().take(NAMED_SKIPS).map(|(resource, why)| format!("{resource}: {why}")).collect();
    let rest: Vec<_> = reasons.keys().skip(NAMED_SKIPS).map(String::as_str).collect();
    if !rest.is_empty() {
        texts.push(format!("{} more kinds: {}", rest.len(), rest.join(", ")));
    }
    texts.into_iter().map(|text| Line(Tone::Doubt, label, text)).collect()
}

/// Every kind's guard has a `fence` rule, so lines that differ only in their guard become one.
fn not_judged_lines(not_judged: &[&String]) -> Vec<Line> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for text in not_judged {
        alike.entry(text.split_once(", rule ").map_or(text.as_str(), |(_, rule)| rule)).or_default().push(*text);
    }
    let line = |(rule, texts): (&str, Vec<&String>)| match texts[..] {
        [only] => only.clone(),
        _ => format!("In {} guards, rule {rule}", texts.len()),
    };
    alike.into_iter().map(|group| Line(Tone::Doubt, "not judged", line(group))).collect()
}
