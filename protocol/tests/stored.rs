//! What a release has stored must open whole in every later one. Add a folder of fixtures for a release that stores
//! something new; never edit one. Those with a UID were read from a cluster. The hash key is that of the hash vectors.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use std::collections::BTreeSet;

use fencepost_protocol::{
    child::spec::ChildGuard,
    guard::{GuardStatus, decode},
    job::{
        self, Content, Drift, Facts, HashKey, Job, Outcome, Reading,
        record::{Record, spec::JobRecord},
        settle::{self, Upkeep},
        spec::JobGuard,
    },
    kinds, names,
    status::{self, spec::StatusGuard},
};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    jiff::Timestamp,
};
use serde_json::{Value, from_value, json};

fn fixture(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("{}/fixtures/v0.1/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap())
        .unwrap()
}

/// Asserts that `written` holds all that `stored` does.
#[track_caller]
fn assert_whole(stored: &Value, written: &Value) {
    let mut both = written.clone();
    json_patch::merge(&mut both, stored);
    assert_eq!(both, *written);
}

fn reading(job: &Job) -> Reading {
    let map: ConfigMap = from_value(fixture("config-map")).unwrap();
    Reading::new("firmware", None, &job.stamped_sources()[0], Some(&Content::from(map)))
}

#[test]
fn guards_compile_and_lose_nothing() {
    for status in ["status-guard", "status-guard-every-field"].map(fixture) {
        status::Guard::compile(&decode::<StatusGuard>(&status).unwrap()).unwrap();
        assert_whole(&status, &json!(from_value::<StatusGuard>(status.clone()).unwrap()));
    }
    let jobs = fixture("job-guard");
    job::Guard::compile(&decode::<JobGuard>(&jobs).unwrap()).unwrap();
    assert_whole(&jobs, &json!(from_value::<JobGuard>(jobs.clone()).unwrap()));
}

/// The fields of a validation that demands exactly one of them.
fn choices(rule: &Value) -> Option<BTreeSet<&str>> {
    Some(rule.as_str()?.strip_prefix('[')?.strip_suffix("].exists_one(given, given)")?.split(", ").collect())
}

/// Where a CRD, or a part of one, takes less than it did.
fn narrowings(at: &str, old: &Value, new: &Value) -> Vec<String> {
    let within = |part: &Value, all: &Value| {
        part.as_array().into_iter().flatten().all(|item| all.as_array().is_some_and(|all| all.contains(item)))
    };
    let (Some(fields), true) = (old.as_object(), new.is_object()) else {
        let lists = old.as_array().filter(|_| new.is_array());
        let items = lists.into_iter().flatten().enumerate();
        let inner = items.flat_map(|(index, old)| narrowings(&format!("{at}/{index}"), old, &new[index]));
        return inner.chain((lists.is_none() && old != new).then(|| at.to_owned())).collect();
    };
    let keys: BTreeSet<_> = fields.keys().chain(new.as_object().unwrap().keys()).collect();
    let narrower = |key: &String| {
        let at = format!("{at}/{key}");
        let old = &old[key];
        let new = &new[key];
        let kept = match key.as_str() {
            "description" | "message" | "additionalPrinterColumns" => true,
            // A choice of exactly one field may gain fields, which no stored object has.
            "rule" if choices(old).is_some() => {
                choices(old).zip(choices(new)).is_some_and(|(old, new)| old.is_subset(&new))
            }
            // The API server has written the old default into each stored guard.
            "default" if at.contains("/superseded/") => true,
            "metadata" if at.matches('/').count() == 2 => old["name"] == new["name"],
            "enum" => new.is_null() || (!old.is_null() && within(old, new)),
            "required" => within(new, old),
            _ if new.is_number() && key.starts_with("max") => old.is_number() && new.as_f64() >= old.as_f64(),
            _ if new.is_number() && key.starts_with("min") => old.is_number() && new.as_f64() <= old.as_f64(),
            _ if old.is_null() => true,
            _ => return narrowings(&at, old, new),
        };
        Vec::from_iter((!kept).then_some(at))
    };
    keys.into_iter().flat_map(narrower).collect()
}

#[test]
fn the_crds_take_all_that_they_did() {
    let [released, with_hash_v2]: [Vec<Value>; 2] =
        [include_str!("../fixtures/v0.1/crds.yaml"), include_str!("../fixtures/v0.1-hash-v2/crds.yaml")]
            .map(|text| serde_saphyr::from_multiple(text).unwrap());
    assert_eq!(narrowings("", &json!(with_hash_v2), &json!(kinds::crds())), [""; 0]);
    let mut current = json!(kinds::crds()[1..]);
    assert_eq!(narrowings("", &json!(released), &current), [""; 0]);

    let spec = &mut current[2]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let edit = json!({"required": ["new"], "properties": {"denyAs": null, "mode": {"enum": ["Warn"]}, "rules": {"maxItems": 1}}});
    json_patch::merge(spec, &edit);
    assert_eq!(narrowings("", &json!(released), &current).len(), 4);
}

#[test]
fn a_stamp_reads_writes_back_and_still_matches_its_config() {
    let stored = fixture("job");
    let job = Job::read(&stored).unwrap();
    let mut restamped = stored.clone();
    json_patch::merge(&mut restamped, &job.stamp.patch());
    assert_eq!((restamped, job.stamp.outcome), (stored, Some(Outcome::Succeeded)));
    assert_eq!(job.stamp.plan.drift(&reading(&job).sources), Drift::None);
}

#[test]
fn a_record_loses_nothing_and_gains_only_what_release_0_1_did_not_note() {
    let stored = fixture("record");
    let record: JobRecord = from_value(stored.clone()).unwrap();
    assert_whole(&stored, &json!(record));
    let facts = Facts { config: Some(reading(&Job::read(&fixture("job")).unwrap())), ..Facts::default() };
    let Ok(Upkeep::Write(status)) = settle::upkeep(&Record::from(&record), None, &facts, Timestamp::MAX) else {
        panic!()
    };
    let uids = json!({"sourceUIDs": {"configmaps/firmware": fixture("config-map")["metadata"]["uid"]}});
    let gained = json!({"spentApproval": stored["spec"]["approvedPlanHash"], "claim": uids, "completed": uids});
    assert_eq!(without_history_plans(json!(status), &stored), merged(json!(record.status), &merged(gained, &uids)));
}

/// Checks that `status` remembers each other plan in the history of the `stored` record, and leaves those out.
fn without_history_plans(mut status: Value, stored: &Value) -> Value {
    if stored["status"]["earlierPlans"].is_array() {
        return status;
    }
    let hashes = |runs: &Value| -> BTreeSet<String> {
        runs.as_array().into_iter().flatten().map(|run| run["planHash"].to_string()).collect()
    };
    let mut expected = hashes(&stored["status"]["history"]);
    expected.remove(&stored["status"]["claim"]["planHash"].to_string());
    assert_eq!(hashes(&status.as_object_mut().unwrap().remove("earlierPlans").unwrap_or_default()), expected);
    status
}

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// Lists the objects of one kind that the release with plan hash `v2` left in a cluster.
fn with_hash_v2(kind: &str) -> Vec<Value> {
    let cluster: Vec<Value> = serde_json::from_str(include_str!("../fixtures/v0.1-hash-v2/cluster.json")).unwrap();
    let objects: Vec<_> = cluster.into_iter().filter(|object| object["kind"] == kind).collect();
    assert!(!objects.is_empty(), "no {kind}");
    objects
}

#[test]
fn guards_keep_their_evidence() {
    for (kind, plural) in [("StatusGuard", "statusguards"), ("ChildGuard", "childguards"), ("JobGuard", "jobguards")] {
        for stored in with_hash_v2(kind) {
            let written = match kind {
                "StatusGuard" => json!(decode::<StatusGuard>(&stored).unwrap()),
                "ChildGuard" => json!(decode::<ChildGuard>(&stored).unwrap()),
                _ => json!(decode::<JobGuard>(&stored).unwrap()),
            };
            assert_whole(&stored["spec"], &written["spec"]);
            let status: GuardStatus = from_value(stored["status"].clone()).unwrap();
            assert_whole(&stored["status"], &json!(status));
            // Evidence starts afresh when the digest of its rule changes.
            let guard = kinds::GuardKind::by_resource(plural).unwrap().compile_stored(&stored).unwrap();
            assert!(
                guard
                    .common()
                    .rule_ids
                    .iter()
                    .map(|rule| &rule.digest)
                    .eq(status.rules.iter().map(|rule| &rule.digest))
            );
        }
    }
}

#[test]
fn stamps_with_hash_v2_read_and_write_back() {
    for stored in with_hash_v2("Job") {
        assert_eq!(merged(stored.clone(), &Job::read(&stored).unwrap().stamp.patch()), stored);
    }
}

#[test]
fn the_digests_of_fields_get_a_key_and_a_record_loses_nothing() {
    let key =
        HashKey::from_secret(&from_value(with_hash_v2("Secret").remove(0)).unwrap()).unwrap().for_fields("upgrade");
    for stored in with_hash_v2("JobRecord") {
        let record = Record::from(&from_value::<JobRecord>(stored.clone()).unwrap());
        let config = Some(record.status.plan.sources.clone().into());
        let facts = Facts { config, field_key: Some(Some(key.clone())), ..Facts::default() };
        let upkeep = |record: &Record| settle::upkeep(record, None, &facts, Timestamp::MAX).unwrap();
        let Upkeep::Write(status) = upkeep(&record) else { panic!("{stored}") };

        let mut expected = stored["status"].clone();
        let written = json!(status);
        for at in ["", "/claim", "/completed"] {
            let Some(part) = expected.pointer_mut(at) else { continue };
            let keyed = written.pointer(at).unwrap();
            let [old, new] = [&*part, keyed].map(|it| it["fieldDigests"].as_str().unwrap().to_owned());
            assert!(old.lines().map(|line| &line[11..]).eq(new.lines().map(|line| &line[11..])));
            assert!(old.lines().all(|line| !written.to_string().contains(&line[..10])));
            part["fieldDigests"] = new.into();
            part["fieldKeyID"] = keyed["fieldKeyID"].clone();
        }
        assert_eq!(without_history_plans(written, &stored), expected);
        assert_eq!(upkeep(&Record { status: *status, ..record }), Upkeep::Rest(None));
    }
}

#[test]
fn the_key_is_found_where_it_was_put() {
    let secret: Secret = from_value(fixture("key-secret")).unwrap();
    assert!(HashKey::from_secret(&secret).is_some());
    assert_eq!(secret.metadata.name.as_deref(), Some(names::KEY_SECRET));
}
