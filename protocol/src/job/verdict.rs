//! Whether a Job's success counts.

use super::{Drift, Facts, Job, Need, Reading, outcome::Outcome, plan::drift};
use crate::json;

impl Job {
    /// Says what a success would count as now and, unless that is `Succeeded`, why.
    pub(crate) fn judge(&self, facts: &Facts) -> Result<(Outcome, String), Need> {
        if let Some(what) = &self.stamp.superseded {
            return Ok((Outcome::Superseded, format!("{} changed while the Job ran", json::one_line(what, 1024))));
        }
        Ok(match self.stamp.plan.drift(&facts.config(&self.stamped_sources())?.sources) {
            Drift::None => (Outcome::Succeeded, String::new()),
            Drift::Changed(ids) => {
                (Outcome::Superseded, format!("{} changed after the Job was stamped", drift::list(&ids)))
            }
            Drift::Deleted(id) => (Outcome::Unverified, format!("{id} has been deleted")),
            Drift::Incomparable => (Outcome::Unverified, "a source cannot be compared with the stamp".to_owned()),
        })
    }

    /// Whether an operator may take this Job's work for work on the live config: what `read-from: jobs/…` asks.
    pub fn is_current(&self, live: &Reading) -> bool {
        let superseded = self.stamp.superseded.is_some() || self.stamp.verdict == Some(Outcome::Superseded);
        // Refusing for a lost key would make the operator run the Job again, unasked.
        !superseded && matches!(self.stamp.plan.drift(&live.sources), Drift::None | Drift::Incomparable)
    }
}
