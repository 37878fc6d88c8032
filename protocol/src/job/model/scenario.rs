//! What stays the same throughout one check: the guard, the budget, and the objects that users create.

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use serde_json::Value;

use super::{
    intern::{Interned, Memo},
    world::{Budget, Config, JOBS, Key, Pod, Sources, World},
};
use crate::{
    guard::SourceKind,
    job::{
        Content, Facts, Guard, HelmQuery, HelmRevision, Job, Need, Reading, Stamp, Standing, Suspender, Wanted, admit,
        helm::PENDING,
        plan::{Plan, Version, Workload},
        record::Record,
        settle::Step,
        spec::Policy,
        testing::{compile, hash_key, patched, yaml},
        velero,
    },
};

/// The byte that each [`Key`] repeats.
const KEY_BYTES: [Option<u8>; 3] = [Some(1), None, Some(2)];

/// Something that the design relies on. The model takes it out of the surroundings, never out of the code under test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Safeguard {
    /// A write to the record fails if the record has changed since it was read.
    RecordPrecondition,
    /// The same holds for a write to a Job.
    JobPrecondition,
    /// The webhook keeps a Job held through a user's update.
    Hold,
    /// The webhook judges a success.
    Verdict,
    /// The controller marks a running Job whose config has changed.
    Mark,
    /// A Job that needs a claim has the finalizer until it is released.
    FinalizerWhileHeld,
    /// A Job gets the finalizer with its first success or failure.
    FinalizerAtEnd,
    /// A claim waits for the pods of the one before.
    PodCheck,
    /// A full history is checked against the Jobs.
    HistoryCheck,
    /// The record keeps the claim before an unused one.
    GiveBack,
    /// The controller fails a superseded Job that is being deleted, so that its pods can go.
    FreePods,
    /// The record follows the config between Jobs.
    Upkeep,
    /// The controller looks at the task's other held Jobs.
    Queue,
    /// The controller looks at a held Job again when its timeout has passed.
    Timer,
    /// The claim says that a newer Job replaces its own.
    ReplacedBy,
    /// A `v2` plan carries its `v1` hash.
    V1Hash,
    /// A Job is pinned before it takes the claim.
    PinFirst,
    /// A Job's stamp says that its pin has failed, so that the others can pass it.
    ReportPinFailure,
    /// A Secret's digest, and a run's digests of fields, say which key made them.
    KeyId,
    /// The record keeps the plans that ran before the last one.
    EarlierPlans,
    /// The record keeps a run that had no claim.
    UnclaimedRun,
    /// A held Job waits for one that runs without a claim.
    WaitForUnclaimed,
    /// The record says that an approval is spent.
    SpentApproval,
    /// A run says how its plan was hashed.
    Selection,
    /// A run has digests of its fields.
    FieldDigests,
    /// A stamp has the UIDs of the sources.
    SourceUids,
    /// A stamp has the revisions of the Helm release.
    HelmHistory,
    /// The webhook reads the stamp that a restored Job brings.
    RestoredStamp,
    /// Fencepost sees that a backup tool has created an object.
    RestoreLabel,
    /// The controller takes the hold out of the stamp of a Job that was started by hand.
    AcceptStart,
}

/// How a scenario differs from the one in which all Jobs are alike and read one ConfigMap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Variant {
    Plain,
    /// Its creator suspends the first Job.
    FirstSuspended,
    /// The first release has stamped the first Job, which is therefore held by `suspend`.
    FirstV1,
    /// The first Job's ConfigMap cannot be copied until an admin repairs that.
    FirstPinFails,
    /// The Jobs read a Secret too, and the key that hashes it may be deleted.
    KeyLoss,
    /// An admin may adopt the plan that would run now.
    Adoption,
    /// The guard may go to `Warn`, and back.
    Warn,
    /// The guard may come to ignore a variable of the Jobs, and stop that again.
    GuardEdit,
    /// The guard may be edited so, and each Job has another image than the one before.
    GuardEditAndImages,
    /// The application may be installed afresh, which gives its ConfigMap a new UID.
    Reinstall,
    /// The same may happen to a Helm release, whose Jobs and ConfigMap are hooks of its upgrades.
    HelmReinstall,
    /// The first Job and the record may be backed up, and restored in either order.
    Restore,
    /// Only the record is restored, and without its status.
    RestoreWithoutStatus,
    /// An admin may start a held Job by hand.
    BreakGlass,
}

/// All that a controller's decision can depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct View {
    pub(super) job: Interned<Job>,
    pub(super) record: Option<Interned<Record>>,
    pub(super) sources: Sources,
    pub(super) late: bool,
    pub(super) pin_fails: bool,
    pub(super) pods: [Pod; JOBS],
    pub(super) standings: [Standing; JOBS],
    pub(super) others: [Option<Interned<Job>>; JOBS],
}

/// An update of a Job, and all that the webhook's answer can depend on apart from the stored Job.
pub(super) type Review = (Interned<Job>, Writer, Option<Interned<Record>>, Sources);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Writer {
    User,
    Controller,
    /// Anyone writes through `jobs/status`.
    Status,
}

/// There are many worlds but few distinct objects and decisions, so each is computed once.
#[derive(Default)]
pub(super) struct Caches {
    pub(super) jobs: Memo<Job, Interned<Job>>,
    pub(super) records: Memo<Record, Interned<Record>>,
    pub(super) steps: Memo<Step, Interned<Step>>,
    pub(super) created: Memo<(usize, Sources, bool), Interned<Job>>,
    pub(super) reviews: Memo<(Interned<Job>, Review), Option<Interned<Job>>>,
    pub(super) decisions: Memo<View, Option<Interned<Step>>>,
    pub(super) upkeeps: Memo<(Interned<Record>, Sources), Option<Interned<Step>>>,
    pub(super) endings: Memo<World, Option<World>>,
}

pub(super) struct Scenario {
    /// The guard before its edit, and after it.
    guards: [Guard; 2],
    pub(super) variant: Variant,
    pub(super) budget: Budget,
    /// How many times a slow controller may begin to work.
    pub(super) slow_reconciles: u8,
    without: Option<Safeguard>,
    /// Some world must be like this, or the scenario does not test what it is meant to.
    pub(super) reaches: fn(&World) -> bool,
    /// What a read of the sources finds, by [`Config`] and then by [`Key`].
    readings: [[Reading; 3]; 2],
    pub(super) caches: Caches,
}

impl Scenario {
    pub(super) fn new(
        guard: &str,
        variant: Variant,
        [jobs, config_edits, other_acts, slow]: [u8; 4],
        without: Option<Safeguard>,
        reaches: fn(&World) -> bool,
    ) -> Self {
        let mut spec = yaml(guard);
        spec["task"] = yaml("{by: Labels, labels: [task]}");
        let edit = match variant {
            Variant::Warn => "{mode: Warn, runs: null}",
            _ => "plan: {ignore: ['/spec/template/spec/containers/(name)/env']}",
        };
        let guards = [&spec, &patched(&spec, edit)].map(|spec| compile("model", &spec.to_string()).unwrap());
        let Err(admit::Stop::Need(Need::Config(wanted))) =
            admit::create(&guards[0], &manifest(0, variant), &helm_facts(0, false), second(0))
        else {
            panic!("the webhook must read a new Job's config")
        };
        Self {
            guards,
            variant,
            budget: Budget { jobs, config_edits, other_acts },
            slow_reconciles: slow,
            without,
            reaches,
            readings: ["a", "b"].map(|value| KEY_BYTES.map(|key| read(&wanted, value, key))),
            caches: Caches::default(),
        }
    }

    pub(super) fn first_world(&self) -> World {
        World { budget: self.budget, pin_fails: self.variant == Variant::FirstPinFails, ..World::default() }
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.guards[0].spec.policy
    }

    pub(super) fn has(&self, safeguard: Safeguard) -> bool {
        self.without != Some(safeguard)
    }

    pub(super) fn reading(&self, Sources { config, key, reinstalled }: Sources) -> Reading {
        let mut reading = self.readings[config as usize][key as usize].clone();
        if self.variant == Variant::Reinstall && self.has(Safeguard::SourceUids) {
            reading.uids.insert("configmaps/app".to_owned(), reinstalled.to_string());
        }
        if !self.has(Safeguard::KeyId) {
            for source in &mut reading.sources {
                source.key_id = None;
            }
        }
        reading
    }

    /// Gives the facts that every decision may ask for.
    pub(super) fn facts(&self, sources: Sources) -> Facts {
        let key = if self.has(Safeguard::KeyId) { sources.key } else { Key::Original };
        let key = KEY_BYTES[key as usize].filter(|_| self.has(Safeguard::FieldDigests));
        Facts {
            config: Some(self.reading(sources)),
            field_key: Some(key.map(|byte| hash_key(byte).for_fields("ns"))),
            ..Facts::default()
        }
    }

    /// Finds what a plan was made from.
    pub(super) fn origin(&self, plan: &Plan) -> (Config, Key) {
        let is_origin = |(config, key): &(Config, Key)| {
            let sources = &self.readings[*config as usize][*key as usize].sources;
            sources.iter().map(|source| &source.digest).eq(plan.sources.iter().map(|source| &source.digest))
        };
        let keys = [Key::Original, Key::Lost, Key::New];
        [Config::A, Config::B].into_iter().flat_map(|config| keys.map(|key| (config, key))).find(is_origin).unwrap()
    }

    /// Gives a Job of the backup as the webhook admits it in the new cluster.
    pub(super) fn restore(&self, index: usize, job: &Job, sources: Sources) -> Interned<Job> {
        let mut sent = manifest(index, self.variant);
        if self.has(Safeguard::RestoredStamp) {
            json_patch::merge(&mut sent, &job.stamp.patch());
            sent["spec"]["parallelism"] = job.parallelism.into();
        }
        if self.has(Safeguard::RestoreLabel) {
            sent["metadata"]["labels"][velero::RESTORE_LABEL] = "nightly".into();
            // The API server adds this label to a Job that it stores.
            sent["spec"]["template"]["metadata"]["labels"]["job-name"] = job.name.as_str().into();
        }
        let facts = Facts { record: Some(None), ..self.facts(sources) };
        let admitted = admit::create(&self.guards[0], &sent, &facts, second(index)).unwrap();
        self.caches.jobs.intern(Job::read(&admitted.object).unwrap())
    }

    /// Gives a new Job as the webhook admits it.
    pub(super) fn create(&self, index: usize, sources: Sources, guard_is_edited: bool) -> Interned<Job> {
        self.caches.created.get((index, sources, guard_is_edited), |_| {
            let helm_revisions = helm_facts(index, sources.reinstalled).helm_revisions;
            let facts = Facts { record: Some(None), helm_revisions, ..self.facts(sources) };
            let guard = &self.guards[usize::from(guard_is_edited)];
            let admitted = admit::create(guard, &manifest(index, self.variant), &facts, second(index)).unwrap();
            let mut job = Job::read(&admitted.object).unwrap();
            if self.variant == Variant::FirstV1 && index == 0 {
                job = stamped_by_first_release(job.stamp, admitted.object);
            }
            if !self.has(Safeguard::Selection) {
                "always the same".clone_into(&mut job.workload.selection);
            }
            if !self.has(Safeguard::HelmHistory) {
                job.stamp.helm_history = None;
            }
            if !self.has(Safeguard::V1Hash) {
                job.workload.hash_v1.clear();
                job.stamp.plan.workload_hash_v1.clear();
            }
            job.finalizer &= self.has(Safeguard::FinalizerWhileHeld);
            self.caches.jobs.intern(job)
        })
    }
}

fn manifest(index: usize, variant: Variant) -> Value {
    let secret = if variant == Variant::KeyLoss { ", {secretRef: {name: app}}" } else { "" };
    let version = if variant == Variant::GuardEditAndImages { index } else { 0 };
    let config = format!("env: [{{name: A}}], envFrom: [{{configMapRef: {{name: app}}}}{secret}]");
    let pod = format!("{{restartPolicy: Never, containers: [{{name: main, image: 'app:{version}', {config}}}]}}");
    let spec = format!("{{backoffLimit: 0, selector: {{matchLabels: {{job: '{index}'}}}}, template: {{spec: {pod}}}}}");
    let mut job =
        yaml(&format!("{{metadata: {{name: job-{index}, uid: '{index}', labels: {{task: it}}}}, spec: {spec}}}"));
    job["spec"]["suspend"] = (variant == Variant::FirstSuspended && index == 0).into();
    if variant == Variant::HelmReinstall {
        job["metadata"]["annotations"]["helm.sh/hook"] = "pre-upgrade".into();
    }
    job
}

/// Gives Helm's Secrets during the upgrade that creates this Job. Each Job has had an upgrade of its own.
fn helm_facts(index: usize, reinstalled: bool) -> Facts {
    let revision = |version: usize| {
        let labels = format!("{{name: app, status: pending-upgrade, version: '{version}'}}");
        let secret = yaml(&format!("{{uid: {reinstalled}-{version}, labels: {labels}}}"));
        HelmRevision::from(&serde_json::from_value::<ObjectMeta>(secret).unwrap())
    };
    let query = |selector: &str| HelmQuery { namespace: Some(String::new()), selector: selector.to_owned() };
    let pending = (query(PENDING), vec![revision(index)]);
    let all = (query("owner=helm,name=app"), (0..=index).map(revision).collect());
    Facts { helm_revisions: [pending, all].into(), ..Facts::default() }
}

/// Reads the sources, with `value` in the ConfigMap and with a key that repeats the byte `key`.
fn read(wanted: &[Wanted], value: &str, key: Option<u8>) -> Reading {
    let secret = Secret { data: Some([("token".to_owned(), ByteString(vec![0]))].into()), ..Secret::default() };
    let map = ConfigMap { data: Some([("key".to_owned(), value.to_owned())].into()), ..ConfigMap::default() };
    let content = |wanted: &Wanted| match wanted.id.kind {
        SourceKind::ConfigMap => Content::from(map.clone()),
        SourceKind::Secret => Content::from(secret.clone()),
    };
    let key = key.map(hash_key);
    wanted.iter().map(|wanted| Reading::new("ns", key.as_ref(), wanted, Some(&content(wanted)))).collect()
}

/// Gives a held Job a `v1` plan, and holds it by `suspend`.
fn stamped_by_first_release(stamp: Stamp, mut object: Value) -> Job {
    let workload = Workload::of(Version::V1, &object["metadata"], &object["spec"], &stamp.policy.plan, None);
    let plan = workload.on(&stamp.plan.sources);
    json_patch::merge(&mut object, &yaml("spec: {suspend: true, parallelism: 1}"));
    let stamp = Stamp { plan, parallelism: None, suspended_by: Some(Suspender::Fencepost), ..stamp };
    json_patch::merge(&mut object, &stamp.patch());
    Job::read(&object).unwrap()
}

pub(super) fn second(count: usize) -> Timestamp {
    Timestamp::from_second(count.try_into().unwrap()).unwrap()
}

/// Reads the index of a Job from the end of its UID or its pod selector. `None` if that is an adoption's.
pub(super) fn index_of(text: &str) -> Option<usize> {
    text[text.len() - 1..].parse().ok().filter(|_| !text.contains("adopted"))
}
