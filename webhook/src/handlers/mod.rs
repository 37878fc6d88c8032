//! One function for each route.

pub(crate) mod children;
pub(crate) mod jobs;
pub(crate) mod own;
pub(crate) mod status;

use std::{fmt::Debug, sync::Arc};

use fencepost_protocol::{
    registration::{CompiledGuard, GuardKind, GuardRef},
    status::Violation,
};
use serde_json::Value;

use crate::{Webhook, error::ReviewError, guards::Versioned, reply::Reply, review::Request};

impl Webhook {
    /// Gives the guard that an entry was made from, or a later generation of it. It is `None` if the guard is gone.
    async fn guard<K: GuardKind + Clone + Debug>(
        &self,
        wanted: &GuardRef,
    ) -> Result<Option<Versioned<K::Compiled>>, ReviewError> {
        match self.guards.cached::<K>(wanted) {
            Some(cached) => Ok(Some(cached)),
            None => self.limits.read_live(self.guards.read::<K>(&wanted.name)).await,
        }
    }

    /// Reports the violations of a guard of any kind: in the reply, the metrics, the log and Events.
    fn report(
        &self,
        guard: Arc<dyn CompiledGuard>,
        request: &Request<'_>,
        object: &Value,
        violations: Vec<Violation>,
        reply: &mut Reply,
    ) {
        if violations.is_empty() {
            return;
        }
        for violation in &violations {
            let text = format!("{}: {violation}", violation.consequence());
            reply.audit.entry(violation.rule.clone()).or_insert_with(|| text.clone());
            if reply.refusal.is_none() {
                reply.warnings.push(text);
            }
        }
        self.metrics.violated(&violations);
        if !self.evidence.submit(guard, request, object, violations) {
            self.metrics.evidence_dropped();
        }
    }
}
