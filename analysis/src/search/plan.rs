//! Reads from a clean run which trials to play, and which of them first.

use std::collections::{BTreeSet, HashMap};

use super::{Crash, Edit, Fault, Mask, Moment, OperatorWrite, Play, Rank, Trial, Version, Workload, WriteRef};
use crate::provoke::Verb;

/// A write of the clean run, with what tells whether a fault at it may do harm.
struct Seen<'a> {
    write: &'a OperatorWrite,
    version: &'a Version,
    reference: WriteRef,
    is_to_sample: bool,
    follows_effect: bool,
}

struct Planner<'a> {
    workload: &'a Workload,
    clean: &'a Play,
    mask: &'a Mask,
    writes: Vec<Seen<'a>>,
}

/// Plans the trials that end at a step of `workload`. Those of step 0 belong to the workload that has no edits.
pub fn plan(workload: &Workload, clean: &Play, mask: &Mask) -> Vec<(Rank, Trial)> {
    let planner = Planner { workload, clean, mask, writes: seen(clean, mask) };
    let mut trials = Vec::new();
    for last in usize::from(!workload.edits.is_empty())..=workload.edits.len() {
        let faults =
            [planner.old_lists(last), planner.held_watches(last), planner.quick_edits(last), planner.crashes(last)];
        let trial = |fault| Trial { workload: workload.name.clone(), edits: workload.edits[..last].to_vec(), fault };
        trials.extend(faults.into_iter().flatten().map(|(rank, fault)| (rank, trial(fault))));
    }
    trials
}

fn seen<'a>(clean: &'a Play, mask: &Mask) -> Vec<Seen<'a>> {
    let mut counts = HashMap::<_, usize>::new();
    let mut effects = 0;
    let mut all = Vec::new();
    for write in &clean.writes {
        let nth = counts.entry((write.step, &write.kind)).or_default();
        *nth += 1;
        let since = std::mem::replace(&mut effects, write.effects);
        let mut between = clean.effects.iter().take(write.effects).skip(since);
        let follows_effect = between.any(|(_, step, line)| *step == write.step && mask.shows_effect(line));
        if let Some(version) = clean.version_of(write).filter(|version| follows_effect || mask.shows(version)) {
            let reference = WriteRef { step: write.step, of: write.kind.clone(), nth: *nth };
            all.push(Seen {
                write,
                version,
                reference,
                is_to_sample: clean.samples.contains(&write.id),
                follows_effect,
            });
        }
    }
    all
}

impl Planner<'_> {
    fn writes_in(&self, step: usize) -> impl DoubleEndedIterator<Item = &Seen<'_>> {
        self.writes.iter().filter(move |seen| seen.write.step == step)
    }

    fn is_owner(&self, resource: &str) -> bool {
        self.clean.samples.iter().any(|sample| sample.resource == resource)
    }

    /// Whether the write creates a child that the API server would let the operator create again.
    fn makes_up_a_name(&self, seen: &Seen<'_>) -> bool {
        seen.version.before.is_none() && self.mask.prefix(&seen.write.id, seen.version.object()).is_some()
    }

    /// Those of `resources` that change in `step`.
    fn changing<'a>(&'a self, resources: &'a BTreeSet<String>, step: usize) -> impl Iterator<Item = &'a String> {
        resources.iter().filter(move |resource| {
            self.clean.versions.iter().any(|it| it.step == step && it.id.resource == **resource)
        })
    }

    /// An old owner is dangerous where the operator has reason, at some step, to delete what it needs at this one.
    fn old_lists(&self, last: usize) -> Vec<(Rank, Fault)> {
        let is_needed =
            |seen: &Seen<'_>| self.clean.object_at(&seen.write.id, self.clean.steps[last].settled).is_some();
        let deletes_in =
            |step| self.writes_in(step).any(|seen| seen.write.kind.verb == Verb::Delete && is_needed(seen));
        let deletes_ever = (0..self.clean.steps.len()).any(deletes_in);
        let mut faults = Vec::new();
        for resource in self.changing(&self.clean.listed, last) {
            let is_owner = self.is_owner(resource);
            let mut add =
                |rank, step, moment| faults.push((rank, Fault::OldList { resource: resource.clone(), step, moment }));
            let acts_once = self.writes_in(last).any(|seen| seen.follows_effect || self.makes_up_a_name(seen));
            add(if acts_once { Rank::Plausible } else { Rank::Remote }, last, Moment::Edited);
            let Some(before) = last.checked_sub(1) else { continue };
            let deleted_before = is_owner && deletes_in(before);
            if deleted_before {
                add(Rank::Likely, before, Moment::Deleting);
            }
            let rank = match is_owner {
                true if deletes_ever && !deleted_before => Rank::Likely,
                true if deletes_ever || last == 1 => Rank::Plausible,
                _ => Rank::Remote,
            };
            add(rank, before, Moment::Settled);
            if is_owner {
                add(if deletes_ever { Rank::Plausible } else { Rank::Remote }, before, Moment::Edited);
            }
        }
        faults
    }

    fn held_watches(&self, last: usize) -> Vec<(Rank, Fault)> {
        let mut faults = Vec::new();
        for resource in self.changing(&self.clean.watched, last).filter(|_| self.writes_in(last).next().is_some()) {
            let made_up = |seen: &&Seen<'_>| self.makes_up_a_name(seen);
            let rank = if self.writes_in(last).filter(made_up).any(|seen| seen.write.id.resource == *resource) {
                Rank::Likely
            } else if self.is_owner(resource) && self.writes_in(last).any(|seen| seen.follows_effect || made_up(&seen))
            {
                Rank::Plausible
            } else {
                Rank::Remote
            };
            faults.push((rank, Fault::HeldWatch { resource: resource.clone(), step: last }));
        }
        if let Some(step) = self.step_to_overtake(last) {
            let written: BTreeSet<_> = self.writes_in(step).map(|seen| &seen.write.id.resource).collect();
            let children = written.into_iter().filter(|it| !self.is_owner(it) && self.clean.watched.contains(*it));
            faults
                .extend(children.map(|resource| (Rank::Remote, Fault::HeldWatch { resource: resource.clone(), step })));
        }
        faults
    }

    /// A sample cannot be created again while the operator is still letting it go.
    fn step_to_overtake(&self, last: usize) -> Option<usize> {
        last.checked_sub(1).filter(|before| !matches!(self.workload.edits[*before], Edit::Create { .. }))
    }

    fn quick_edits(&self, last: usize) -> Vec<(Rank, Fault)> {
        let Some(step) = self.step_to_overtake(last) else { return Vec::new() };
        let edit = &self.workload.edits[step];
        let is_patch = matches!(edit, Edit::Patch { .. });
        let mut faults = Vec::new();
        let is_status =
            |seen: &&Seen<'_>| seen.write.id == self.clean.samples[edit.sample()] && seen.version.changes_status();
        let statuses: Vec<_> = self.writes_in(step).filter(is_status).collect();
        for (index, seen) in statuses.iter().enumerate() {
            // A write without a lock lands whatever has happened meanwhile, and the last one has the last word.
            let has_last_word = index + 1 == statuses.len() && is_patch;
            let rank = match (has_last_word, seen.write.is_locked) {
                (true, false) if step > 0 => Rank::Likely,
                (true, _) if step > 0 || !seen.write.is_locked => Rank::Plausible,
                _ => Rank::Remote,
            };
            faults.push((rank, Fault::QuickEdit { write: seen.reference.clone() }));
            if is_patch && !seen.write.is_locked {
                let rank = if has_last_word { Rank::Plausible } else { Rank::Remote };
                faults.push((rank, Fault::PausedLeader { write: seen.reference.clone() }));
            }
        }
        let edits_config = self
            .clean
            .versions
            .iter()
            .any(|it| it.step == last && ["configmaps", "secrets"].contains(&it.id.resource.as_str()));
        for seen in self.writes_in(step).filter(|seen| seen.version.before.is_none() && !seen.is_to_sample) {
            let rank = match seen.write.id.resource.as_str() {
                "jobs.batch" if edits_config && is_patch => Rank::Likely,
                "jobs.batch" | "pods" => Rank::Plausible,
                _ => Rank::Remote,
            };
            faults.push((rank, Fault::QuickEdit { write: seen.reference.clone() }));
        }
        faults
    }

    /// A crash does harm between an act and its record, in either order.
    fn crashes(&self, last: usize) -> Vec<(Rank, Fault)> {
        let writes: Vec<_> = self.writes_in(last).collect();
        let mut faults = Vec::new();
        for (index, seen) in writes.iter().enumerate() {
            let mut add = |rank, when| faults.push((rank, Fault::Crash { write: seen.reference.clone(), when }));
            let next = writes.get(index + 1);
            let records_first =
                seen.is_to_sample && seen.version.changes_status() && next.is_some_and(|next| !next.is_to_sample);
            let is_half_done = next.is_some() && (seen.write.kind.verb == Verb::Delete || self.makes_up_a_name(seen));
            // Without an effect in between, a crash before a write is the same as one after the write before.
            if seen.follows_effect {
                add(Rank::Likely, Crash::Before);
            }
            let rank = match (records_first, is_half_done) {
                (true, _) if last == 0 => Rank::Likely,
                (true, _) | (_, true) => Rank::Plausible,
                _ => Rank::Remote,
            };
            add(rank, Crash::After);
            add(
                if seen.follows_effect || self.makes_up_a_name(seen) { Rank::Plausible } else { Rank::Remote },
                Crash::LostReply,
            );
        }
        faults
    }
}
