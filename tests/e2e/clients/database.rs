//! ChildGuards, against a controller-runtime operator that creates and deletes by what its cache shows.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{Client, Operator};
use crate::harness::{Object, Space, yaml};

pub(super) const VOLUMES: &str = "
target: {resource: persistentvolumeclaims}
owner: {label: example.com/database}
rules:
- name: volume-in-use
  keep: {}
  when: [{path: /metadata/name/@ordinal, operator: LessThan, valueFrom: {path: /spec/replicas, of: Owner}}]";
pub(super) const JOBS: &str = "
target: {group: batch, resource: jobs}
rules: [{name: once, unique: {by: [/metadata/labels/step]}}]";

#[derive(Clone, Copy, PartialEq)]
enum Fix {
    Nothing,
    Guards,
    CorrectedOperator,
}

#[derive(Debug, PartialEq)]
struct Damage {
    repeated_the_job: bool,
    deleted_a_live_volume: bool,
}

const NO_DAMAGE: Damage = Damage { repeated_the_job: false, deleted_a_live_volume: false };

/// The operator, in a namespace where it is to run the Widget `db`.
struct Trial {
    operator: Operator,
    space: Space<'static>,
    fix: Fix,
    lag: PathBuf,
}

impl Trial {
    fn start(fix: Fix, can_lag: bool) -> Self {
        let space = Space::new("database");
        if fix == Fix::Guards {
            space.in_force(&[VOLUMES, JOBS].map(|spec| space.submit("ChildGuard", &yaml(spec))));
        }
        let lag = space.cluster.scratch("lag");
        let mut command = Client::ControllerRuntime.command(&space);
        command
            .env("OPERATOR", "database")
            .env("KUBECONFIG", space.cluster.kubeconfig_as("operator", &crate::harness::WRITERS));
        command.env("CORRECTED", (fix == Fix::CorrectedOperator).to_string());
        if can_lag {
            command.env("LAG", &lag);
        }
        let operator = Operator::start(&space, &mut command);
        for controller in ["database", "volumes"] {
            operator.logs(&["Starting workers", &format!(r#""controller":"{controller}""#)]);
        }
        Self { operator, space, fix, lag }
    }

    /// Keeps the events of `resource` out of the operator's cache for as long as `work` takes.
    fn while_lagging<T>(&self, resource: &str, work: impl FnOnce() -> T) -> T {
        let switch = self.lag.with_extension(resource);
        fs::write(&switch, "").unwrap();
        let result = work();
        fs::remove_file(switch).unwrap();
        result
    }

    fn create_database(&self) {
        self.space.create("widgets", "db", &json!({"spec": {"replicas": 1}}));
        self.await_replicas(1);
    }

    fn scale(&self, replicas: u8) {
        self.space.object("widgets", "db").write(&json!({"spec": {"replicas": replicas}})).ok();
    }

    fn await_replicas(&self, replicas: u8) {
        let database = self.space.object("widgets", "db");
        database.when(&format!("has {replicas} pods"), |it| it["status"]["replicas"] == replicas);
    }

    fn volume(&self, ordinal: u8) -> Object {
        self.space.object("persistentvolumeclaims", &format!("data-db-{ordinal}"))
    }

    fn jobs(&self) -> usize {
        self.space.api.list(&self.space.url("jobs")).len()
    }

    /// Creates the database while the cache misses its Job, and scales it to two while the cache misses the new size.
    fn damage(&self) -> Damage {
        // The pass that creates the StatefulSet counts no pod, so at least two passes have found no Job.
        self.while_lagging("jobs", || self.create_database());
        let volumes = self.space.api.record(&self.space.url("persistentvolumeclaims"));
        self.while_lagging("statefulsets", || {
            self.scale(2);
            self.operator.logs(match self.fix {
                Fix::Nothing => &["deleted a volume", "data-db-1"],
                Fix::Guards => &["volume-in-use", "data-db-1", "still needs this child"],
                Fix::CorrectedOperator => &["kept a volume", "data-db-1"],
            });
        });
        self.await_replicas(2);
        // This edit comes after any deletion in the watch.
        let marked = self.volume(0).patch("metadata: {labels: {seen: 'true'}}").ok();
        let is_deleted = |volume: &Value| !volume["metadata"]["deletionTimestamp"].is_null();
        let deleted_a_live_volume = volumes.up_to_version_of(&marked).iter().any(is_deleted);
        Damage { repeated_the_job: self.jobs() > 1, deleted_a_live_volume }
    }

    /// Asserts that a real scale-down from two to one deletes the second volume, and only that.
    fn scales_down(&self) {
        let [first, _] = [0, 1].map(|ordinal| self.volume(ordinal).get()["metadata"]["uid"].take());
        self.scale(1);
        self.await_replicas(1);
        self.volume(1).gone();
        let metadata = self.volume(0).get()["metadata"].take();
        assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"], self.jobs()), (&first, &Value::Null, 1));
    }
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn without_guards_a_lagging_cache_repeats_a_job_and_deletes_a_live_volume() {
    let damage = Trial::start(Fix::Nothing, true).damage();
    assert_eq!(damage, Damage { repeated_the_job: true, deleted_a_live_volume: true });
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn with_guards_it_does_neither_and_still_scales_down() {
    let trial = Trial::start(Fix::Guards, true);
    assert_eq!(trial.damage(), NO_DAMAGE);
    trial.scales_down();
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_corrected_operator_needs_no_guard() {
    let trial = Trial::start(Fix::CorrectedOperator, true);
    assert_eq!(trial.damage(), NO_DAMAGE);
    trial.scales_down();
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn with_no_lag_it_scales_up_and_down_under_the_guards() {
    let trial = Trial::start(Fix::Guards, false);
    trial.create_database();
    trial.scale(2);
    trial.await_replicas(2);
    trial.scales_down();
}
