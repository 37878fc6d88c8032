//! The API server with the webhook, the Job controller, the kubelet and the garbage collector.

use k8s_openapi::jiff::Timestamp;

use super::{
    intern::Interned,
    observer::may_run,
    scenario::{Safeguard, Scenario, Writer, second},
    world::{JOBS, Pod, Slot, World},
};
use crate::job::{Facts, Job, Presence, Progress, admit, settle::Propagation};

impl World {
    pub(super) fn store(&mut self, scenario: &Scenario, index: usize, job: Interned<Job>) {
        self.observe(scenario, index, &job);
        self.slots[index].job = Some(job);
        self.observe_queue(scenario);
    }

    /// Sends an update of a Job through the webhook. `None` if that refuses it.
    pub(super) fn update(&mut self, scenario: &Scenario, index: usize, sent: Job, writer: Writer) -> Option<()> {
        let old = self.job(index)?;
        let sent = scenario.caches.jobs.intern(sent);
        let admitted = scenario.caches.reviews.get((old, (sent, writer, self.record, self.sources)), |_| {
            let facts = Facts { record: Some(self.record.as_deref().cloned()), ..scenario.facts(self.sources) };
            let mut new = (*sent).clone();
            match writer {
                Writer::User if !scenario.has(Safeguard::Hold) => None,
                Writer::Status if !scenario.has(Safeguard::Verdict) => None,
                Writer::Status => admit::decide_status(&old, &mut new, &facts).ok()?,
                _ => admit::decide_spec(&old, &mut new, writer == Writer::Controller, &facts).unwrap(),
            };
            new.finalizer &= old.finalizer || scenario.has(Safeguard::FinalizerAtEnd);
            Some(scenario.caches.jobs.intern(new))
        })?;
        self.store(scenario, index, admitted);
        Some(())
    }

    /// Begins a deletion. A Job without a finalizer may go at any time after that, whether or not a controller has seen it.
    pub(super) fn delete(&mut self, scenario: &Scenario, index: usize, propagation: Propagation) -> Option<()> {
        let job = self.job(index).filter(|job| job.presence == Presence::Live)?;
        self.slots[index].foreground = propagation == Propagation::Foreground;
        self.store(
            scenario,
            index,
            scenario.caches.jobs.intern(Job { presence: Presence::Deleting, ..(*job).clone() }),
        );
        Some(())
    }

    /// Takes Kubernetes' next step for a Job. Its status shows nothing until it ends, since a status may be late.
    pub(super) fn kubernetes_step(&mut self, scenario: &Scenario, index: usize) -> Option<()> {
        let Slot { job, pod, foreground, .. } = self.slots[index];
        let can_go = |job: &Job| {
            let waits_for_pod = foreground && pod != Pod::None && job.progress.finished_at().is_none();
            job.presence == Presence::Deleting && !job.finalizer && !waits_for_pod
        };
        match (job, pod) {
            (Some(job), _) if can_go(&job) => self.slots[index].job = None,
            (_, Pod::Running) => self.slots[index].pod = Pod::Succeeded,
            (Some(job), Pod::None) if may_run(&job) => {
                // Nothing keeps a newer Job from starting under `Warn` after this one has got its claim.
                let counts = |other: usize| other < index || !self.slots[other].seen.unclaimed;
                let another_runs = (0..JOBS).any(|other| self.slots[other].pod == Pod::Running && counts(other));
                self.broken.overlap |= another_runs && !self.slots[index].seen.unclaimed;
                self.slots[index].pod = Pod::Running;
            }
            _ => {
                let job = job?;
                let progress = match (job.progress, pod) {
                    (Progress::FailureTarget, _) | (Progress::Idle, Pod::Failed) => Progress::Failed(self.end_time()),
                    (Progress::Idle, Pod::Succeeded) => Progress::Complete(self.end_time()),
                    _ => return None,
                };
                self.update(scenario, index, Job { progress, ..(*job).clone() }, Writer::Status)?;
            }
        }
        Some(())
    }

    /// Gives a time for a Job that ends now, which is later than that of any Job that has ended before.
    fn end_time(&self) -> Timestamp {
        let has_ended = |slot: &&Slot| {
            slot.seen.times_recorded > 0 || slot.job.is_some_and(|job| job.progress.finished_at().is_some())
        };
        let recorded = self.record.iter().flat_map(|record| &record.status.history).map(|run| run.time);
        recorded.fold(second(self.slots.iter().filter(has_ended).count()), Timestamp::max)
    }
}
