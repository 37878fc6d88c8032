//! One function for each route.

pub(crate) mod children;
pub(crate) mod jobs;
pub(crate) mod own;
pub(crate) mod status;

use std::{fmt::Debug, sync::Arc};

use fencepost_protocol::{
    api::{Mode, Sample},
    registration::{CompiledGuard, GuardKind, GuardRef, GuardRoute},
    status::Violation,
};
use serde_json::Value;

use crate::{
    Webhook, count,
    error::ReviewError,
    guards::{Versioned, downcast},
    live::selects,
    metrics::guard_label,
    reply::Reply,
    review::Request,
    span::Origin,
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
    pub(crate) async fn guard<K: GuardKind + Clone + Debug>(
        &self,
        route: &GuardRoute,
    ) -> Result<Option<Versioned<K::Compiled>>, ReviewError> {
        match self.guards.cached::<K>(&route.guard) {
            Some(cached) => Ok(Some(cached)),
            None => self.limits.read_live(self.guards.read::<K>(&route.guard.name)).await,
        }
    }

    /// Under `enforceIn`, the entry says which part of a guard judges. After an edit the namespace's live labels do.
    async fn judging_part<G: CompiledGuard>(
        &self,
        route: &GuardRoute,
        version: &GuardRef,
        guard: Arc<G>,
        request: &Request,
    ) -> Result<Arc<G>, ReviewError> {
        let part = match guard.enforcing_part() {
            None => None,
            Some(part) if *version == route.guard => downcast(&part).filter(|_| route.is_enforced),
            Some(_) => self.limits.read_live(self.enforcing_part_in(&*guard, &request.namespace)).await?,
        };
        Ok(part.unwrap_or(guard))
    }

    /// Gives the part of `guard` that enforces, if it has one and that selects the namespace.
    async fn enforcing_part_in<G: CompiledGuard>(
        &self,
        guard: &G,
        namespace: &str,
    ) -> Result<Option<Arc<G>>, ReviewError> {
        let Some(part) = guard.enforcing_part().filter(|_| !namespace.is_empty()) else { return Ok(None) };
        Ok(selects(&self.cluster, part.namespaces(), namespace).await?.then(|| downcast(&part)).flatten())
    }

    /// Reports the violations of a guard of any kind: in the audit log, the metrics, its status, the log and Events.
    /// They must hold no free text.
    ///
    /// `is_undone` is true if the guard has repaired the write into one that changes nothing.
    fn report(
        &self,
        (route, guard): (&GuardRoute, Arc<dyn CompiledGuard>),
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
        let (uncounted, rules) = (self.recent_writes.uncounted(request, replaced, &violations), guard.rule_ids());
        for violation in uncounted {
            self.metrics.write_violated(violation);
            let (path, (stored, sent)) = (violation.path.clone(), violation.values.clone().unwrap_or_default());
            let sample = Sample {
                path,
                stored,
                sent,
                ..count::sample(request, object, violation.consequence(), &violation.why)
            };
            if let Some(rule) = rules.iter().find(|rule| rule.name == violation.rule) {
                self.ledger.add(violation.kind, &violation.guard, rule, sample);
            }
        }
        if !self.evidence.submit(|| origin(route, request), &guard, request, object, violations) {
            self.metrics.evidence_dropped();
        }
    }
}
