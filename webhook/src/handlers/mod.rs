//! One function for each route.

pub(crate) mod children;
pub(crate) mod jobs;
pub(crate) mod own;
pub(crate) mod status;

use std::sync::Arc;

use fencepost_protocol::{
    guard::{Common, Mode, Sample, Violation},
    kinds::{AnyGuard, GuardKind},
    registration::{GuardRef, GuardRoute},
};
use serde_json::Value;
use tracing::Instrument;

use crate::{
    Webhook, error::ReviewError, evidence::metrics::guard_label, guards::Versioned, live::selects, reply::Reply,
    review::Request, span::Origin,
};

/// Whether the API server lets a write pass if the guard's own entry answers with an error. It then counts the write
/// as unjudged, which `report` reads.
fn fails_open(mode: Mode) -> bool {
    mode != Mode::Enforce
}

fn origin(route: &GuardRoute, request: &Request) -> Origin {
    Origin::new(guard_label(route), Some(&route.guard.name), Some(request))
}

fn with_consequence(violation: &Violation) -> String {
    format!("{}: {violation}", violation.consequence())
}

/// Tells the writer of each violation, unless a refusal does.
fn warn_of(violations: &[Violation], reply: &mut Reply) {
    if reply.refusal.is_none() {
        reply.warnings.extend(violations.iter().map(with_consequence));
    }
}

impl Webhook {
    /// Gives the guard that an entry was made from, or a later generation of it. It is `None` if the guard is gone.
    pub(crate) async fn guard(&self, kind: GuardKind, wanted: &GuardRef) -> Result<Option<Versioned>, ReviewError> {
        match self.guards.cached(kind, wanted) {
            Some(cached) => Ok(Some(cached)),
            None => self.limits.read_live(self.guards.read(kind, &wanted.name)).await,
        }
    }

    /// Answers at the entry of a StatusGuard or a ChildGuard.
    pub(crate) async fn judge(
        &self,
        route: &GuardRoute,
        guard: Option<&Versioned>,
        request: &mut Request,
    ) -> Result<Reply, ReviewError> {
        // The entry may have outlived its guard, or the guard's target.
        let Some((version, guard)) = guard.filter(|(_, guard)| request.is_for(guard.targets()[0])) else {
            return Ok(Reply::default());
        };
        // Under `enforceIn`, the entry says which part judges. After an edit the namespace's live labels do.
        let is_enforced = match &guard.common().enforced {
            Some(_) if *version != route.guard => {
                self.limits.read_live(self.enforces_in(guard.common(), &request.namespace)).await?
            }
            _ => route.is_enforced,
        };
        match guard.enforcing_part().filter(|_| is_enforced).unwrap_or_else(|| guard.clone()) {
            AnyGuard::Status(guard) => status::judge(self, route, version, guard, request).await,
            AnyGuard::Child(guard) => {
                // This handler's state is large. In a box, only its reviews pay for it.
                let judged = Box::pin(children::judge(self, route, version, &guard, request));
                judged.instrument(origin(route, request).span()).await
            }
            AnyGuard::Job(_) => Err(ReviewError::UnknownRoute),
        }
    }

    /// Whether the guard has `enforceIn`, and that selects the namespace.
    async fn enforces_in(&self, guard: &Common, namespace: &str) -> Result<bool, ReviewError> {
        match guard.enforced.as_ref().filter(|_| !namespace.is_empty()) {
            Some(enforced) => selects(&self.cluster, enforced, namespace).await,
            None => Ok(false),
        }
    }

    /// Reports the violations of a guard of any kind: in the audit log, the metrics, its status, the log and Events.
    /// They must hold no free text.
    ///
    /// `is_undone` is true if the guard has repaired the write into one that changes nothing.
    fn report(
        &self,
        (route, guard): (&GuardRoute, &Arc<Common>),
        request: &Request,
        object: &Value,
        is_undone: bool,
        violations: Vec<Violation>,
        reply: &mut Reply,
    ) {
        if violations.is_empty() {
            return;
        }
        for violation in &violations {
            reply.audit.entry(violation.rule.clone()).or_insert_with(|| with_consequence(violation));
        }
        let replaced = Some(object).filter(|_| reply.refusal.is_none() && !is_undone);
        for violation in self.recent_writes.uncounted(request, replaced, &violations) {
            self.metrics.write_violated(violation);
            let path = violation.path.clone();
            let (stored, sent) = violation.values.clone().unwrap_or_default();
            let sample =
                Sample { path, stored, sent, ..request.sample(object, violation.consequence(), &violation.why) };
            if let Some(rule) = guard.rule_ids.iter().find(|rule| rule.name == violation.rule) {
                self.ledger.add(violation.kind, &violation.guard, rule, sample);
            }
        }
        if !self.evidence.submit(|| origin(route, request), guard, request, object, violations) {
            self.metrics.evidence_dropped();
        }
    }
}
