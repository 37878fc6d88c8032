//! How the objects stand at the end of a step, in a form that compares between runs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Mask, Play, Version,
    fields::{self, Fields, PRESENCE},
    mask::common_parent,
};

/// The objects at the end of a step, by the names that [`Mask`] gives them.
#[derive(Clone, Debug, Default)]
pub struct State {
    objects: BTreeMap<String, Standing>,
}

#[derive(Clone, Debug, Default)]
struct Standing {
    /// It is empty for an object that is gone.
    fields: Fields,
    generation: i64,
    /// The paths that the operator has written. Only those are compared, since other controllers have their own timing.
    written: BTreeSet<String>,
}

impl State {
    /// The state that `play` had reached at the end of `step`, or has reached so far.
    pub fn of(play: &Play, step: usize, mask: &Mask) -> Self {
        let versions = || play.versions.iter().filter(|version| version.step <= step);
        let mut latest = Vec::<&Version>::new();
        for version in versions() {
            match latest.iter_mut().find(|known| known.id == version.id) {
                Some(known) => *known = version,
                None => latest.push(version),
            }
        }
        let generated = latest.iter().filter_map(|it| Some((it.id.name.as_str(), mask.prefix(&it.id, it.object())?)));
        let mut generated: Vec<_> = generated.collect();
        // A child's name often starts with that of its owner.
        generated.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        let general = |text: &str| {
            generated.iter().fold(text.to_owned(), |text, (name, prefix)| text.replace(name, &format!("{prefix}*")))
        };

        let mut written = BTreeMap::<_, BTreeSet<_>>::new();
        let by_operator =
            play.writes.iter().filter(|write| write.step <= step).filter_map(|write| play.version_of(write));
        for version in by_operator.chain(versions().filter(|version| play.samples.contains(&version.id))) {
            // The API server fills in the first status of a built-in kind.
            let is_own = |path: &&String| version.before.is_some() || !path.starts_with("/status/");
            let paths =
                version.replaced.iter().map(|(path, _)| path).filter(is_own).filter(|_| version.after.is_some());
            written
                .entry(&version.id)
                .or_default()
                .extend(paths.map(|path| general(path)).chain([PRESENCE.to_owned()]));
        }

        let mut objects = BTreeMap::<String, Standing>::new();
        // Of the objects that share a name, those that are still there come first.
        latest.sort_by_key(|version| version.after.is_none());
        for version in latest {
            let name = mask.name(&version.id, version.object());
            let name = (1..=objects.len() + 1)
                .map(|nth| if nth == 1 { name.clone() } else { format!("{name}#{nth}") })
                .find(|it| !objects.contains_key(it));
            let value = |value: &Value| value.as_str().map_or_else(|| value.clone(), |text| general(text).into());
            let standing = Standing {
                fields: version.fields.iter().map(|(path, it)| (general(path), value(it))).collect(),
                generation: version.object()["metadata"]["generation"].as_i64().unwrap_or_default(),
                written: written.remove(&version.id).unwrap_or_default(),
            };
            objects.insert(name.unwrap_or_default(), standing);
        }
        Self { objects }
    }

    /// The value at a path of an object. For an object that is gone there is none.
    pub(super) fn value(&self, object: &str, path: &str) -> Option<&Value> {
        self.objects.get(object)?.fields.get(path)
    }

    /// Like [`Self::value`], but an observed generation is told by how far it is behind.
    pub(super) fn comparable(&self, object: &str, path: &str) -> Option<Value> {
        let value = self.value(object, path)?;
        let observed =
            value.as_i64().or_else(|| value.as_str()?.parse().ok()).filter(|_| fields::is_observed_generation(path));
        Some(observed.map_or_else(|| value.clone(), |observed| (self.objects[object].generation - observed).into()))
    }

    /// The objects and paths at which two states differ. An object that only one has counts once.
    pub(super) fn differences(&self, other: &Self, mask: &Mask) -> Vec<(String, String)> {
        let mut found = Vec::new();
        for name in self.objects.keys().chain(other.objects.keys()).collect::<BTreeSet<_>>() {
            let written =
                [self, other].into_iter().filter_map(|state| state.objects.get(name)).flat_map(|it| &it.written);
            let differs =
                |path: &&String| self.comparable(name, path) != other.comparable(name, path) && !mask.hides(name, path);
            let is_in_both = self.value(name, PRESENCE).is_some() && other.value(name, PRESENCE).is_some();
            let paths = written.collect::<BTreeSet<_>>().into_iter().filter(|path| is_in_both || *path == PRESENCE);
            found.extend(paths.filter(differs).map(|path| (name.clone(), path.clone())));
        }
        found
    }

    /// Whether nothing differs but what is masked.
    pub fn is_like(&self, other: &Self, mask: &Mask) -> bool {
        self.differences(other, mask).is_empty()
    }
}

impl Mask {
    /// Masks what differs between two runs that have had no fault up to the end of `step`.
    ///
    /// What only one of them has stays in view, since it may be a matter of timing in this one workload.
    pub fn learn(&mut self, plays: [&Play; 2], step: usize) {
        self.learn_names(plays, step);
        let [first, second] = plays.map(|play| State::of(play, step, self));
        let differences = first.differences(&second, self);
        for (object, path) in differences.iter().filter(|(_, path)| path != PRESENCE) {
            if first.value(object, path).is_none() {
                continue;
            }
            if second.value(object, path).is_some() {
                self.hide(object, path);
                continue;
            }
            // Each run has a key of its own in one map, so the keys are made up.
            let only_in_second =
                differences.iter().filter(|(name, other)| name == object && first.value(name, other).is_none());
            if let Some(parent) =
                only_in_second.filter_map(|(_, other)| common_parent(path, other)).max_by_key(|it| it.len())
            {
                self.hide(object, parent);
            }
        }
    }
}
