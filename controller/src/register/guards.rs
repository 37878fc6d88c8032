//! Reads the guards, works out each one's entries, and reports back in its status.

use std::{collections::HashMap, sync::Arc};

use fencepost_cluster::{Cluster, Doing, Result, access::Permission, events::Notice};
use fencepost_protocol::{
    User,
    guard::{GuardStatus, RuleId, Truth},
    key::SigningKey,
    kinds::{AnyGuard, GuardKind},
    mark::{Marker, Words},
    names,
    registration::{Budget, Cause, Demand, Entry, GuardRef, Install, NotReady, OptIn, Phase, Registration, Room},
};
use k8s_openapi::{api::core::v1::ObjectReference, jiff::Timestamp};
use kube::api::{ApiResource, ObjectMeta, Patch};
use serde::Deserialize;
use serde_json::json;

use super::lookups::{LookupResult, Lookups};
use crate::patch_params;

/// A guard of any kind, and what this pass has made of it.
pub(super) struct Candidate {
    pub(super) resource: ApiResource,
    metadata: ObjectMeta,
    status: GuardStatus,
    /// There are none if the guard is invalid.
    rules: Vec<RuleId>,
    /// What its samples may show, if it has any.
    words: Option<Words>,
    /// The names that its targets' CRDs have, or would have.
    pub(super) targets: Vec<String>,
    pub(super) registration: std::result::Result<Registration, NotReady>,
    /// Entries of its earlier generations. It is not reported as registered until they are gone.
    pub(super) outgoing: Vec<Entry>,
    /// A guard that has lost a right or has a rule off is still registered, or what it selects would go unguarded.
    partial_fault: Option<NotReady>,
    /// Whether the API server failed to say which rights Fencepost has.
    pub(super) permissions_unknown: bool,
    /// Its entries in the configurations, as they were read.
    stored: Vec<Entry>,
    /// Whether `stored` stays although it has no registration.
    keeps_stored: bool,
    /// Whether the first look-up of a target has not ended, so that there is nothing to report yet.
    pending: bool,
}

/// Reads every guard. `stored` has the entries of both configurations.
pub(super) async fn read(
    cluster: &Cluster,
    lookups: &mut Lookups,
    install: &Install,
    stored: &[Entry],
) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    let mut needs_rights = false;
    lookups.begin_pass();
    for kind in GuardKind::ALL {
        let resource = kind.resource();
        for guard in cluster.list_guards(kind).await? {
            let reference = GuardRef::of(&guard);
            let compiled = kind.compile_stored(&json!(guard));
            let mut candidate = Candidate {
                resource: resource.clone(),
                status: GuardStatus::deserialize(&guard.data["status"]).unwrap_or_default(),
                metadata: guard.metadata,
                rules: compiled.as_ref().map(|guard| guard.common().rule_ids.to_vec()).unwrap_or_default(),
                words: None,
                targets: Vec::new(),
                registration: Ok(Registration::default()),
                outgoing: Vec::new(),
                partial_fault: None,
                permissions_unknown: false,
                stored: Entry::of_guard(stored, &reference),
                keeps_stored: false,
                pending: false,
            };
            match compiled {
                Err(problems) => candidate.registration = Err(problems.into()),
                Ok(compiled) => {
                    candidate.build_entries(&compiled, &reference, lookups, install).await;
                    needs_rights |= !compiled.permissions().is_empty();
                    candidate.check_permissions(cluster, install, &compiled).await;
                }
            }
            candidates.push(candidate);
        }
    }
    lookups.rights.set_needed(needs_rights);
    lookups.end_pass();
    Ok(candidates)
}

/// Takes the new entries from each guard that the configurations have no room for.
pub(super) fn fit(guards: &mut [Candidate], fixed: &[Entry], budget: &Budget<'_>) {
    let mut by_age: Vec<_> = guards.iter_mut().filter(|guard| guard.entries().next().is_some()).collect();
    by_age.sort_by_key(|guard| guard.metadata.creation_timestamp.clone());
    let demands: Vec<_> = by_age
        .iter()
        .map(|guard| Demand {
            wanted: guard.entries().collect(),
            stored: guard.stored.iter().collect(),
            was_ready: guard.was_ready(),
        })
        .collect();
    let rooms = budget.allot(fixed, &demands);
    for (guard, room) in by_age.into_iter().zip(rooms) {
        if room == Room::None {
            guard.stored.clear();
        }
        if room != Room::Wanted {
            let why = "The webhook configurations have no room for this guard's entries. Delete guards that you do not \
                       need, merge those that have the same target, or make this one smaller.";
            guard.keep_stored(Cause::ConfigurationFull, why);
        }
    }
}

/// Takes all entries from the guard that has `entry`. Returns whether there is one.
pub(super) fn leave_out(guards: &mut [Candidate], entry: &Entry, fault: &NotReady) -> bool {
    let guard = guards.iter_mut().find(|guard| guard.entries().any(|own| own == entry));
    guard.map(|guard| guard.unregister(fault.clone())).is_some()
}

/// Finds the first right that the guard needs and the webhook lacks.
///
/// In pods the two have different accounts, and the controller may list much that the webhook may not.
async fn missing_permission(
    cluster: &Cluster,
    install: &Install,
    guard: &AnyGuard,
) -> Result<Option<(Permission, OptIn)>> {
    let account = |name| User::service_account(&install.namespace, name);
    let webhook = (install.controller == account(names::CONTROLLER).username).then(|| account(names::WEBHOOK));
    for opt_in in guard.permissions() {
        let permission = Permission::from(&opt_in);
        let is_granted = match webhook.as_ref().filter(|_| opt_in.is_for_webhook) {
            Some(webhook) => cluster.allows(webhook, &permission).await?,
            None => cluster.lacking(vec![permission.clone()]).await?.is_empty(),
        };
        if !is_granted {
            return Ok(Some((permission, opt_in)));
        }
    }
    Ok(None)
}

impl Candidate {
    pub(super) fn name(&self) -> String {
        self.metadata.name.clone().unwrap_or_default()
    }

    async fn check_permissions(&mut self, cluster: &Cluster, install: &Install, guard: &AnyGuard) {
        let (cause, why, stays_out) = match missing_permission(cluster, install, guard).await {
            Ok(None) => return,
            Ok(Some((lacking, opt_in))) => (
                Cause::MissingPermission,
                format!("Fencepost may not {lacking}. {}", opt_in.fix),
                opt_in.before_registration,
            ),
            Err(error) => {
                self.permissions_unknown = true;
                let stays_out = guard.permissions().iter().any(|opt_in| opt_in.before_registration);
                let effect = if stays_out && self.stored.is_empty() { "" } else { " The guard is in force." };
                (Cause::LookupFailed, format!("Fencepost {error}.{effect}"), stays_out)
            }
        };
        if stays_out && self.stored.is_empty() && self.registration.is_ok() {
            self.unregister(NotReady { cause, message: format!("{why} The guard is not in force.") });
        }
        self.partial_fault.get_or_insert(NotReady { cause, message: why });
    }

    async fn build_entries(
        &mut self,
        guard: &AnyGuard,
        reference: &GuardRef,
        lookups: &mut Lookups,
        install: &Install,
    ) {
        self.targets = guard.targets().iter().map(ToString::to_string).collect();
        let mut served = HashMap::new();
        for target in guard.targets() {
            let why = match lookups.get(target).await {
                LookupResult::Served(found) => {
                    served.insert(target.to_string(), found);
                    continue;
                }
                LookupResult::Failed(error) => format!("Fencepost {error}. It keeps trying."),
                LookupResult::Pending => {
                    // A guard that has lost its entries may not go on saying that it is Ready.
                    self.pending = !(self.was_ready() && self.stored.is_empty());
                    format!("Fencepost is still looking up {target}.")
                }
            };
            return self.keep_stored(Cause::LookupFailed, &why);
        }
        self.registration = guard.entries(reference, &served, install);
        self.partial_fault = guard.partial_fault(&served);
        if self.status.rules.iter().any(|rule| !rule.samples.is_empty()) {
            self.words = if let AnyGuard::Status(guard) = guard { Some(guard.words(&served)) } else { None };
        }
    }

    fn was_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == Truth::True)
    }

    /// Makes the guard not Ready, and leaves it the entries that it has.
    fn keep_stored(&mut self, cause: Cause, why: &str) {
        let effect = if self.stored.is_empty() {
            "The guard is not in force."
        } else {
            "The guard's earlier entries stay in force, and they may miss what an edit has added."
        };
        self.registration = Err(NotReady { cause, message: format!("{why} {effect}") });
        self.outgoing.clear();
        self.keeps_stored = true;
        self.pending &= cause == Cause::LookupFailed;
    }

    /// Makes the guard not Ready, and takes all of its entries.
    pub(super) fn unregister(&mut self, fault: NotReady) {
        self.registration = Err(fault);
        self.outgoing.clear();
        self.keeps_stored = false;
        self.pending = false;
    }

    /// Notes that the configuration of `phase` stays as it was read. The guard is Ready only if that has its entries.
    pub(super) fn not_written(&mut self, phase: Phase, error: &str) {
        let Ok(registration) = &self.registration else { return };
        if registration.entries.iter().any(|entry| entry.phase == phase && !self.stored.contains(entry)) {
            let message = format!("The guard's entries are not in the webhook configurations: {error}");
            self.unregister(NotReady { cause: Cause::WriteFailed, message });
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        let registered =
            self.registration.iter().flat_map(|registration| registration.entries.iter().chain(&self.outgoing));
        registered.chain(self.stored.iter().filter(|_| self.keeps_stored))
    }

    pub(super) fn is_ready(&self) -> bool {
        if self.pending { self.was_ready() } else { self.fault().is_none() }
    }

    pub(super) fn fault(&self) -> Option<&NotReady> {
        self.registration.as_ref().err().or(self.partial_fault.as_ref())
    }

    pub(super) async fn report(&self, cluster: &Cluster, key: Option<&Arc<SigningKey>>) -> Result<()> {
        let unfiltered =
            self.registration.as_ref().map(|registration| registration.unfiltered_rules.clone()).unwrap_or_default();
        let is_in_force = |rule: &str| match &self.registration {
            Ok(registration) => Some(registration.rules_off.iter().all(|off| off != rule)),
            Err(_) if self.keeps_stored && !self.stored.is_empty() => None,
            Err(_) => Some(false),
        };
        let now = Timestamp::now();
        let status = self.status.next(self.metadata.generation, self.fault(), unfiltered, now);
        let mut status = status.with_rules(&self.rules, is_in_force, now);
        if let Some((key, words)) = key.cloned().zip(self.words.clone()) {
            Marker { key, words }.stored_samples(&mut status);
        }
        if status == self.status || self.pending || !self.outgoing.is_empty() {
            return Ok(());
        }
        let patch = status.patch(self.metadata.resource_version.as_deref());
        let api = cluster.dynamic(&self.resource, None);
        let written = api.patch_status(&self.name(), &patch_params(), &Patch::Merge(patch)).await;
        if written.is_ok() {
            self.announce_rules_off(cluster, &status).await;
        }
        match written.doing(format_args!("write the status of {} {}", self.resource.kind, self.name())) {
            Err(error) if !error.has_code(404) => return Err(error),
            _ => tracing::info!(
                kind = self.resource.kind,
                guard = self.name(),
                ready = self.fault().is_none(),
                why = self.fault().map(|fault| &fault.message),
                "guard checked"
            ),
        }
        Ok(())
    }

    /// Publishes an Event if the status that was just written is the first to say that these rules are off.
    async fn announce_rules_off(&self, cluster: &Cluster, written: &GuardStatus) {
        let Some(fault) =
            self.fault().filter(|fault| matches!(fault.cause, Cause::PathNotInSchema | Cause::RuleCannotFire))
        else {
            return;
        };
        let message = |status: &GuardStatus| status.conditions.first().map(|ready| ready.message.clone());
        if message(written) == message(&self.status) {
            return;
        }
        let about = ObjectReference {
            api_version: Some(self.resource.api_version.clone()),
            kind: Some(self.resource.kind.clone()),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            ..ObjectReference::default()
        };
        let message = message(written).unwrap_or_else(|| fault.message.clone());
        cluster.publish(Notice { about, warning: true, reason: "RuleOff".to_owned(), message }).await;
    }
}
