//! Compares the play of a trial with the clean runs of its workload.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fault, Mask, ObjectId, Play, State, Trial, Version, fields::PRESENCE, mask::effect};

/// How a trial can differ from a clean run, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Harm {
    /// An action outside the cluster occurs more often.
    RepeatedEffect,
    /// A Job's success stands although its config changed, and no later Job ran.
    StaleJob,
    /// An object is deleted more often.
    ExtraDelete,
    /// An object is created more often.
    ExtraCreate,
    /// The objects never stop changing.
    NeverSettles,
    /// The objects end differently.
    WrongEnd,
    /// A value that had been replaced comes back.
    ValueReturns,
    /// A write breaks a rule of the given guards.
    BrokenRule,
}

impl Harm {
    /// Whether it stays, or cannot be undone. Other harm passes.
    pub fn is_lasting(self) -> bool {
        self <= Self::WrongEnd
    }

    /// Whether more time could still make it go.
    pub fn may_heal(self) -> bool {
        matches!(self, Self::StaleJob | Self::NeverSettles | Self::WrongEnd)
    }
}

/// One thing that a trial did, and no clean run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Difference {
    /// Its kind.
    pub harm: Harm,
    /// The object's resource and name, or the line of an effect.
    pub object: String,
    /// The path in the object, the config of a Job, or the name of a rule.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The value or the count in a clean run, and in the trial. They may hold free text, so they are never stored.
    #[serde(skip)]
    pub values: [Option<Value>; 2],
}

impl Difference {
    /// Whether another play has shown the same.
    pub fn is_like(&self, other: &Self) -> bool {
        self.harm == other.harm && self.object == other.object && self.detail == other.detail
    }

    /// Whether it keeps a trial that was known for `worst` from counting as cured. Beside harm that lasts, one that passes
    /// does not: it is a finding of its own.
    pub fn counts_beside(&self, worst: &Self) -> bool {
        self.harm.is_lasting() || !worst.harm.is_lasting()
    }

    /// The resource of its object.
    pub fn resource(&self) -> &str {
        if self.harm == Harm::RepeatedEffect { "" } else { self.object.split(' ').next().unwrap_or_default() }
    }
}

/// What a trial is compared with.
#[derive(Clone, Debug, Default)]
pub struct Reference {
    /// Clean runs of the workload. Each may have played only its start.
    pub cleans: Vec<Play>,
    /// Other plays that end as a correct operator may, each with the step whose end it stands for.
    pub ends: Vec<(usize, Play)>,
}

impl Reference {
    /// The clean runs that have reached `step`.
    pub fn cleans_to(&self, step: usize) -> impl Iterator<Item = &Play> + Clone {
        self.cleans.iter().filter(move |play| play.steps.len() > step)
    }

    /// Each state that is right at the end of `step`.
    pub fn states(&self, step: usize, mask: &Mask) -> Vec<State> {
        let ends = self.ends.iter().filter(|(of, _)| *of == step).map(|(_, play)| State::of(play, usize::MAX, mask));
        self.cleans_to(step).map(|play| State::of(play, step, mask)).chain(ends).collect()
    }
}

/// Lists what `play` did and no clean run did, the worst first.
pub fn judge(trial: &Trial, play: &Play, reference: &Reference, mask: &Mask) -> Vec<Difference> {
    let step = trial.last_step();
    let cleans: Vec<_> = reference.cleans_to(step).collect();
    let more_often = |count: fn(&Play, usize, &Mask) -> Counts| more_often(count, play, &cleans, step, mask);
    let mut found = more_often(stale_jobs);
    if play.steps.iter().any(|step| step.is_restless) {
        let last = play.versions.iter().rfind(|version| mask.shows(version) && play.is_touched(&version.id));
        let object = last.map(|version| mask.name(&version.id, version.object())).unwrap_or_default();
        found.push(Difference { harm: Harm::NeverSettles, object, detail: String::new(), values: [None, None] });
    } else {
        found.extend(wrong_ends(&State::of(play, step, mask), &reference.states(step, mask), mask));
    }
    // An operator that is overtaken may rightly undo its work, and do it again. One that is paused has also crashed.
    if !trial.is_overtaken() {
        found.extend(returns(play, &cleans, step, mask));
    }
    if !trial.is_overtaken() && !matches!(trial.fault, Fault::PausedLeader { .. }) {
        found.extend(more_often(effects));
        let is_touched = |it: &Difference| {
            play.versions.iter().any(|own| play.is_touched(&own.id) && mask.name(&own.id, own.object()) == it.object)
        };
        let is_lasting = |it: &Difference| !cleans.iter().any(|clean| is_scratch(it, clean, step, mask));
        found.extend(more_often(creates_and_deletes).into_iter().filter(is_touched).filter(is_lasting));
    }
    found.extend(more_often(broken_rules));
    // What the operator has done itself comes before what follows from that, such as the loss of a StatefulSet's pods.
    let is_direct = |it: &Difference| {
        let mut writes = play
            .writes
            .iter()
            .filter(|write| Some(write.at) >= play.fault_at)
            .filter_map(|write| play.version_of(write));
        writes.any(|own| {
            mask.name(&own.id, own.object()) == it.object && (it.harm != Harm::ExtraDelete || own.is_deletion())
        })
    };
    // A create of the operator's also comes before the garbage collector's delete of that object.
    let rank = |harm| if harm == Harm::ExtraCreate { Harm::ExtraDelete } else { harm };
    found.sort_by_cached_key(|it| (rank(it.harm), !is_direct(it), it.harm, it.detail.len()));
    found
}

/// Whether a clean run has the object only while it works, as a pod that checks a config. To do that work again is no harm,
/// unless it is a Job's.
fn is_scratch(difference: &Difference, clean: &Play, step: usize, mask: &Mask) -> bool {
    let object = &difference.object;
    difference.resource() != "jobs.batch"
        && clean.versions.iter().any(|it| it.step <= step && mask.name(&it.id, it.object()) == *object)
        && (0..=step).all(|step| State::of(clean, step, mask).value(object, PRESENCE).is_none())
}

/// How often each thing has happened: by harm, object and detail.
type Counts = BTreeMap<(Harm, String, String), u64>;

fn counted(things: impl Iterator<Item = (Harm, String, String)>) -> Counts {
    things.fold(Counts::new(), |mut counts, thing| {
        *counts.entry(thing).or_default() += 1;
        counts
    })
}

fn more_often(
    count: fn(&Play, usize, &Mask) -> Counts,
    play: &Play,
    cleans: &[&Play],
    step: usize,
    mask: &Mask,
) -> Vec<Difference> {
    let usual: Vec<_> = cleans.iter().map(|clean| count(clean, step, mask)).collect();
    let unusual = count(play, step, mask).into_iter().filter_map(|(thing, times)| {
        let usual: BTreeSet<_> = usual.iter().map(|counts| counts.get(&thing).copied().unwrap_or_default()).collect();
        let most = *usual.last()?;
        let (harm, object, detail) = thing;
        // A count that differs among the clean runs proves nothing.
        let is_more = usual.len() == 1 && times > most && !mask.hides(&object, PRESENCE);
        is_more.then(|| Difference { harm, object, detail, values: [Some(most.into()), Some(times.into())] })
    });
    unusual.collect()
}

fn effects(play: &Play, step: usize, mask: &Mask) -> Counts {
    let lines = play.effects.iter().filter(|(_, of, line)| *of <= step && mask.shows_effect(line));
    counted(lines.map(|(.., line)| (Harm::RepeatedEffect, effect(line), String::new())))
}

fn creates_and_deletes(play: &Play, step: usize, mask: &Mask) -> Counts {
    counted(play.versions.iter().filter(|version| version.step <= step).filter_map(|version| {
        let harm = if version.before.is_none() {
            Harm::ExtraCreate
        } else {
            version.is_deletion().then_some(Harm::ExtraDelete)?
        };
        Some((harm, mask.name(&version.id, version.object()), String::new()))
    }))
}

fn broken_rules(play: &Play, _: usize, mask: &Mask) -> Counts {
    let name = |object: &String| {
        let version = play.versions.iter().find(|version| version.id.to_string() == *object);
        version.map_or_else(|| object.clone(), |version| mask.name(&version.id, version.object()))
    };
    let rules = play.violations.iter().map(|(object, it)| (name(object), format!("{}/{}", it.guard, it.rule)));
    rules.map(|(object, rule)| ((Harm::BrokenRule, object, rule), 1)).collect()
}

/// Finds each config whose last Job succeeded, but started before the config's last change.
fn stale_jobs(play: &Play, step: usize, mask: &Mask) -> Counts {
    let versions = || play.versions.iter().filter(|version| version.step <= step);
    let mut last_jobs = BTreeMap::<ObjectId, &Version>::new();
    for job in versions().filter(|it| it.id.resource == "jobs.batch" && it.before.is_none() && play.is_touched(&it.id))
    {
        last_jobs.extend(
            sources(&job.object()["spec"]["template"], &job.id.namespace).into_iter().map(|source| (source, job)),
        );
    }
    let stale = last_jobs.into_iter().filter(|(source, job)| {
        let is_the_job = |it: &&Version| it.object()["metadata"]["uid"] == job.object()["metadata"]["uid"];
        let has_succeeded =
            versions().filter(is_the_job).any(|it| it.object()["status"]["succeeded"].as_u64() > Some(0));
        let now = versions().rfind(|it| it.id == *source).and_then(|it| it.after.as_deref());
        let then = play.object_at(source, job.resource_version);
        has_succeeded
            && now
                .zip(then)
                .is_some_and(|(now, then)| ["data", "binaryData"].iter().any(|field| now[field] != then[field]))
    });
    counted(stale.map(|(source, job)| (Harm::StaleJob, mask.name(&job.id, job.object()), source.to_string())))
}

/// The ConfigMaps and Secrets that a pod template names.
fn sources(value: &Value, namespace: &str) -> Vec<ObjectId> {
    let of_member = |(key, member): (&String, &Value)| {
        let resource = match key.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => "configmaps",
            "secret" | "secretRef" | "secretKeyRef" => "secrets",
            _ => return sources(member, namespace),
        };
        let name = member["name"].as_str().or(member["secretName"].as_str()).unwrap_or_default();
        vec![ObjectId { resource: resource.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }]
    };
    match value {
        Value::Object(members) => members.iter().flat_map(of_member).collect(),
        Value::Array(items) => items.iter().flat_map(|item| sources(item, namespace)).collect(),
        _ => Vec::new(),
    }
}

/// Finds where a state differs from the right ones, and they agree with each other.
fn wrong_ends(state: &State, right: &[State], mask: &Mask) -> Vec<Difference> {
    let Some(first) = right.first() else { return Vec::new() };
    let agreed = |(object, path): &(String, String)| {
        right.iter().all(|it| it.comparable(object, path) == first.comparable(object, path))
    };
    let wrong = state.differences(first, mask).into_iter().filter(agreed).map(|(object, detail)| {
        let values = [first, state].map(|state| state.value(&object, &detail).cloned());
        Difference { harm: Harm::WrongEnd, object, detail, values }
    });
    wrong.collect()
}

/// Finds the writes of the last step that replace the value on which it settles with one on which an earlier step did.
fn returns(play: &Play, cleans: &[&Play], step: usize, mask: &Mask) -> Vec<Difference> {
    let Some(clean) = cleans.first() else { return Vec::new() };
    let states: Vec<_> = (0..=step).map(|step| State::of(clean, step, mask)).collect();
    let returns_in = |play: &Play| {
        let mut found = Vec::new();
        for version in play.writes.iter().filter(|write| write.step == step).filter_map(|write| play.version_of(write))
        {
            let object = mask.name(&version.id, version.object());
            for (path, old) in
                version.replaced.iter().filter(|(path, _)| path != PRESENCE && !mask.hides(&object, path))
            {
                let new = version.fields.get(path);
                let was_settled = states[..step].iter().any(|state| state.value(&object, path) == new);
                if old.is_some() && new.is_some() && was_settled && states[step].value(&object, path) == old.as_ref() {
                    let values = [old.clone(), new.cloned()];
                    found.push(Difference {
                        harm: Harm::ValueReturns,
                        object: object.clone(),
                        detail: path.clone(),
                        values,
                    });
                }
            }
        }
        found
    };
    let mut known: Vec<_> = cleans.iter().flat_map(|clean| returns_in(clean)).collect();
    let mut found = returns_in(play);
    found.retain(|difference| {
        let is_new = !known.iter().any(|it| it.is_like(difference));
        known.push(difference.clone());
        is_new
    });
    found
}
