//! Decides a Job's next step from the caches alone, so that waking a Job with nothing to do costs no call.
//!
//! The caches may be stale, so no write rests on this decision: it is made again on live reads first. Resting on it is
//! safe, because each fact that is used here wakes the Job when its watch delivers a change.

use fencepost_protocol::job::{
    Facts, Job, Need, Presence, Reading, Standing, Wanted,
    record::spec::{JobRecord, JobRef},
    settle::{self, Step},
};
use k8s_openapi::jiff::Timestamp;
use kube::runtime::reflector::ObjectRef;

use crate::Context;

/// Names the step that the caches suggest. `None` if the decision needs a fact that they lack.
pub(super) fn next_step(
    context: &Context,
    namespace: &str,
    job: &Job,
    record: Option<&JobRecord>,
    mut facts: Facts,
) -> Option<Step> {
    // Nothing wakes a Job that is gone.
    if job.presence == Presence::Gone {
        return None;
    }
    loop {
        match settle::next(job, &facts, Timestamp::now()) {
            Ok(step) => return Some(step),
            Err(Need::Record(_)) => facts.record = Some(Some(record?.into())),
            Err(Need::Config(wanted)) => facts.config = Some(config(context, namespace, wanted)?),
            Err(Need::ConfigOfPlan(sources)) => {
                facts.config = Some(config(context, namespace, sources.iter().map(Wanted::from))?);
            }
            Err(Need::Standing(other)) if is_open(context, namespace, &other) => {
                facts.standings.insert(other.job_uid, Standing::Open);
            }
            Err(other) if context.recall(namespace, &other, &mut facts) => {}
            Err(_) => return None,
        }
    }
}

fn config(context: &Context, namespace: &str, wanted: impl IntoIterator<Item = Wanted>) -> Option<Reading> {
    wanted.into_iter().map(|wanted| Some(context.index.digest(namespace, &wanted)?.reading)).collect()
}

/// A Job that the cache lacks may be too new for it, so the cache can only show that one is open.
fn is_open(context: &Context, namespace: &str, other: &JobRef) -> bool {
    let stamped = context.jobs.get(&ObjectRef::new(&other.job_name).within(namespace));
    let job = stamped.as_ref().and_then(|stamped| stamped.job.as_deref());
    Standing::of(job.filter(|job| job.uid == other.job_uid)) == Standing::Open
}
