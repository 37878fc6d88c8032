//! The webhook entries for Jobs, their pods and their records.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::{
    Guard, prefilter,
    spec::{Delivery, JobGuard},
};
use crate::{
    cel,
    guard::{
        FailurePolicy::{Fail, Ignore},
        SourceKind, Target,
    },
    names,
    registration::{
        Entry, GuardRef, GuardRoute, Install, OptIn,
        Phase::{Mutating, Validating},
        Registration, Route,
    },
};

impl Guard {
    pub(crate) fn permissions(&self) -> Vec<OptIn> {
        let opt_in = |verb, kind: SourceKind, name| OptIn {
            verb,
            target: Target { group: String::new(), resource: kind.resource().to_owned(), versions: Vec::new() },
            fix: format!("Set the Helm value rbac.{name}=true, or add the kustomize component {name}."),
            is_for_webhook: false,
            before_registration: false,
        };
        let config = self.enforcing_part.as_deref().unwrap_or(self).policy().config;
        let mut needed = Vec::new();
        if config.kinds.contains(&SourceKind::Secret) {
            needed.push(opt_in("watch", SourceKind::Secret, "secrets"));
        }
        if config.delivery == Delivery::Pinned {
            needed.push(opt_in("create", SourceKind::ConfigMap, "pinning"));
        }
        needed
    }

    pub(crate) fn entries(&self, reference: &GuardRef, install: &Install) -> Registration {
        let own = Registration::of_job_guard(self, reference.clone(), install);
        let Some(enforcing) = &self.enforcing_part else { return own };
        let enforcing = Registration::of_job_guard(enforcing, reference.clone(), install);
        own.with_enforcing_part(enforcing, self.spec.enforce_in.as_ref())
    }
}

impl Registration {
    /// A JobGuard has one entry, which stamps the new Jobs that it selects.
    pub fn of_job_guard(guard: &Guard, reference: GuardRef, install: &Install) -> Self {
        let route = Route::Guard(GuardRoute::new::<JobGuard>(reference, Mutating, None));
        let entry = Entry::new(Mutating, &format!("{}.jobs", guard.common.name), route, guard.common.failure_policy)
            .on("batch", &["v1"], &["jobs"], &["CREATE"])
            .selecting(install, guard.spec.namespace_selector.as_ref(), guard.spec.object_selector.as_ref())
            .only_if("owner", prefilter::owner(guard))
            .reinvoked();
        Self { entries: vec![entry], ..Self::default() }
    }
}

/// A stamped Job and its record outlive their guard, so their entries belong to no guard.
pub(crate) fn fixed_entries(install: &Install) -> Vec<Entry> {
    [job_entries(install), record_entries(install)].concat()
}

fn job_entries(install: &Install) -> Vec<Entry> {
    let stamped = |entry: Entry, resources, operation| {
        entry.on("batch", &["v1"], resources, &[operation]).selecting(
            install,
            None,
            Some(&has_label(names::CONFIG_HASH)),
        )
    };
    let update = |name, policy, lenient| {
        stamped(Entry::new(Mutating, name, Route::UpdateJob, policy), &["jobs", "jobs/status"], "UPDATE")
            .only_if("failure-policy", lenient)
            .only_if("prefilter", prefilter::update(&install.controller))
    };
    vec![
        Entry::new(Mutating, "sent-stamps", Route::StampJob, Fail)
            .on("batch", &["v1"], &["jobs"], &["CREATE"])
            .selecting(install, None, None)
            .only_if("prefilter", prefilter::brings_stamp()),
        stamped(Entry::new(Validating, "holds", Route::CheckHold, Fail), &["jobs"], "CREATE")
            .only_if("prefilter", prefilter::escapes_hold()),
        update("stamped-jobs", Fail, cel::not(&prefilter::is_lenient())),
        update("stamped-jobs-lenient", Ignore, prefilter::is_lenient()),
        // This only adds the finalizer, and no outage may keep a Job from failing for the sake of that.
        stamped(Entry::new(Mutating, "failing-jobs", Route::UpdateJob, Ignore), &["jobs/status"], "UPDATE")
            .only_if("prefilter", prefilter::starts_to_fail()),
        Entry::new(Mutating, "pinned-pods", Route::PinPod, Fail).on("", &["v1"], &["pods"], &["CREATE"]).selecting(
            install,
            None,
            Some(&has_label(names::PINNED)),
        ),
    ]
}

fn record_entries(install: &Install) -> Vec<Entry> {
    let spec = |field| cel::get("object", &["spec", field]);
    let brings_spec = format!(
        "{} != null || {} != null || !({} in [dyn(null), dyn(0)])",
        spec("approvedPlanHash"),
        spec("adopt"),
        spec("rerun")
    );
    // The API server asks its authorizer itself, so a restore works while the webhook is down.
    let may_restore = format!(
        r#"authorizer.group({}).resource("jobrecords").namespace(request.namespace).name(request.name).check("restore").allowed()"#,
        cel::quote(names::GROUP)
    );
    let by_controller = cel::writer_among(std::slice::from_ref(&install.controller), &[]);
    vec![
        Entry::new(Mutating, "new-records", Route::CreateRecord, Fail)
            .on(names::GROUP, &[names::VERSION], &["jobrecords"], &["CREATE"])
            .only_if("prefilter", brings_spec),
        Entry::new(Validating, "record-status", Route::RecordStatus, Fail)
            .on(names::GROUP, &[names::VERSION], &["jobrecords/status"], &["UPDATE"])
            .only_if("not-the-controller", cel::not(&cel::any([by_controller, may_restore]))),
    ]
}

fn has_label(key: &str) -> LabelSelector {
    let exists = LabelSelectorRequirement { key: key.to_owned(), operator: "Exists".to_owned(), values: None };
    LabelSelector { match_expressions: Some(vec![exists]), match_labels: None }
}
