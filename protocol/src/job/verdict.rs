//! Whether a Job's success counts.

use super::{
    Drift, Facts, Job, Need, Outcome, Reading, Wait,
    plan::{Plan, Source, drift},
};
use crate::json;

impl Job {
    /// Says what a success would count as now and, unless that is `Succeeded`, why.
    pub(crate) fn judge(&self, facts: &Facts) -> Result<(Outcome, String), Need> {
        if let Some(what) = &self.stamp.superseded {
            return Ok((Outcome::Superseded, format!("{} changed while the Job ran", json::one_line(what, 1024))));
        }
        let live = facts.config(&self.stamped_sources())?;
        Ok(match self.plan_at_start(live).drift(&live.sources) {
            Drift::None => (Outcome::Succeeded, String::new()),
            Drift::Changed(ids) => {
                (Outcome::Superseded, format!("{} changed after the Job was stamped", drift::list(&ids)))
            }
            Drift::Deleted(id) => (Outcome::Unverified, format!("{id} has been deleted")),
            Drift::Incomparable => (Outcome::Unverified, "a source cannot be compared with the stamp".to_owned()),
        })
    }

    /// Gives the plan that the Job began with. That is the stamped one, unless someone has started the Job by hand. No pod
    /// can then have begun without a source that it requires, so whoever started the Job has created that source too.
    pub(crate) fn plan_at_start(&self, live: &Reading) -> Plan {
        if !self.is_started_by_hand() || self.stamp.plan.version().is_none() {
            return self.stamp.plan.clone();
        }
        let at_start = |stamped: &Source| {
            let is_required = self.wanted.iter().any(|wanted| wanted.id == stamped.id && wanted.required.is_some());
            let was_awaited = self.stamp.waiting_for == Some(Wait::Source(stamped.id.to_string()));
            let was_lacking = was_awaited || (is_required && stamped.digest.is_none());
            live.sources.iter().find(|source| was_lacking && source.id == stamped.id).unwrap_or(stamped).clone()
        };
        self.stamp.plan.on(&self.stamp.plan.sources.iter().map(at_start).collect::<Vec<_>>())
    }

    /// Whether an operator may take this Job's work for work on the live config: what `read-from: jobs/…` asks.
    pub fn is_current(&self, live: &Reading) -> bool {
        let superseded = self.stamp.superseded.is_some() || self.stamp.verdict == Some(Outcome::Superseded);
        // Refusing for a lost key would make the operator run the Job again, unasked.
        !superseded && matches!(self.stamp.plan.drift(&live.sources), Drift::None | Drift::Incomparable)
    }
}
