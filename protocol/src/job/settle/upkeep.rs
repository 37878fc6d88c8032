//! What keeps a record true between Jobs: the plan that would run now, and its expiry.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::job::{
    Facts, Need,
    record::{Record, spec::JobRecordStatus},
};

const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

/// What to do about a record, apart from what its Jobs cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upkeep {
    /// Replace the record's status.
    Write(Box<JobRecordStatus>),
    /// Delete the record.
    Expire,
    /// Do nothing until something changes, or this time comes.
    Rest(Option<Timestamp>),
}

/// Says what a record needs. `created_if_unused` is its creation time, or `None` while it has a Job and so cannot expire.
pub fn upkeep(
    record: &Record,
    created_if_unused: Option<Timestamp>,
    facts: &Facts,
    now: Timestamp,
) -> Result<Upkeep, Need> {
    if let Some(adopted) = record.adopted(now) {
        return Ok(Upkeep::Write(adopted.into()));
    }
    let expiry = created_if_unused.and_then(|created| expiry(record, created));
    if expiry.is_some_and(|expiry| expiry <= now) {
        return Ok(Upkeep::Expire);
    }
    let mut next = record.next_status();
    for fingerprint in next.fingerprints().filter(|it| it.is_unkeyed()) {
        if let Some(key) = facts.field_key()? {
            fingerprint.add_key(key);
        }
    }
    if next.latest.is_some() {
        let live = facts.cached_config(&next.plan.sources)?;
        // Release 0.1 stored no UIDs, and without them a source that is created anew would pass for the old one.
        for fingerprint in next.fingerprints().filter(|it| it.is_of_0_1() && it.source_uids.is_empty()) {
            fingerprint.source_uids.clone_from(&live.uids);
        }
        next.follow_sources(live);
        next.derive(now);
    }
    Ok(if next == record.status { Upkeep::Rest(expiry) } else { Upkeep::Write(next.into()) })
}

/// Says when a record without a Job goes. One that keeps a plan from running again never does: it has a claim,
/// it has skipped a Job, or its status is yet to be restored.
fn expiry(record: &Record, created: Timestamp) -> Option<Timestamp> {
    let status = &record.status;
    let has_skipped = status.history.iter().any(|run| run.repeats.is_some());
    if status.claim.is_some() || has_skipped || record.lacks_restored_status {
        return None;
    }
    let activity = status.history.iter().map(|run| run.time).chain(status.latest.as_ref().map(|job| job.stamped_at));
    activity.fold(created, Timestamp::max).checked_add(LIFETIME).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;
    use crate::job::{
        Outcome,
        plan::Fingerprint,
        testing::{day, job, reading, record_after, run, runs, yaml},
    };

    #[test]
    fn a_run_of_release_0_1_gets_the_uids_that_its_sources_have_at_the_upgrade() {
        let first = job(&runs("repeat: UntilSuccess"), "a", "{}");
        let mut record = record_after(&[(&first, Some(Outcome::Succeeded))]);
        record.status.fingerprints().for_each(|it| *it = Fingerprint::default());
        for uid in ["old", "new"] {
            let mut live = reading(&first.wanted, Some("a"));
            live.uids.insert("configmaps/app".to_owned(), uid.to_owned());
            let facts = Facts { config: Some(live), ..Facts::default() };
            let Ok(Upkeep::Write(status)) = upkeep(&record, None, &facts, day(0)) else { panic!("nothing is written") };
            record.status = *status;
            assert_eq!(record.status.last_run().unwrap().fingerprint.source_uids["configmaps/app"], "old");
        }
    }

    #[test]
    fn a_record_expires_a_week_after_its_last_job_unless_it_keeps_a_plan_from_running() {
        let mut status = JobRecordStatus { history: vec![run("a", Outcome::Failed, 3)], ..JobRecordStatus::default() };
        let at = |status: &JobRecordStatus, created_if_unused, now| {
            let record = Record { status: status.clone(), ..Record::default() };
            upkeep(&record, created_if_unused, &Facts::default(), day(now)).unwrap()
        };
        assert_eq!(at(&status, Some(day(0)), 9), Upkeep::Rest(Some(day(10))));
        assert_eq!(at(&status, Some(day(0)), 10), Upkeep::Expire);
        assert_eq!(at(&status, None, 10), Upkeep::Rest(None));
        let mut with_skip = status.clone();
        with_skip.history[0].repeats = Some(Outcome::Succeeded);
        assert_eq!(at(&with_skip, Some(day(0)), 10), Upkeep::Rest(None));
        status.claim = from_value(yaml(
            "{jobName: a, jobUID: a, stampedAt: '1970-01-01T00:00:00Z', revision: 1, rerun: 0, podSelector: ''}",
        ))
        .unwrap();
        assert_eq!(at(&status, Some(day(0)), 10), Upkeep::Rest(None));
    }
}
