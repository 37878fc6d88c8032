//! One function for each route.

pub(crate) mod jobs;
pub(crate) mod own;
pub(crate) mod status;

use std::sync::Arc;

use fencepost_protocol::{registration::CompiledGuard, status::Violation};
use serde_json::Value;

use crate::{Webhook, reply::Reply, review::Request};

impl Webhook {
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
