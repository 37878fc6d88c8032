//! A second reconcile reads a cache that lacks the password which the first one made.

use std::collections::BTreeSet;

use serde_json::json;

use super::{BOTH, Fix, GUARD, LINES, NOTHING, Trial};
use crate::failures::stale_read::{secret, stale_report};

#[derive(Debug, PartialEq)]
struct Damage {
    replaced_the_password: bool,
    reported_none: bool,
}

fn damage(fix: Fix) -> Damage {
    let trial = Trial::new("stale-read", fix);
    let space = &trial.space;
    let secret = secret(space);
    let cached = secret.get();
    let operator = trial.start();
    let [secrets, widgets] = ["secrets", "widgets"].map(|resource| space.api.record(&space.url(resource)));
    trial.lag("secrets");
    let database = space.create("widgets", "db", &json!({"spec": {"size": 1}}));
    database.when("has a password", |database| database["status"]["passwordSet"] == true);

    database.patch("spec: {size: 2}").ok();
    let mut report = stale_report(&cached);
    if !fix.modified {
        report = json!({"status": report["status"]});
    }
    operator.sends(&report);
    if fix.guarded {
        operator.logs(&[if fix.modified { "fresh" } else { "made-once" }, "denied"]);
    }
    trial.catch_up("secrets");
    let settled =
        database.when("is up to date", |it| it["status"] == json!({"observedGeneration": 2, "passwordSet": true}));

    let versions = secrets.up_to_version_of(&secret.get());
    let passwords: BTreeSet<_> = versions.iter().filter_map(|secret| secret["data"]["password"].as_str()).collect();
    let reported_none = widgets.up_to_version_of(&settled).iter().any(|it| it["status"] == report["status"]);
    Damage { replaced_the_password: passwords.len() > 1, reported_none }
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_guard_alone_keeps_the_password() {
    assert_eq!(damage(NOTHING), Damage { replaced_the_password: true, reported_none: true });
    assert_eq!(damage(GUARD), Damage { replaced_the_password: false, reported_none: true });
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn with_read_from_the_guard_keeps_the_status_true_as_well() {
    assert_eq!(damage(LINES), Damage { replaced_the_password: true, reported_none: true });
    assert_eq!(damage(BOTH), Damage { replaced_the_password: false, reported_none: false });
}
