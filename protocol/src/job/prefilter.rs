//! The `matchConditions` for Jobs. Of a stamped Job's many writes, only those that [`super::admit`] would touch pass.
//!
//! A Job is a typed object, so its fields are either absent or of the right type.

use super::{Failure, Guard, kueue, velero};
use crate::{
    cel,
    names::{self, stamp as key},
};

/// Whether a new Job has the owner that the guard asks for.
pub(super) fn owner(guard: &Guard) -> Option<String> {
    let owner = guard.spec.owner.as_ref()?;
    let group = match owner.group.as_str() {
        "" => r#"!o.apiVersion.contains("/")"#.to_owned(),
        group => format!("o.apiVersion.startsWith({})", cel::quote(&format!("{group}/"))),
    };
    Some(format!(
        "object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == {} && {group})",
        cel::quote(&owner.kind)
    ))
}

/// Whether the stored stamp lets a write through while the webhook is down. A hold never does.
pub(super) fn is_lenient() -> String {
    let policy = annotation("oldObject", key::FAILURE_POLICY);
    cel::all([is_stamped(), format!(r#"{policy} == "Ignore""#), cel::not(&was_held())])
}

/// This is [`Stamp::is_held`](super::Stamp::is_held) of the stored Job.
fn was_held() -> String {
    let suspended_by_us = format!(r#"{} == "Fencepost""#, annotation("oldObject", key::SUSPENDED_BY));
    cel::any(
        [key::WAITING_FOR, key::PARALLELISM, key::QUEUE_NAME]
            .map(|key| has_annotation("oldObject", key))
            .into_iter()
            .chain([suspended_by_us]),
    )
}

/// Whether a new Job comes with any part of a stamp.
pub(super) fn brings_stamp() -> String {
    cel::any([
        format!("object.metadata.?labels[?{}].hasValue()", cel::quote(names::CONFIG_HASH)),
        format!("{} in object.metadata.?finalizers.orValue([])", cel::quote(names::FINALIZER)),
        format!(
            "{}.exists(k, k in object.metadata.?annotations.orValue({{}}))",
            cel::list(&key::ALL.map(str::to_owned))
        ),
    ])
}

pub(super) fn escapes_hold() -> String {
    let at_zero = has_annotation("object", key::PARALLELISM);
    let undone =
        format!("({at_zero} ? object.spec.?parallelism.orValue(1) != 0 : !object.spec.?suspend.orValue(false))");
    cel::all([has_annotation("object", key::WAITING_FOR), undone])
}

/// Whether this is the first write that shows a failure, and the Job lacks the finalizer that must keep it from now on.
pub(super) fn starts_to_fail() -> String {
    cel::all([
        has_condition("object", FAILS),
        cel::not(&has_condition("oldObject", FAILS)),
        format!(r#"{} == "Enforce""#, annotation("oldObject", key::MODE)),
        format!("!({} in object.metadata.?finalizers.orValue([]))", cel::quote(names::FINALIZER)),
    ])
}

pub(super) fn update(controller: &str) -> String {
    let stamp_edited = cel::any([
        differs(&label(names::CONFIG_HASH)),
        differs(&label(names::SKIPPED)),
        // Most writes leave all annotations alone.
        format!(
            "{} && {}.exists(k, [oldObject.metadata.?annotations[?k].orValue(0)] != [object.metadata.?annotations[?k].orValue(0)])",
            differs("metadata.?annotations"),
            cel::list(&key::ALL.map(str::to_owned))
        ),
    ]);
    let by_controller = cel::writer_among(&[controller.to_owned()], &[]);
    cel::any([
        cel::not(&is_stamped()),
        cel::all([cel::not(&by_controller), stamp_edited]),
        format!("({} ? {} : {})", cel::ON_STATUS, status_matters(), spec_matters(&by_controller)),
    ])
}

fn spec_matters(by_controller: &str) -> String {
    let waited = has_annotation("oldObject", key::WAITING_FOR);
    let waits = has_annotation("object", key::WAITING_FOR);
    // The controller ends a hold, or begins one, by editing the stamp. The webhook edits the spec to match. Neither a
    // deletion nor the removal of the finalizer may wait for that.
    let hold_changes = cel::all([
        by_controller.to_owned(),
        "!has(oldObject.metadata.deletionTimestamp)".to_owned(),
        format!("!({})", differs("metadata.?finalizers")),
        format!("({waits} ? !{waited} : {})", was_held()),
    ]);
    cel::any([
        "oldObject.spec.?suspend.orValue(false) && !object.spec.?suspend.orValue(false)".to_owned(),
        differs("spec.?backoffLimit"),
        differs("spec.?completions"),
        differs("spec.?parallelism"),
        differs(&format!("spec.template.?{}", label(names::PINNED))),
        cel::all([
            format!("oldObject.spec.template.?{}.hasValue()", label(velero::EXCLUDE_LABEL)),
            format!("!object.spec.template.?{}.hasValue()", label(velero::EXCLUDE_LABEL)),
        ]),
        differs(&format!("metadata.?annotations[?{}]", cel::quote(key::DEADLINE_EXTENSION))),
        cel::all([has_annotation("oldObject", key::DEADLINE_EXTENSION), differs("spec.?activeDeadlineSeconds")]),
        cel::all([was_held(), differs(&label(kueue::QUEUE_LABEL))]),
        hold_changes,
    ])
}

fn status_matters() -> String {
    let succeeds = cel::any([
        has_condition("object", r#"c.type in ["SuccessCriteriaMet", "Complete"] && c.status == "True""#),
        "[object.?status.?succeeded.orValue(0)].exists(s, s > 0 && s >= oldObject.spec.?completions.orValue(1))"
            .to_owned(),
    ]);
    let fails = has_condition("object", FAILS);
    let at_zero = has_annotation("oldObject", key::PARALLELISM);
    let failed_by_us = has_condition(
        "object",
        &format!(r#"c.?reason.orValue("") in {}"#, cel::list(&Failure::ALL.map(|it| it.to_string()))),
    );
    let counts_a_success = cel::any([
        differs("?status.?succeeded"),
        "object.?status.?uncountedTerminatedPods.?succeeded.hasValue()".to_owned(),
    ]);
    cel::any([
        cel::all([cel::not(&has_annotation("oldObject", key::VERDICT)), succeeds, cel::not(&fails)]),
        cel::all([at_zero.clone(), differs("?status.?startTime"), cel::not(&fails)]),
        cel::all([
            cel::any([has_annotation("oldObject", key::RELEASED), at_zero]),
            has_condition("object", r#"c.type == "Suspended" && c.status == "False""#),
        ]),
        cel::all([
            fails,
            cel::any([failed_by_us.clone(), has_annotation("oldObject", key::SUPERSEDED)]),
            counts_a_success,
        ]),
        cel::all(["!object.?status.?startTime.hasValue()".to_owned(), failed_by_us]),
    ])
}

const FAILS: &str = r#"c.type in ["FailureTarget", "Failed"] && c.status == "True""#;

fn has_condition(object: &str, test: &str) -> String {
    format!("{object}.?status.?conditions.orValue([]).exists(c, {test})")
}

fn differs(path: &str) -> String {
    format!("oldObject.{path} != object.{path}")
}

fn label(key: &str) -> String {
    format!("metadata.?labels[?{}]", cel::quote(key))
}

fn has_annotation(object: &str, key: &str) -> String {
    format!("{object}.metadata.?annotations[?{}].hasValue()", cel::quote(key))
}

fn is_stamped() -> String {
    format!("oldObject.metadata.?labels[?{}].hasValue()", cel::quote(names::CONFIG_HASH))
}

fn annotation(object: &str, key: &str) -> String {
    format!(r#"{object}.metadata.?annotations[?{}].orValue("")"#, cel::quote(key))
}
