//! What keeps a record true between Jobs: the plan that would run now, and its expiry.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::job::{Facts, Need, record::spec::JobRecordStatus};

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

/// Says what a record needs. `unused_since` is the record's creation time, or `None` while it has a Job.
pub fn upkeep(
    status: &JobRecordStatus,
    unused_since: Option<Timestamp>,
    facts: &Facts,
    now: Timestamp,
) -> Result<Upkeep, Need> {
    let activity = status.history.iter().map(|run| run.time).chain(status.latest.as_ref().map(|job| job.stamped_at));
    let last_used =
        unused_since.filter(|_| status.claim.is_none()).map(|created| activity.fold(created, Timestamp::max));
    let expiry = last_used.and_then(|time| time.checked_add(LIFETIME).ok());
    if expiry.is_some_and(|expiry| expiry <= now) {
        return Ok(Upkeep::Expire);
    }
    let mut next = status.clone();
    if status.latest.is_some() {
        next.plan = status.plan.on(&facts.cached_config(&status.plan.sources)?.sources);
        next.derive(now);
    }
    Ok(if next == *status { Upkeep::Rest(expiry) } else { Upkeep::Write(next.into()) })
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;
    use crate::job::{
        outcome::Outcome,
        testing::{day, run, yaml},
    };

    #[test]
    fn a_record_expires_a_week_after_its_last_job_unless_it_holds_a_claim() {
        let mut status = JobRecordStatus { history: vec![run("a", Outcome::Failed, 3)], ..JobRecordStatus::default() };
        let at = |status: &JobRecordStatus, unused_since, now| {
            upkeep(status, unused_since, &Facts::default(), day(now)).unwrap()
        };
        assert_eq!(at(&status, Some(day(0)), 9), Upkeep::Rest(Some(day(10))));
        assert_eq!(at(&status, Some(day(0)), 10), Upkeep::Expire);
        assert_eq!(at(&status, None, 10), Upkeep::Rest(None));
        status.claim = from_value(yaml(
            "{jobName: a, jobUID: a, stampedAt: '1970-01-01T00:00:00Z', revision: 1, rerun: 0, podSelector: ''}",
        ))
        .unwrap();
        assert_eq!(at(&status, Some(day(0)), 10), Upkeep::Rest(None));
    }
}
