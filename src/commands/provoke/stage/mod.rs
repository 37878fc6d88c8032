//! What the proxy and the player of a trial share: the play so far, the cluster as it really is, and the armed fault.

mod mirror;
mod trigger;

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use fencepost_analysis::{
    provoke::{Finding, Verb},
    search::{Mask, ObjectId, OperatorWrite, Play},
};
use fencepost_cluster::{Cluster, Resolved};
use serde_json::Value;
use tokio::sync::watch;
pub(super) use trigger::{Cue, Point, Trigger};

/// A pod that has not changed for this long is stuck, and is not waited for.
const POD_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Stage {
    pub(super) cluster: Cluster,
    /// The resource whose watches deliver nothing for now.
    pub(super) held: watch::Sender<Option<String>>,
    effects: Option<PathBuf>,
    /// The resources that are mirrored, by name. One that cannot be watched is `None`.
    mirrored: tokio::sync::Mutex<HashMap<String, Option<Resolved>>>,
    scene: Mutex<Scene>,
}

pub(super) struct Scene {
    pub(super) play: Play,
    pub(super) began: Instant,
    pub(super) mask: Mask,
    /// The objects of each mirrored resource, as they are now, each with when it last changed.
    pub(super) objects: HashMap<ObjectId, (Arc<Value>, Instant)>,
    /// The newest resourceVersion that has been seen.
    pub(super) resource_version: u64,
    /// The UIDs of the samples, of what the operator has created, and of all that those own. Only these are ever deleted.
    pub(super) created: HashSet<String>,
    /// The UIDs of what was there when its resource was first mirrored.
    pub(super) found: HashSet<String>,
    /// The paths of the leader locks that the operator has created.
    pub(super) locks: Vec<String>,
    /// The resource that the operator lists as it was, and the resourceVersion of that moment.
    pub(super) old_list: Option<(String, u64)>,
    /// The resource whose watch is held once the operator writes.
    pub(super) hold_at_write: Option<String>,
    pub(super) trigger: Option<Trigger>,
    /// When an object of the play last changed in more than a time or a masked value, or an effect occurred.
    pub(super) changed_at: Instant,
    /// When the operator's last call ended, and how many are under way. Watches and leader election do not count.
    pub(super) called_at: Instant,
    pub(super) calls: usize,
    /// When it last began a write, or had an effect.
    pub(super) acted_at: Instant,
    /// Whether the operator's last call was a write that failed, so that it may be waiting to try again.
    pub(super) owes_retry: bool,
    /// Why the play is incomplete, if it is.
    pub(super) gap: Option<String>,
}

impl Stage {
    pub(super) fn new(cluster: Cluster, effects: Option<PathBuf>) -> Self {
        let now = Instant::now();
        let scene = Scene {
            play: Play::default(),
            began: now,
            mask: Mask::default(),
            objects: HashMap::new(),
            resource_version: 0,
            created: HashSet::new(),
            found: HashSet::new(),
            locks: Vec::new(),
            old_list: None,
            hold_at_write: None,
            trigger: None,
            changed_at: now,
            called_at: now,
            calls: 0,
            acted_at: now,
            owes_retry: false,
            gap: None,
        };
        Self {
            cluster,
            held: watch::Sender::new(None),
            effects,
            mirrored: tokio::sync::Mutex::default(),
            scene: scene.into(),
        }
    }

    pub(super) fn scene(&self) -> MutexGuard<'_, Scene> {
        self.scene.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Empties the file of effects, and begins a new play.
    pub(super) fn begin(&self, samples: Vec<ObjectId>) -> anyhow::Result<()> {
        if let Some(file) = &self.effects {
            fs::write(file, "")
                .map_err(|error| anyhow::anyhow!("cannot empty {} (--effects): {error}", file.display()))?;
        }
        self.held.send_replace(None);
        let mut scene = self.scene();
        scene.play = Play { samples, ..Play::default() };
        scene.began = Instant::now();
        scene.old_list = None;
        scene.hold_at_write = None;
        scene.trigger = None;
        scene.gap = None;
        Ok(())
    }

    /// Holds the watch that is to be held from the operator's next write on, if one is.
    pub(super) fn hold_from_first_write(&self) {
        let mut scene = self.scene();
        if let Some(resource) = scene.hold_at_write.take() {
            scene.strike();
            self.held.send_replace(Some(resource));
        }
    }

    /// Adds to the play those writes that it does not have yet. A write that changes nothing gives an old resourceVersion.
    pub(super) fn note(&self, mut writes: Vec<OperatorWrite>) -> bool {
        let mut scene = self.scene();
        let Scene { play, mask, changed_at, .. } = &mut *scene;
        writes.retain(|new| {
            !play.writes.iter().any(|old| {
                old.id == new.id
                    && old.resource_version == new.resource_version
                    && old.kind.verb != Verb::Delete
                    && new.kind.verb != Verb::Delete
            })
        });
        // The watch may have shown the change already, before it was known whose it was.
        if writes.iter().filter_map(|write| play.version_of(write)).any(|version| mask.shows(version)) {
            *changed_at = Instant::now();
        }
        let is_any = !writes.is_empty();
        play.writes.extend(writes);
        is_any
    }

    /// Adds the new lines of the file of effects to the play, and returns how many it then has.
    pub(super) fn read_effects(&self) -> usize {
        let bytes = self.effects.as_ref().and_then(|file| fs::read(file).ok()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let mut scene = self.scene();
        let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        for line in whole_lines.skip(scene.play.effects.len()) {
            if scene.mask.shows_effect(line) {
                scene.changed_at = Instant::now();
                scene.acted_at = scene.changed_at;
            }
            let effect = (scene.began.elapsed(), scene.step(), line.trim().to_owned());
            scene.play.effects.push(effect);
        }
        scene.play.effects.len()
    }
}

impl Scene {
    pub(super) fn step(&self) -> usize {
        self.play.steps.len().saturating_sub(1)
    }

    /// Notes that the fault begins now.
    pub(super) fn strike(&mut self) {
        self.play.fault_at.get_or_insert(self.began.elapsed());
    }

    /// Notes the rules that a write has broken, or why it could not be judged.
    pub(super) fn note_findings(&mut self, findings: anyhow::Result<Option<Vec<Finding>>>) {
        let findings = findings.inspect_err(|error| self.gap = Some(format!("{error:#}")));
        for Finding { resource, object, violations, .. } in findings.into_iter().flatten().flatten() {
            self.play.violations.extend(violations.into_iter().map(|it| (format!("{resource} {object}"), it)));
        }
    }

    pub(super) fn has_created(&self, object: &Value) -> bool {
        object["metadata"]["uid"].as_str().is_some_and(|uid| self.created.contains(uid))
    }

    /// Whether nothing has changed for `window`, and the operator and the node are at rest.
    ///
    /// An operator that polls never rests, so after a longer time its calls no longer count.
    pub(super) fn is_quiet(&self, window: Duration) -> bool {
        let calm = self.changed_at.elapsed();
        let is_hushed = self.calls == 0 && self.called_at.elapsed() >= window.min(Duration::from_millis(250));
        calm >= window && (is_hushed || calm >= window * 2 + Duration::from_secs(1)) && !self.waits_for_a_pod()
    }

    /// Whether the operator's last write of this step has deleted something that was at work. It often goes on later.
    pub(super) fn ends_with_a_delete(&self) -> bool {
        let last = self.play.writes.last().filter(|write| write.step == self.step() && write.kind.verb == Verb::Delete);
        last.is_some_and(|write| !["jobs.batch", "pods"].contains(&write.id.resource.as_str()))
    }

    /// Whether a node or the Job controller is sure to write soon.
    fn waits_for_a_pod(&self) -> bool {
        let recent =
            self.objects.iter().filter(|(_, (object, at))| at.elapsed() < POD_PATIENCE && self.has_created(object));
        let mut pods = recent.filter(|(id, (pod, _))| id.resource == "pods" && pod["spec"]["nodeName"].is_string());
        pods.any(|(_, (pod, _))| {
            let has_ended = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
            let holds = |name: &str| {
                fencepost_protocol::json::items(&pod["status"]["conditions"])
                    .iter()
                    .any(|it| it["type"] == name && it["status"] == "True")
            };
            let is_uncounted = fencepost_protocol::json::items(&pod["metadata"]["finalizers"])
                .iter()
                .any(|it| it == "batch.kubernetes.io/job-tracking");
            let is_steady = pod["spec"]["restartPolicy"] == "Always"
                && holds("Ready")
                && pod["metadata"]["deletionTimestamp"].is_null();
            is_uncounted || !(has_ended || is_steady)
        })
    }
}
