//! What must be true of each parser, for any input. Each gives `None` for an input that its parser refuses.

use fencepost_protocol::{
    User, WriteScope,
    job::{
        self, Job, Stamp, admit,
        record::{Record, unapproved},
        settle,
    },
    names,
    partial::{Reads, Unsealed},
    path::Path,
    status::{Answer, Facts, Guard, Need, Verdict, Write},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, from_str, from_value, json};

use crate::{patch, review::Request};

pub(crate) fn run(target: &str, input: &[u8]) -> Option<()> {
    let text = || str::from_utf8(input).ok();
    match target {
        "path" => path(text()?),
        "read-from" => read_from(text()?),
        "stamp" => stamp(text()?),
        "review" => review(input),
        _ => panic!("there is no target {target:?}"),
    }
}

/// Three lines: a path, a stored status and a sent one. A path survives its text, and a repair leaves nothing to repair.
fn path(input: &str) -> Option<()> {
    let mut lines = input.lines();
    let text = lines.next()?;
    let path: Path = text.parse().ok()?;
    // Messages escape control characters, and cut a long path.
    if !text.contains(char::is_control) && text.len() < 300 {
        assert_eq!(path.to_string().parse(), Ok(path));
    }
    let guard = guard(&json!({"name": "a", "freeze": {"path": text}, "action": "Repair"}))?;
    let mut object = || Some(json!({"metadata": {}, "status": from_str::<Value>(lines.next()?).ok()?}));
    let stored = object()?;
    let sent = object()?;
    match judge(&guard, &stored, &sent).answer {
        Answer::Amend(repaired) => {
            assert_patches(&sent, &repaired);
            assert_eq!(judge(&guard, &stored, &repaired).violations, []);
        }
        answer => assert_eq!(answer, Answer::Allow),
    }
    Some(())
}

/// Whatever it names goes into a URL, so it must be a name.
fn read_from(text: &str) -> Option<()> {
    let object =
        |annotations, status| json!({"metadata": {"namespace": "ns", "annotations": annotations}, "status": status});
    let sent = object(json!({names::READ_FROM: text}), 2);
    let verdict = judge(&guard(&json!({"name": "a", "fence": {}}))?, &object(json!({}), 1), &sent);
    for unjudged in &verdict.unjudged {
        let Need::Read(read) = &unjudged.need else { panic!("{unjudged:?}") };
        assert!(
            names::is_label(read.group_resource().1)
                && names::is_label(&read.namespace)
                && names::is_subdomain(&read.name)
                && !read.at.is_empty()
        );
    }
    assert!(verdict.unjudged.len() <= 64);
    (!verdict.unjudged.is_empty()).then_some(())
}

/// A stamp survives being written, no decision about its Job panics, and a user's write does not change it.
fn stamp(text: &str) -> Option<()> {
    let stored: Value = from_str(text).ok()?;
    let job = Job::read(&stored)?;
    let mut written = stored.clone();
    json_patch::merge(&mut written, &job.stamp.patch());
    assert_eq!(Job::read(&written).as_ref(), Some(&job));

    let sent = admit::unstamped(&stored);
    assert_eq!(Stamp::read(&sent["metadata"]), None);
    let update = admit::Update { stored: &stored, sent: &sent, on_status: false, by_controller: false };
    assert_eq!(Stamp::read(&admit::restored(update)["metadata"]).as_ref(), Some(&job.stamp));

    let facts = job::Facts {
        record: Some(Some(Record::default())),
        config: Some(Vec::new().into()),
        pods: Some(job::Pods::default()),
        ..job::Facts::default()
    };
    admit::update(update, &facts).ok();
    if let Ok(settle::Step::Edit(edit)) = settle::next(&job, &facts, Timestamp::UNIX_EPOCH) {
        assert!(edit.patch(&job, Timestamp::UNIX_EPOCH).is_object());
    }
    Some(())
}

/// The partial readings agree with the whole one, and an error never quotes a value.
fn review(input: &[u8]) -> Option<()> {
    let discreet = |error: crate::error::ReviewError| assert!(!error.to_string().contains("hunter2"), "{error}");
    let decode = |reads: &Reads| Request::decode(str::from_utf8(input).ok()?, reads).map_err(discreet).ok();
    let request = decode(&Reads::All)?;
    let whole = request.sent().ok()?.clone();
    let part = decode(&fencepost_protocol::status::reads_of_strip())?.sent().ok()?.clone();
    assert_eq!(part.pointer("/metadata/generation"), whole.pointer("/metadata/generation"));
    if let Ok(unsealed) = from_str::<Value>(&serde_json::to_string(&Unsealed(&part)).unwrap()) {
        assert_eq!(unsealed, whole);
    }
    assert_patches(&whole, &unapproved(&whole));
    let stored = request.old_object?;
    let guard = guard(&json!({"name": "a", "freeze": {"path": "/status/*"}, "action": "Repair"}))?;
    let write = Write::new(WriteScope::Whole, request.user_info, Some(stored), &whole);
    if let Answer::Amend(amended) = guard.judge(&write, None, &Facts::default()).answer {
        assert_patches(&whole, &write.resend(&whole, amended));
    }
    Some(())
}

fn guard(rule: &Value) -> Option<Guard> {
    let spec = json!({"target": {"group": "example.com", "resource": "widgets"}, "mode": "Enforce", "rules": [rule]});
    let guard =
        json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": "StatusGuard", "metadata": {"name": "a"}, "spec": spec});
    Guard::compile(&from_value(guard).unwrap()).ok()
}

/// A violation ends up in a header, so it must be one line.
fn judge(guard: &Guard, stored: &Value, sent: &Value) -> Verdict {
    let verdict = guard.judge(
        &Write::new(WriteScope::Whole, User::default(), Some(stored.clone()), sent),
        None,
        &Facts::default(),
    );
    assert!(verdict.violations.iter().all(|violation| !violation.to_string().contains(char::is_control)));
    verdict
}

fn assert_patches(sent: &Value, kept: &Value) {
    let mut patched = sent.clone();
    json_patch::patch(&mut patched, &patch::between(sent, kept)).unwrap();
    assert_eq!(patched, *kept);
}
