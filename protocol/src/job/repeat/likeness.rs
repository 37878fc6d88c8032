//! Compares a Job with a run that has another plan hash. That proves nothing if the way of hashing has changed.

use crate::{
    guard::SourceKind,
    job::{
        Facts, Job, Need,
        doubt::Doubt,
        plan::{Fields, Source},
        record::RunView,
        spec::PlanPaths,
    },
};

pub(super) enum Likeness {
    /// There is evidence that the Job itself, or its config, differs.
    Different,
    Unknown(Doubt),
}

pub(super) fn of_last_run(job: &Job, run: RunView<'_>, facts: &Facts) -> Result<Likeness, Need> {
    if has_other_config(job, run, facts)? {
        return Ok(Likeness::Different);
    }
    // Under `plan`, the names of sources may be all that tells two Jobs apart.
    let may_name_other_sources = run.fingerprint.is_of_0_1() && has_plan_paths(job) && !has_same_sources(job, run);
    Ok(match compare_workloads(job, run, facts)? {
        Fields::Differ => Likeness::Different,
        Fields::Agree if !may_name_other_sources => Likeness::Unknown(Doubt::HashedDifferently),
        Fields::Agree | Fields::Incomparable => Likeness::Unknown(Doubt::Incomparable),
    })
}

/// A record keeps less of an earlier run. The Job differs from it unless something says that it may be the same.
pub(super) fn of_earlier_run(job: &Job, run: RunView<'_>, facts: &Facts) -> Result<Likeness, Need> {
    let before = run.fingerprint;
    let has_same_workload = run.plan.has_workload_of(&job.stamp.plan) == Some(true);
    let is_workload_hashed_alike = before.workload_selection == job.workload.selection;
    let may_be_same_workload =
        has_same_workload || (!is_workload_hashed_alike && before.is_of_same_job(&job.fingerprint(facts.field_key()?)));
    if !may_be_same_workload || has_changed_source(job, run, facts)? {
        return Ok(Likeness::Different);
    }
    let reads_secret = job.stamp.plan.sources.iter().any(|source| source.id.kind == SourceKind::Secret);
    let is_config_hashed_alike =
        before.config_selection == job.config_selection && !(reads_secret && has_other_key(run, facts)?);
    let has_other_config = is_config_hashed_alike && run.plan.config_hash != job.stamp.plan.config_hash;
    Ok(if has_other_config { Likeness::Different } else { Likeness::Unknown(Doubt::HashedDifferently) })
}

fn has_plan_paths(job: &Job) -> bool {
    job.stamp.policy.plan != PlanPaths::default()
}

fn compare_workloads(job: &Job, run: RunView<'_>, facts: &Facts) -> Result<Fields, Need> {
    let plan = &job.stamp.plan;
    // No guard has a say in hash `v1`, and no later Kubernetes either.
    let is_by_v1 = run.plan.is_v1() || plan.is_v1();
    let agrees_by_v1 = run.plan.agrees_by_v1(plan);
    Ok(match run.plan.has_workload_of(plan) {
        Some(true) => Fields::Agree,
        Some(false) if is_by_v1 || run.fingerprint.workload_selection == job.workload.selection => Fields::Differ,
        Some(false) if agrees_by_v1 == Some(false) && !has_plan_paths(job) => Fields::Differ,
        // Release 0.1 left out of a field's digest what the guard then ignored.
        Some(false) if agrees_by_v1 == Some(true) && run.fingerprint.is_of_0_1() => Fields::Incomparable,
        Some(false) => {
            facts.field_key()?.map_or(Fields::Incomparable, |key| run.fingerprint.compare_fields(&job.workload, key))
        }
        None => Fields::Incomparable,
    })
}

fn has_other_config(job: &Job, run: RunView<'_>, facts: &Facts) -> Result<bool, Need> {
    let is_selected_alike = run.fingerprint.config_selection == job.config_selection;
    Ok((is_selected_alike && !has_same_sources(job, run)) || has_changed_source(job, run, facts)?)
}

fn has_same_sources(job: &Job, run: RunView<'_>) -> bool {
    let sources = &job.stamp.plan.sources;
    run.plan.sources.len() == sources.len()
        && run.plan.sources.iter().zip(sources).all(|(was, now)| is_read_alike(was, now))
}

fn is_read_alike(was: &Source, now: &Source) -> bool {
    was.id == now.id && was.keys == now.keys && was.ignored_keys == now.ignored_keys
}

/// Whether the same keys of some source have another content.
fn has_changed_source(job: &Job, run: RunView<'_>, facts: &Facts) -> Result<bool, Need> {
    for now in &job.stamp.plan.sources {
        let Some(was) = run.plan.sources.iter().find(|was| is_read_alike(was, now)) else { continue };
        let comes_and_goes = (was.csi || now.csi) && was.digest.is_some() != now.digest.is_some();
        if was.digest == now.digest || was.key_id != now.key_id || comes_and_goes {
            continue;
        }
        // A Secret's digest also depends on its namespace, which a restore can change.
        if now.id.kind == SourceKind::ConfigMap || !has_other_key(run, facts)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the run is known to have had another hash key, or another namespace.
fn has_other_key(run: RunView<'_>, facts: &Facts) -> Result<bool, Need> {
    let id = &run.fingerprint.field_key_id;
    Ok(!id.is_empty() && facts.field_key()?.is_some_and(|key| key.id() != *id))
}
