//! The entries that exist whatever the guards are.

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use kube::CustomResourceExt;

use crate::{
    cel,
    guard::FailurePolicy::{Fail, Ignore},
    job::{record::spec::JobRecord, register as prefilter, spec::JobGuard},
    names,
    registration::{
        Entry, Install,
        Phase::{Mutating, Validating},
        Route,
    },
    status::spec::StatusGuard,
};

impl Entry {
    /// Those that protect Fencepost's own kinds, and those for stamped Jobs, which outlive their guards.
    pub fn fixed(install: &Install) -> Vec<Self> {
        let labelled = |key: &str| LabelSelector {
            match_expressions: Some(vec![LabelSelectorRequirement {
                key: key.to_owned(),
                operator: "Exists".to_owned(),
                values: None,
            }]),
            match_labels: None,
        };
        let stamped = |entry: Self, resources, operation| {
            entry.on("batch", &["v1"], resources, &[operation]).selecting(
                install,
                None,
                Some(&labelled(names::CONFIG_HASH)),
            )
        };
        let update = |name, policy, lenient| {
            stamped(Self::new(Mutating, name, Route::UpdateJob, policy), &["jobs", "jobs/status"], "UPDATE")
                .only_if("failure-policy", lenient)
                .only_if("prefilter", prefilter::update(&install.controller))
        };
        let own = |entry: Self, resources, operations| entry.on(names::GROUP, &["v1alpha1"], resources, operations);
        let spec = |field| cel::get("object", &["spec", field]);
        vec![
            Self::new(Mutating, "sent-stamps", Route::StampJob(None), Fail)
                .on("batch", &["v1"], &["jobs"], &["CREATE"])
                .selecting(install, None, None)
                .only_if("prefilter", prefilter::brings_stamp()),
            stamped(Self::new(Validating, "holds", Route::CheckHold, Fail), &["jobs"], "CREATE")
                .only_if("prefilter", prefilter::escapes_hold()),
            update("stamped-jobs", Fail, cel::not(&prefilter::is_lenient())),
            update("stamped-jobs-lenient", Ignore, prefilter::is_lenient()),
            Self::new(Mutating, "pinned-pods", Route::PinPod, Fail).on("", &["v1"], &["pods"], &["CREATE"]).selecting(
                install,
                None,
                Some(&labelled(names::PINNED)),
            ),
            own(
                Self::new(Validating, "guards", Route::CheckGuard, Fail),
                &["jobguards", "statusguards"],
                &["CREATE", "UPDATE"],
            )
            .only_if("prefilter", cel::changed(&["spec"])),
            own(Self::new(Mutating, "new-records", Route::CreateRecord, Fail), &["jobrecords"], &["CREATE"]).only_if(
                "prefilter",
                format!("{} != null || !({} in [dyn(null), dyn(0)])", spec("approvedPlanHash"), spec("rerun")),
            ),
            own(Self::new(Validating, "record-status", Route::RecordStatus, Fail), &["jobrecords/status"], &["UPDATE"])
                .only_if(
                    "not-the-controller",
                    cel::not(&cel::writer_among(std::slice::from_ref(&install.controller), &[])),
                ),
        ]
    }
}

/// The CRDs of the three kinds.
pub fn crds() -> [CustomResourceDefinition; 3] {
    [JobGuard::crd(), JobRecord::crd(), StatusGuard::crd()]
}
