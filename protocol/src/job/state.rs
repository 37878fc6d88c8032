//! A stamped Job, reduced to what decisions depend on.

use std::collections::BTreeMap;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::LabelSelector,
    jiff::{SignedDuration, Timestamp},
};
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Failure, Owner, Progress, Stamp, Suspender, Wait, Wanted,
    doubt::{self, Doubt, HelmAction},
    kueue,
    labels::{self, NAME_LABELS, UID_LABELS},
    plan::{Version, Workload, sources},
    spec::{Repeat, WhenUnsure},
};
use crate::{
    guard::{SourceId, SourceKind},
    json, names,
};

/// A Job with a stamp that this version can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent fields of the Job")]
pub struct Job {
    /// The Job's name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// What Fencepost keeps on it.
    pub stamp: Stamp,
    /// Its controlling owner, or else its first.
    pub owner: Option<Owner>,
    /// Whether it is being deleted, or has been.
    pub presence: Presence,
    /// What its status says.
    pub progress: Progress,
    /// Its `spec.suspend`.
    pub suspended: bool,
    /// Why the controller keeps failing on it, in whole sentences.
    pub error: Option<String>,
    /// Its `spec.parallelism`, which is 0 while it is held.
    pub(crate) parallelism: u32,
    pub(crate) has_start_time: bool,
    /// The reason and the message, if Fencepost has failed it.
    pub(crate) failure: Option<(Failure, String)>,
    pub(crate) finalizer: bool,
    /// The value of Kueue's queue label.
    pub(crate) queue_label: Option<String>,
    /// Whether it must be held by `suspend`: an earlier release stamped it, or Kueue would refuse `parallelism: 0`.
    pub(crate) holds_by_suspend: bool,
    pub(crate) is_helm_hook: bool,
    /// The sources that its spec and annotations name now. The stamp has those that they named.
    pub(crate) wanted: Vec<Wanted>,
    /// What its spec says now.
    pub(crate) workload: Workload,
    /// Why it may be more than a repeat, even if its plan has run.
    pub(crate) doubts: Vec<Doubt>,
    pub(crate) active_deadline: Option<SignedDuration>,
    pub(crate) completions: Option<usize>,
    pub(crate) indexed: bool,
    pub(crate) pod_selector: String,
    /// The labels that it would have inherited from its template, had the stamp not given it one of its own.
    pub(crate) lost_labels: BTreeMap<String, String>,
}

/// Whether a Job still exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Presence {
    /// Nobody has deleted it.
    Live,
    /// It has a `deletionTimestamp`.
    Deleting,
    /// It no longer exists, and this is how it was last seen.
    Gone,
}

impl Job {
    /// `None` unless the Job has a stamp that this version can read.
    pub fn read(job: &Value) -> Option<Self> {
        Self::from_parts(&job["metadata"], &job["spec"], &job["status"])
    }

    pub(crate) fn from_parts(metadata: &Value, spec: &Value, status: &Value) -> Option<Self> {
        Some(Self::with_stamp(Stamp::read(metadata)?, metadata, spec, status))
    }

    pub(crate) fn with_stamp(stamp: Stamp, metadata: &Value, spec: &Value, status: &Value) -> Self {
        let text = |field: &str| metadata[field].as_str().unwrap_or_default().to_owned();
        let sources = sources::of_job(metadata, &spec["template"]["spec"], &stamp.policy)
            .unwrap_or_else(|_| stamp.plan.sources.iter().map(Wanted::from).collect());
        let (wanted, unhashed): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|wanted| stamp.policy.config.kinds.contains(&wanted.id.kind));
        let mut workload = match stamp.plan.version() {
            Some(version) => {
                Workload::of(version, metadata, spec, &stamp.policy.plan, stamp.node_selector_keys.as_ref())
            }
            None => Workload { hash: stamp.plan.workload_hash.clone(), ..Workload::default() },
        };
        if stamp.outcome.is_some() {
            // The record has them, and the controller keeps finished Jobs in memory for as long as they exist.
            workload.field_digests = String::new();
        }
        let selector =
            LabelSelector::deserialize(&spec["selector"]).ok().and_then(|selector| Selector::try_from(selector).ok());
        let template = &spec["template"]["metadata"]["labels"];
        let generated = NAME_LABELS.into_iter().chain(UID_LABELS).filter(|_| labels::are_inherited(metadata, spec));
        let lost = generated.filter(|key| metadata["labels"][key].is_null());
        let owner = Owner::of(metadata);
        Self {
            name: text("name"),
            uid: text("uid"),
            presence: if metadata["deletionTimestamp"].is_null() { Presence::Live } else { Presence::Deleting },
            progress: Progress::of(spec, status),
            suspended: spec["suspend"] == true,
            error: metadata["annotations"][names::stamp::ERROR].as_str().map(|text| json::one_line(text, 4096)),
            parallelism: u32::deserialize(&spec["parallelism"]).unwrap_or(1),
            has_start_time: status["startTime"].is_string(),
            failure: failure(status),
            finalizer: has_finalizer(metadata),
            queue_label: metadata["labels"][kueue::QUEUE_LABEL].as_str().map(str::to_owned),
            holds_by_suspend: stamp.plan.version() == Some(Version::V1) || kueue::needs_parallelism(metadata),
            is_helm_hook: doubt::helm_events(metadata).next().is_some(),
            wanted,
            doubts: doubts(&stamp, owner.as_ref(), unhashed, &workload),
            workload,
            active_deadline: spec["activeDeadlineSeconds"].as_i64().map(SignedDuration::from_secs),
            completions: usize::deserialize(&spec["completions"]).ok(),
            indexed: spec["completionMode"] == "Indexed",
            pod_selector: selector.unwrap_or_default().to_string(),
            lost_labels: lost.filter_map(|key| Some((key.to_owned(), template[key].as_str()?.to_owned()))).collect(),
            owner,
            stamp,
        }
    }

    /// Whether the Job is sure never to have had a pod, and has not ended. A status that shows no pod could merely be late.
    pub fn never_started(&self) -> bool {
        // While the webhook is unregistered, a Job at `parallelism: 0` can get a `startTime`.
        let at_most_a_start_time = self.progress == Progress::Started && self.is_held_at_zero();
        self.was_never_let_start() && (self.progress == Progress::Idle || at_most_a_start_time)
    }

    /// Whether the Job has been held or suspended ever since it was created. It may have been failed or skipped meanwhile.
    pub(crate) fn was_never_let_start(&self) -> bool {
        self.is_held_at_zero() || (self.suspended && self.stamp.suspended_by.is_some())
    }

    pub(crate) fn is_held_at_zero(&self) -> bool {
        self.stamp.parallelism.is_some() && self.parallelism == 0
    }

    /// The parallelism that the Job has, or will have once it is released.
    pub(crate) fn own_parallelism(&self) -> u32 {
        self.stamp.parallelism.filter(|_| self.parallelism == 0).unwrap_or(self.parallelism)
    }

    /// Whether Kueue decides when the Job is suspended, or will once it is released.
    pub(crate) fn is_queued(&self) -> bool {
        self.queue_label.is_some() || self.stamp.queue_name.is_some()
    }

    /// Whether the Job's own author keeps it from starting. Such a Job takes no claim, so that it blocks no other.
    pub(crate) fn is_paused(&self) -> bool {
        let suspended_by_author =
            self.suspended && !self.is_queued() && self.stamp.suspended_by != Some(Suspender::Fencepost);
        suspended_by_author || self.own_parallelism() == 0
    }

    /// Says why a Job that has started and was then suspended may not be resumed, if it may not.
    pub(crate) fn resume_objection(&self) -> Option<&'static str> {
        let runs = self.stamp.policy.runs;
        if runs.repeat == Repeat::Never {
            Some("it has run, and a resume would start its pods again: delete it, and raise spec.rerun of its record")
        } else if runs.needs_claim() && self.workload.hash != self.stamp.plan.workload_hash {
            Some("it is no longer the plan that it started with: undo the edit, or create a new Job")
        } else {
            None
        }
    }

    pub(crate) fn failed_for(&self, reason: Failure) -> bool {
        self.failure.as_ref().is_some_and(|(own, _)| *own == reason)
    }

    /// Whether the Job was created after `other`.
    pub(crate) fn is_newer_than(&self, other: &Self) -> bool {
        (self.stamp.stamped_at, &self.uid) > (other.stamp.stamped_at, &other.uid)
    }

    /// Says when the Job fails if it is still waiting then.
    pub fn hold_deadline(&self) -> Option<Timestamp> {
        let (wait, since) =
            self.stamp.reported_wait.as_ref().filter(|_| self.stamp.waiting_for.is_some() && self.never_started())?;
        // Without Fencepost such a pod would be pending, and the Job's own deadline would run.
        let own = self.active_deadline.filter(|_| matches!(wait, Wait::Source(_)) && !self.is_paused());
        since.checked_add(own.into_iter().chain(self.stamp.policy.hold.duration()).min()?).ok()
    }

    /// Whether a change to the Job's record may change what the controller must do with the Job.
    pub fn follows_record(&self) -> bool {
        self.stamp.outcome.is_none() && (self.never_started() || self.stamp.policy.runs.needs_claim())
    }

    /// Whether two copies of a Job have the same stamp, as far as it says what to read.
    pub fn reads_as(&self, other: &Self) -> bool {
        self.stamp.plan == other.stamp.plan && self.stamp.record == other.stamp.record
    }

    /// Lists the sources whose changes concern the Job.
    pub fn source_ids(&self) -> impl Iterator<Item = &SourceId> {
        self.wanted.iter().map(|wanted| &wanted.id).chain(self.stamp.plan.sources.iter().map(|source| &source.id))
    }

    /// Lists the stamp's sources, to be read again.
    pub fn stamped_sources(&self) -> Vec<Wanted> {
        self.stamp.plan.sources.iter().map(Wanted::from).collect()
    }

    /// Says why the Job may be more than a repeat even if its plan has run, and what to do about that.
    pub fn doubt(&self) -> Option<String> {
        let doubts: Vec<_> = self.doubts.iter().take(5).map(Doubt::to_string).collect();
        let runs = self.stamp.policy.runs;
        let fix = if runs.when_unsure == Some(WhenUnsure::Run) {
            "Such a Job runs, since the JobGuard has runs.whenUnsure: Run"
        } else if runs.repeat == Repeat::UntilSuccess {
            "To run such Jobs, set runs.whenUnsure: Run in the JobGuard"
        } else {
            "Only repeat: UntilSuccess with runs.whenUnsure: Run runs such Jobs unasked"
        };
        (!doubts.is_empty()).then(|| format!("It may not really be a repeat, because {}. {fix}", doubts.join(", and ")))
    }
}

fn failure(status: &Value) -> Option<(Failure, String)> {
    json::items(&status["conditions"]).iter().filter(|condition| condition["type"] == "FailureTarget").find_map(
        |condition| {
            let reason = Failure::ALL.into_iter().find(|reason| condition["reason"] == reason.to_string())?;
            Some((reason, json::one_line(condition["message"].as_str().unwrap_or_default(), 1024)))
        },
    )
}

/// What the Job's author or its guard has left out by name raises no doubt.
fn doubts(stamp: &Stamp, owner: Option<&Owner>, unhashed: Vec<Wanted>, workload: &Workload) -> Vec<Doubt> {
    if stamp.policy.runs.repeat == Repeat::Always {
        return Vec::new();
    }
    let secrets = unhashed.into_iter().filter(|wanted| wanted.id.kind == SourceKind::Secret);
    let mut doubts: Vec<_> = secrets.map(|wanted| Doubt::UnhashedSecret(wanted.id)).collect();
    doubts.extend(workload.movable_images.iter().cloned().map(Doubt::MovableImage));
    if owner.is_some_and(|owner| owner.is_cron_job() && !stamp.task_by_owner) {
        doubts.push(Doubt::CronJobTick);
    }
    match stamp.helm_action {
        Some(HelmAction::Install) => doubts.push(Doubt::HelmInstall),
        Some(HelmAction::Unknown) => doubts.push(Doubt::UnknownHelmAction),
        Some(HelmAction::Upgrade) | None => {}
    }
    doubts
}

/// Whether a Job has Fencepost's finalizer.
pub fn has_finalizer(metadata: &Value) -> bool {
    json::items(&metadata["finalizers"]).iter().any(|finalizer| finalizer == names::FINALIZER)
}
