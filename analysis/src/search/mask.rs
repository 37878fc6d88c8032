//! What differs from run to run with no fault, and so proves nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{ObjectId, Play, Version, fields, fields::PRESENCE};

/// What changes this often while nothing is edited goes on for ever.
const RESTLESS_CHANGES: usize = 3;

/// It is learned from clean runs, and holds for every workload.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mask {
    /// For each object, the paths that are left out, with all below them.
    pub(super) paths: BTreeMap<String, BTreeSet<String>>,
    /// For each resource, the starts of the names to which the operator adds a random end.
    pub(super) prefixes: BTreeMap<String, BTreeSet<String>>,
    /// The effects that occur by the clock.
    pub(super) effects: BTreeSet<String>,
}

impl Mask {
    /// Names an object so that it has the same name in every run. A generated name becomes its prefix and its owner.
    pub(super) fn name(&self, id: &ObjectId, object: &serde_json::Value) -> String {
        let Some(prefix) = self.prefix(id, object) else { return id.to_string() };
        let id = ObjectId { name: format!("{prefix}*"), ..id.clone() };
        let reference = &object["metadata"]["ownerReferences"][0];
        match reference["name"].as_str() {
            Some(owner) if !prefix.starts_with(owner) => format!("{id} of {}", self.owner_name(reference, owner)),
            _ => id.to_string(),
        }
    }

    /// The operator may have made up the owner's name too.
    fn owner_name(&self, reference: &serde_json::Value, name: &str) -> String {
        let kind = reference["kind"].as_str().unwrap_or_default().to_lowercase();
        let of_kind = self.prefixes.iter().filter(|(resource, _)| resource.starts_with(kind.trim_end_matches('y')));
        let mut prefixes = of_kind.flat_map(|(_, prefixes)| prefixes);
        prefixes.find(|prefix| name.starts_with(*prefix)).map_or_else(|| name.to_owned(), |prefix| format!("{prefix}*"))
    }

    /// The part of a generated name that is the same in every run.
    pub(super) fn prefix<'a>(&'a self, id: &ObjectId, object: &'a serde_json::Value) -> Option<&'a str> {
        // A StatefulSet gives its pods a `generateName` too, but ends their names with an ordinal.
        // The API server adds 5 characters, and a `unique` rule 16.
        let is_generated =
            |prefix: &&str| [prefix.len().min(58) + 5, prefix.len().min(36) + 16].contains(&id.name.len());
        let mut learned = self.prefixes.get(&id.resource).into_iter().flatten().map(String::as_str);
        let learned = learned.find(|prefix| id.name.starts_with(prefix) && id.name.len() > prefix.len());
        learned.or_else(|| object["metadata"]["generateName"].as_str().filter(is_generated))
    }

    pub(super) fn hides(&self, object: &str, path: &str) -> bool {
        let object = object.split('#').next().unwrap_or(object);
        let is_below =
            |masked: &String| path.strip_prefix(masked).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.paths.get(object).is_some_and(|masked| masked.iter().any(is_below))
    }

    pub(super) fn hide(&mut self, object: &str, path: &str) -> bool {
        let object = object.split('#').next().unwrap_or(object);
        self.paths.entry(object.to_owned()).or_default().insert(path.to_owned())
    }

    /// Whether a change is more than a new time or a value that is masked.
    pub fn shows(&self, version: &Version) -> bool {
        let name = self.name(&version.id, version.object());
        version.replaced.iter().any(|(path, _)| !self.hides(&name, path))
    }

    /// Whether an effect is more than a routine.
    pub fn shows_effect(&self, line: &str) -> bool {
        !self.effects.contains(&effect(line))
    }

    /// Masks what has kept changing since `since`, such as a heartbeat's counter. Returns whether there was any.
    pub fn learn_routine(&mut self, play: &Play, since: Duration) -> bool {
        let mut changes = BTreeMap::<_, usize>::new();
        for version in play.versions.iter().filter(|version| version.at >= since) {
            let name = self.name(&version.id, version.object());
            for (path, _) in &version.replaced {
                *changes.entry((Some(name.clone()), path.clone())).or_default() += 1;
            }
        }
        for (.., line) in play.effects.iter().filter(|(at, ..)| *at >= since) {
            *changes.entry((None, effect(line))).or_default() += 1;
        }
        let mut is_new = false;
        for ((object, what), _) in changes.into_iter().filter(|(_, count)| *count >= RESTLESS_CHANGES) {
            is_new |= match object {
                Some(object) => self.hide(&object, &what),
                None => self.effects.insert(what),
            };
        }
        is_new
    }

    /// Learns the names that the operator makes up, from two clean runs that have reached `step`.
    pub(super) fn learn_names(&mut self, plays: [&Play; 2], step: usize) {
        let [first, second] = plays.map(|play| -> BTreeSet<_> {
            let created =
                play.versions.iter().filter(|it| it.step <= step && it.before.is_none() && play.is_touched(&it.id));
            created.filter(|it| self.prefix(&it.id, it.object()).is_none()).map(|it| &it.id).collect()
        });
        for own in first.difference(&second) {
            let others = second.difference(&first).filter(|other| other.resource == own.resource);
            let shared =
                others.map(|other| own.name.bytes().zip(other.name.bytes()).take_while(|(a, b)| a == b).count()).max();
            if let Some(shared) = shared {
                // Two random ends may start alike.
                let end = own.name[..shared].rfind(['-', '.']).map_or(0, |index| index + 1);
                self.prefixes.entry(own.resource.clone()).or_default().insert(own.name[..end].to_owned());
            }
        }
    }

    /// The longest that the operator has paused before it went on, in a clean run. Only its sleeps and timers count.
    pub fn longest_pause(&self, play: &Play) -> Duration {
        let changes: Vec<_> =
            play.versions.iter().filter(|version| self.shows(version)).map(|version| version.at).collect();
        let writes =
            play.writes.iter().filter_map(|write| play.version_of(write)).filter(|version| self.shows(version));
        let effects = play.effects.iter().filter(|(.., line)| self.shows_effect(line)).map(|(at, ..)| *at);
        let acts = writes.map(|version| version.at).chain(effects.clone());
        let events: Vec<_> = changes.into_iter().chain(effects).collect();
        let pause_before = |act: Duration| Some(act.saturating_sub(*events.iter().filter(|at| **at < act).max()?));
        acts.filter_map(pause_before).max().unwrap_or_default()
    }
}

/// An effect without its times and IDs. A long word with a digit in it is taken for an ID.
pub(super) fn effect(line: &str) -> String {
    let is_id = |word: &str| {
        word.len() >= 8 && word.chars().all(|it| it.is_ascii_hexdigit() || it == '.') && word.contains(char::is_numeric)
    };
    let line = fields::steady(line);
    line.split_whitespace().map(|word| if is_id(word) { "<id>" } else { word }).collect::<Vec<_>>().join(" ")
}

/// The longest path above both, unless that is the whole object.
pub(super) fn common_parent<'a>(a: &'a str, b: &str) -> Option<&'a str> {
    let shared =
        a.split('/').zip(b.split('/')).take_while(|(a, b)| a == b).map(|(part, _)| part.len() + 1).sum::<usize>();
    a.get(..shared.checked_sub(1)?).filter(|parent| *parent != PRESENCE && *parent != "/status")
}
