use super::{
    Outcome::{Abandoned, Failed, Succeeded, Superseded, Unverified},
    Permit::{Await, Repeat as Barred, Run},
    *,
};
use crate::job::{
    Owner,
    helm::HelmAction,
    plan::{Fingerprint, Plan},
    record::spec::{Completion, JobRecord, JobRecordSpec, PastRun},
    testing::{day, facts, field_key, job, record_after, runs, yaml},
};

const OTHER: &str = "spec: {template: {spec: {serviceAccountName: other}}}";
/// Only hash v2 sees this field.
const SANDBOXED: &str = "spec: {template: {spec: {runtimeClassName: sandbox}}}";
const ASKS: Permit = Await(Wait::Rerun);
const DONE: Permit = Barred(Some(Succeeded));

fn permit(record: &Record, job: &Job) -> Permit {
    super::permit(job, record, &facts(record)).unwrap()
}

fn after(job: &Job) -> Record {
    record_after(&[(job, Some(Succeeded))])
}

fn as_v1(mut job: Job) -> Job {
    job.stamp.plan = Plan::new(&job.stamp.plan.workload_hash_v1, "", &job.stamp.plan.sources);
    job
}

/// Writes a guard with these fields in `runs`, and with further fields.
fn guard(fields: &str, more: &str) -> String {
    format!("{{runs: {{{fields}}}, task: {{by: Labels, labels: [task]}}, {more}}}")
}

/// Makes the patch for a Job with this image and this value of the variable `NOTE`.
fn with(image: &str, note: &str) -> String {
    let config = format!("env: [{{name: NOTE, value: {note}}}], envFrom: [{{configMapRef: {{name: app}}}}]");
    format!("spec: {{template: {{spec: {{containers: [{{name: main, image: '{image}', {config}}}]}}}}}}")
}

#[test]
fn the_policy_and_the_last_outcome_decide_a_repeat() {
    for (policy, outcome, expected) in [
        ("whenBusy: Replace", Some(Succeeded), Run),
        ("repeat: UntilSuccess", Some(Succeeded), DONE),
        ("repeat: UntilSuccess", Some(Unverified), Barred(Some(Unverified))),
        ("repeat: UntilSuccess", Some(Failed), Run),
        ("repeat: UntilSuccess", Some(Superseded), Run),
        ("repeat: UntilSuccess", None, Run),
        ("repeat: Never", Some(Abandoned), Barred(Some(Abandoned))),
        ("repeat: Never", None, Barred(None)),
        ("approval: Manual", Some(Failed), Await(Wait::Approval)),
        ("approval: Manual", None, Await(Wait::Approval)),
    ] {
        let first = job(&runs(policy), "a", "{}");
        let mut record = record_after(&[(&first, outcome)]);
        record.spec.approved_plan_hash = Some(first.stamp.plan.plan_hash.clone());
        record.status.spent_approval = outcome.and(record.spec.approved_plan_hash.clone());
        let again = job(&runs(policy), "b", "{}");
        assert_eq!(permit(&record, &again), expected, "{policy} after {outcome:?}");
        assert!(record.is_spent());

        record.spec.rerun = record.next_rerun();
        assert_eq!((permit(&record, &again), record.is_spent()), (Run, false), "{policy} with a rerun");
    }
}

#[test]
fn a_rerun_is_used_up_even_if_it_is_lowered() {
    let first = job(&runs("repeat: Never"), "a", "{}");
    let mut record = record_after(&[]);
    record.status.grant(&first, 5, None);
    record.spec.rerun = 3;
    assert_eq!((permit(&record, &first), record.next_rerun()), (Barred(None), 6));
}

#[test]
fn a_doubtful_repeat_runs_unless_the_guard_says_otherwise() {
    let latest = &with("app:latest", "a");
    let install = "metadata: {annotations: {helm.sh/hook: pre-install}}";
    let upgrade = "metadata: {annotations: {helm.sh/hook: pre-upgrade}}";
    let plain = "metadata: {annotations: {meta.helm.sh/release-name: shop}}";
    for patch in [latest, install, upgrade, plain] {
        for (policy, expected) in
            [("repeat: UntilSuccess", Run), ("repeat: UntilSuccess, whenUnsure: Skip", DONE), ("repeat: Never", DONE)]
        {
            let record = after(&job(&runs(policy), "a", patch));
            assert_eq!(permit(&record, &job(&runs(policy), "b", patch)), expected, "{policy}, {patch}");
        }
    }
}

#[test]
fn a_job_of_helm_is_a_repeat_only_if_its_release_reaches_back_to_the_last_run() {
    let of_release = |policy: &str, action, uids: &str, since: i64| {
        let mut job = job(&runs(policy), "a", "{}");
        let history = yaml(&format!("{{uids: [{uids}], since: '{}'}}", day(since)));
        job.stamp.helm_action = Some(action);
        job.stamp.helm_history = serde_json::from_value(history).unwrap();
        job
    };
    let once = "repeat: UntilSuccess";
    let skip = "repeat: UntilSuccess, whenUnsure: Skip";
    let installed = after(&of_release(once, HelmAction::Install, "first", 0));
    let unseen = after(&job(&runs(once), "a", "{}"));
    for (record, next, expected) in [
        (&installed, of_release(once, HelmAction::Upgrade, "second, first", 0), DONE),
        (&installed, of_release(once, HelmAction::Upgrade, "fourth, third", 0), Run),
        (&installed, of_release(skip, HelmAction::Install, "third", 0), Run),
        (&installed, of_release("repeat: Never", HelmAction::Install, "third", 0), DONE),
        (&unseen, of_release(once, HelmAction::Upgrade, "second", -1), DONE),
        (&unseen, of_release(once, HelmAction::Upgrade, "second", 1), Run),
    ] {
        assert_eq!(permit(record, &next), expected, "{:?}", next.stamp.helm_history);
    }
}

#[test]
fn an_earlier_plan_that_returns_goes_by_remember() {
    for (policy, outcome, expected) in [
        ("repeat: Never", Succeeded, ASKS),
        ("repeat: Never", Failed, ASKS),
        ("repeat: Never, approval: Manual", Succeeded, Await(Wait::Approval)),
        ("repeat: Never, remember: Last", Succeeded, Run),
        ("repeat: Never, remember: All", Failed, Barred(Some(Failed))),
        ("repeat: UntilSuccess", Succeeded, Run),
        ("repeat: UntilSuccess, remember: All", Succeeded, DONE),
        ("repeat: UntilSuccess, remember: All", Failed, Run),
    ] {
        let [a, b, c] = [("a", "{}"), ("b", OTHER), ("c", "{}")].map(|(name, it)| job(&runs(policy), name, it));
        assert_eq!(permit(&record_after(&[(&a, Some(outcome)), (&b, Some(Succeeded))]), &c), expected, "{policy}");
    }
}

const GUARD_EDITS: [&str; 6] = [
    "",
    "plan: {ignore: ['/spec/template/spec/containers/(name)/env']}",
    "plan: {ignore: ['/spec/template/spec/containers/(name)/env/(name)/value']}",
    "plan: {only: ['/spec/template/spec/containers/(name)/image']}",
    "config: {ignore: [configmaps/app]}",
    "config: {ignore: [configmaps/app/mode]}",
];

#[test]
fn no_edit_of_the_guard_makes_a_job_new_or_hides_a_new_image() {
    for (before, now) in GUARD_EDITS.iter().flat_map(|before| GUARD_EDITS.map(|now| (*before, now))) {
        for (policy, if_unknown) in [("repeat: Never", ASKS), ("repeat: UntilSuccess, whenUnsure: Skip", DONE)] {
            let record = after(&job(&guard(policy, before), "a", &with("app:1", "a")));
            let next = |image| permit(&record, &job(&guard(policy, now), "b", &with(image, "a")));
            assert_eq!(next("app:1"), if before == now { DONE } else { if_unknown }, "{policy}: {before} to {now}");
            assert_eq!(next("app:2"), Run, "{policy}: {before} to {now}");
        }
    }
}

#[test]
fn nor_does_it_hide_an_earlier_plan() {
    for now in GUARD_EDITS {
        let [a, b] = ["app:1", "app:2"].map(|image| job(&runs("repeat: Never"), image, &with(image, "a")));
        let record = record_after(&[(&a, Some(Succeeded)), (&b, Some(Succeeded))]);
        let next = |image| permit(&record, &job(&guard("repeat: Never", now), "c", &with(image, "a")));
        assert_eq!([next("app:1"), next("app:3")], [ASKS, Run], "{now}");
    }
}

#[test]
fn a_field_that_the_guard_has_come_to_ignore_is_no_evidence() {
    let record = after(&job(&runs("repeat: Never"), "a", &with("app:1", "a")));
    for now in &GUARD_EDITS[1..4] {
        assert_eq!(permit(&record, &job(&guard("repeat: Never", now), "b", &with("app:1", "b"))), ASKS, "{now}");
    }
}

#[test]
fn a_field_that_a_later_kubernetes_fills_in_is_no_evidence_until_it_changes() {
    let with_future =
        |value: &str| job(&runs("repeat: Never"), "a", &format!("spec: {{template: {{spec: {{future: {value}}}}}}}"));
    assert_eq!(permit(&after(&with_future("~")), &with_future("a")), ASKS);
    assert_eq!(permit(&after(&with_future("a")), &with_future("b")), Run);
}

#[test]
fn a_new_hash_version_makes_no_plan_look_new() {
    let never = runs("repeat: Never");
    let record = after(&as_v1(job(&never, "a", "{}")));
    assert_eq!(permit(&record, &job(&never, "b", "{}")), DONE);
    assert_eq!(permit(&record, &job(&never, "b", SANDBOXED)), DONE);
    assert_eq!(permit(&record, &job(&never, "b", OTHER)), Run);
    for policy in ["repeat: Never", "repeat: UntilSuccess, whenUnsure: Skip"] {
        assert_eq!(permit(&record, &job(&guard(policy, "plan: {only: [/metadata/labels/task]}"), "b", "{}")), ASKS);
    }
}

#[test]
fn after_one_skip_a_v1_run_is_compared_by_v2() {
    for (policy, expected) in [("repeat: UntilSuccess", Run), ("repeat: Never", ASKS)] {
        let skipped = job(&runs(policy), "b", "{}");
        let mut record = after(&as_v1(job(&runs(policy), "a", "{}")));
        record.status.confirm_last_run(&skipped.stamp.plan, skipped.fingerprint(None));
        assert_eq!([permit(&record, &skipped), permit(&record, &job(&runs(policy), "c", SANDBOXED))], [DONE, expected]);
    }
}

/// Makes a Job that reads a Secret, which has this digest under the key of this ID.
fn with_secret(policy: &str, key_id: &str, digest: &str) -> Job {
    let mut job = job(&runs(policy), digest, "{}");
    let secret = yaml(&format!("{{kind: Secret, name: db, keyID: {key_id}, digest: {digest}}}"));
    job.stamp.plan = job.stamp.plan.on(&[serde_json::from_value(secret).unwrap()]);
    job
}

#[test]
fn neither_does_a_new_hash_key_or_another_namespace() {
    for (policy, expected) in [
        ("repeat: Never", ASKS),
        ("repeat: Never, approval: Manual", Await(Wait::Approval)),
        ("repeat: UntilSuccess", Run),
        ("repeat: UntilSuccess, whenUnsure: Skip", DONE),
    ] {
        let record = after(&with_secret(policy, "old", "a"));
        assert_eq!(permit(&record, &with_secret(policy, "new", "b")), expected, "{policy}");
        let elsewhere = Facts { field_key: Some(Some(field_key("other"))), ..facts(&record) };
        assert_eq!(super::permit(&with_secret(policy, "old", "b"), &record, &elsewhere), Ok(expected), "{policy}");
    }
    assert_eq!(
        permit(&after(&with_secret("repeat: Never", "old", "a")), &with_secret("repeat: Never", "old", "b")),
        Run
    );
}

#[test]
fn a_v1_approval_covers_one_v2_plan() {
    let manual = runs("approval: Manual");
    let plain = job(&manual, "a", "{}");
    let sandboxed = job(&manual, "b", SANDBOXED);
    let approved = |mut record: Record| {
        record.spec.approved_plan_hash = Some(as_v1(plain.clone()).stamp.plan.plan_hash);
        record
    };
    assert_eq!(permit(&approved(record_after(&[])), &plain), Run);
    assert_eq!(permit(&approved(record_after(&[])), &job(&manual, "b", OTHER)), Await(Wait::Approval));
    assert_eq!(permit(&approved(after(&plain)), &sandboxed), Await(Wait::Approval));
}

#[test]
fn a_run_without_a_claim_stays_the_last_after_it_has_left_the_history() {
    let last = runs("repeat: Never, remember: Last");
    let [a, b] = [("a", "{}"), ("b", OTHER)].map(|(name, patch)| job(&last, name, patch));
    let mut record = after(&a);
    record.status.history.clear();
    let mut of_0_1 = record.clone();

    let run =
        PastRun { plan: b.stamp.plan.clone(), fingerprint: b.fingerprint(None), stamped_at: None, outcome: Succeeded };
    record.status.add_unclaimed_run(run, day(1));
    let mut job = b.reference();
    job.stamped_at = day(1);
    of_0_1.status.claim.as_mut().unwrap().fingerprint = Fingerprint::default();
    of_0_1.status.completed = Some(Completion {
        job,
        plan: b.stamp.plan.clone(),
        fingerprint: Fingerprint::default(),
        helm_hook: false,
        outcome: Succeeded,
        time: day(1),
    });
    for record in [record, of_0_1] {
        assert_eq!([permit(&record, &a), permit(&record, &b)], [Run, DONE]);
    }
}

#[test]
fn a_field_that_is_removed_along_with_a_guard_edit_is_not_skipped() {
    let policy = "repeat: UntilSuccess, whenUnsure: Skip";
    let record = after(&job(&runs(policy), "a", OTHER));
    assert_eq!(permit(&record, &job(&guard(policy, GUARD_EDITS[1]), "b", "{}")), ASKS);
}

/// Gives the record as release 0.1 would have stored it.
fn as_of_0_1(Record { mut status, .. }: Record) -> Record {
    status.earlier_plans.clear();
    for fingerprint in status.fingerprints() {
        fingerprint.workload_selection.clear();
    }
    Record::from(&JobRecord { status: Some(status), ..JobRecord::new("task", JobRecordSpec::default()) })
}

#[test]
fn a_plan_in_the_history_of_release_0_1_is_remembered_when_the_history_moves_on() {
    for outcome in [Succeeded, Failed] {
        let [a, b] = [("a", "{}"), ("b", OTHER)].map(|(name, patch)| job(&runs("repeat: Never"), name, patch));
        let mut record = as_of_0_1(record_after(&[(&a, Some(outcome)), (&b, Some(Succeeded))]));
        record.status.history.clear();
        assert_eq!([permit(&record, &a), permit(&record, &b)], [ASKS, DONE]);
    }
}

#[test]
fn a_guard_edit_makes_no_job_of_release_0_1_new() {
    let record = as_of_0_1(after(&job(&guard("repeat: Never", GUARD_EDITS[2]), "a", &with("app:1", "a"))));
    let next = |image| permit(&record, &job(&runs("repeat: Never"), "b", &with(image, "a")));
    assert_eq!([next("app:1"), next("app:2")], [ASKS, Run]);
}

#[test]
fn a_former_owners_record_counts_after_the_first_run_and_under_another_key() {
    let owned = |mut job: Job| {
        job.owner = Owner::of(&yaml("ownerReferences: [{apiVersion: v1, kind: Node, name: node, uid: new}]"));
        job
    };
    let never = "repeat: Never";
    let orphan = after(&with_secret(never, "old", "a"));
    for record in [record_after(&[]), after(&job(&runs(never), "b", OTHER))] {
        let facts = Facts { orphaned_records: Some(vec![orphan.clone()]), ..facts(&record) };
        let next = |key_id, digest| super::permit(&owned(with_secret(never, key_id, digest)), &record, &facts).unwrap();
        assert_eq!([next("old", "a"), next("new", "b"), next("old", "b")], [ASKS, ASKS, Run]);
    }
}
