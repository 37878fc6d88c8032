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
    doubt::{self, Doubt},
    helm::{self, HelmAction},
    kueue,
    labels::{self, NAME_LABELS, UID_LABELS},
    plan::{FieldKey, Fingerprint, Workload, sources},
    spec::{Repeat, WhenUnsure},
    velero,
};
use crate::{
    guard::{SourceId, SourceKind},
    json, names,
};

const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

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
    pub(crate) start_time: Option<Timestamp>,
    /// Whether the Job controller has failed it at its `activeDeadlineSeconds`.
    pub(crate) is_past_deadline: bool,
    /// Whether its `managedBy` names another controller than Kubernetes' own.
    pub(crate) is_managed_elsewhere: bool,
    /// Whether its pods have the label that keeps them out of Velero's backups.
    pub(crate) excludes_pods_from_backup: bool,
    /// Whether it has Fencepost's admission gate for Kueue.
    pub(crate) is_gated: bool,
    /// The reason and the message, if Fencepost has failed it.
    pub failure: Option<(Failure, String)>,
    pub(crate) finalizer: bool,
    /// The value of Kueue's queue label.
    pub(crate) queue_label: Option<String>,
    /// Whether it must be held by `suspend`: it has a `v1` plan, or `parallelism: 0` would be refused.
    pub(crate) holds_by_suspend: bool,
    pub(crate) is_helm_hook: bool,
    /// The sources that its spec and annotations name now. The stamp has those that they named.
    pub(crate) wanted: Vec<Wanted>,
    /// What its spec says now.
    pub(crate) workload: Workload,
    /// See [`Fingerprint::config_selection`].
    pub(crate) config_selection: String,
    /// Whether each pattern of `config.ignore` names one of its sources.
    pub(crate) ignore_matches: BTreeMap<String, bool>,
    /// Why it may be more than a repeat even if its plan has run, as far as the Job alone shows.
    pub(crate) doubts: Vec<Doubt>,
    /// Its `activeDeadlineSeconds`, as its author wrote it.
    pub(crate) active_deadline: Option<SignedDuration>,
    pub(crate) completions: Option<usize>,
    pub(crate) indexed: bool,
    pub(crate) pod_selector: String,
    /// The labels that its author gave it.
    pub(crate) labels: Vec<(String, String)>,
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

/// What has kept a Job from starting ever since it was created. It follows from the stamp and the spec together.
///
/// A Job that its author [pauses](Job::is_paused) can be in any of these states, so that is none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hold {
    /// Nothing has, so the Job may have had pods.
    NotHeld,
    /// The webhook keeps `spec.parallelism` at 0. The Job may be suspended too.
    AtZero,
    /// The Job is suspended, and has never been resumed. The stamp says for whom.
    BySuspend,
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
            workload.fields = Vec::new();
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
            start_time: json::time(&status["startTime"]),
            is_past_deadline: json::items(&status["conditions"]).iter().any(|it| it["reason"] == "DeadlineExceeded"),
            is_managed_elsewhere: spec["managedBy"].as_str().is_some_and(|manager| manager != JOB_CONTROLLER),
            excludes_pods_from_backup: template[velero::EXCLUDE_LABEL] == "true",
            is_gated: kueue::has_gate(metadata),
            failure: failure(status),
            finalizer: has_finalizer(metadata),
            queue_label: metadata["labels"][kueue::QUEUE_LABEL].as_str().map(str::to_owned),
            holds_by_suspend: stamp.plan.is_v1() || kueue::needs_parallelism(metadata, spec) || is_gang(spec),
            is_helm_hook: helm::is_hook(metadata),
            wanted,
            config_selection: sources::selection(metadata, &stamp.policy),
            ignore_matches: sources::ignore_matches(metadata, &spec["template"]["spec"], &stamp.policy),
            doubts: doubts(&stamp, owner.as_ref(), unhashed, &workload),
            workload,
            active_deadline: own_deadline(spec, stamp.deadline_extension).map(SignedDuration::from_secs),
            completions: usize::deserialize(&spec["completions"]).ok(),
            indexed: spec["completionMode"] == "Indexed",
            pod_selector: selector.unwrap_or_default().to_string(),
            labels: labels::own(&metadata["labels"])
                .map(|(key, value)| (key.clone(), json::text(value).into()))
                .collect(),
            lost_labels: lost.filter_map(|key| Some((key.to_owned(), template[key].as_str()?.to_owned()))).collect(),
            owner,
            stamp,
        }
    }

    fn hold(&self) -> Hold {
        if self.stamp.parallelism.is_some() && self.parallelism == 0 {
            Hold::AtZero
        } else if self.stamp.suspended_by.is_some() && self.suspended {
            Hold::BySuspend
        } else {
            Hold::NotHeld
        }
    }

    /// Whether the Job is sure never to have had a pod, and has not ended. A status that shows no pod could merely be late.
    pub fn never_started(&self) -> bool {
        match self.hold() {
            Hold::NotHeld => false,
            // While the webhook is unregistered, a Job at `parallelism: 0` can get a `startTime`.
            Hold::AtZero => matches!(self.progress, Progress::Idle | Progress::Started),
            Hold::BySuspend => self.progress == Progress::Idle,
        }
    }

    /// Whether the Job has been held or suspended ever since it was created. It may have been failed or skipped meanwhile.
    pub(crate) fn was_never_let_start(&self) -> bool {
        self.hold() != Hold::NotHeld
    }

    /// Whether someone has undone the Job's hold while the webhook was not called, as `fencepost cleanup` says to.
    pub(crate) fn is_started_by_hand(&self) -> bool {
        self.stamp.is_held() && !self.was_never_let_start() && self.stamp.outcome.is_none()
    }

    pub(crate) fn is_held_at_zero(&self) -> bool {
        self.hold() == Hold::AtZero
    }

    /// The parallelism that the Job has, or will have once it is released.
    pub fn own_parallelism(&self) -> u32 {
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

    /// Whether the Job has work to do, and its author allows it no pod.
    pub(crate) fn is_parked(&self) -> bool {
        self.own_parallelism() == 0 && self.completions != Some(0)
    }

    /// Says why a Job that has started and was then suspended may not be resumed, if it may not.
    pub fn resume_objection(&self) -> Option<&'static str> {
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

    /// Gives what a record keeps of the Job beside its plan.
    pub(crate) fn fingerprint(&self, key: Option<&FieldKey>) -> Fingerprint {
        Fingerprint {
            config_selection: self.config_selection.clone(),
            source_uids: self.stamp.source_uids.clone(),
            helm_revision_uid: self.stamp.helm_history.as_ref().and_then(|history| history.uids.first().cloned()),
            ..Fingerprint::of_workload(&self.workload, key)
        }
    }

    /// Says why the Job may be more than a repeat even if its plan has run, and what to do about that.
    pub fn doubt(&self) -> Option<String> {
        Some(self.explain_doubt(&self.stamp.doubt.clone().or_else(|| doubt::join(&self.doubts))?))
    }

    pub(crate) fn explain_doubt(&self, reason: &str) -> String {
        let runs = self.stamp.policy.runs;
        let fix = if runs.when_unsure == Some(WhenUnsure::Run) {
            "Such a Job runs, unless the JobGuard has runs.whenUnsure: Skip"
        } else if runs.repeat == Repeat::UntilSuccess {
            "To run such Jobs, remove runs.whenUnsure from the JobGuard"
        } else {
            "Under repeat: Never, such a Job runs only after `fencepost rerun`, whatever runs.whenUnsure says"
        };
        format!("It may not really be a repeat, because {}. {fix}", json::one_line(reason, 1500))
    }
}

/// Kubernetes refuses a gang that is larger than the Job's parallelism.
fn is_gang(spec: &Value) -> bool {
    spec["scheduling"].as_object().into_iter().flatten().any(|(_, policy)| policy["gang"]["minCount"].is_number())
}

/// Gives `activeDeadlineSeconds` without the seconds that the webhook has added.
pub(crate) fn own_deadline(spec: &Value, extension: Option<i64>) -> Option<i64> {
    let seconds = spec["activeDeadlineSeconds"].as_i64()?;
    Some(seconds.checked_sub(extension.unwrap_or(0)).filter(|own| *own >= 0).unwrap_or(seconds))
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
