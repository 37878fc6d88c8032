//! The `matchConditions` for Jobs. Of a stamped Job's many writes, only those that [`super::admit`] would touch pass.
//!
//! A Job is a typed object, so its fields are either absent or of the right type.

use super::Guard;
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
    let [policy, hold] = [key::FAILURE_POLICY, key::WAITING_FOR].map(|key| annotation("oldObject", key));
    format!(r#"{} && {policy} == "Ignore" && {hold} == """#, is_stamped())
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
    format!(r#"{} != "" && !object.spec.?suspend.orValue(false)"#, annotation("object", key::WAITING_FOR))
}

pub(super) fn update(controller: &str) -> String {
    let differ = |path: &str| format!("oldObject.{path} != object.{path}");
    let label = |key: &str| format!("metadata.?labels[?{}]", cel::quote(key));
    let keys = key::ALL.map(str::to_owned);
    let stamp_edited = cel::any([
        differ(&label(names::CONFIG_HASH)),
        // Most writes leave all annotations alone.
        format!(
            "{} && {}.exists(k, [oldObject.metadata.?annotations[?k].orValue(0)] != [object.metadata.?annotations[?k].orValue(0)])",
            differ("metadata.?annotations"),
            cel::list(&keys)
        ),
    ]);
    let by_controller = cel::writer_among(&[controller.to_owned()], &[]);
    let spec_matters = cel::any([
        "oldObject.spec.?suspend.orValue(false) && !object.spec.?suspend.orValue(false)".to_owned(),
        differ("spec.?backoffLimit"),
        differ("spec.?completions"),
        differ("spec.?parallelism"),
        differ(&format!("spec.template.?{}", label(names::PINNED))),
    ]);
    let has = |condition: &str| format!("object.?status.?conditions.orValue([]).exists(c, {condition})");
    let succeeds = cel::any([
        has(r#"c.type in ["SuccessCriteriaMet", "Complete"] && c.status == "True""#),
        "[object.?status.?succeeded.orValue(0)].exists(s, s > 0 && s >= oldObject.spec.?completions.orValue(1))"
            .to_owned(),
    ]);
    let failing = has(r#"c.type in ["FailureTarget", "Failed"] && c.status == "True""#);
    let status_matters = cel::any([
        cel::all([format!(r#"{} == """#, annotation("oldObject", key::VERDICT)), succeeds, cel::not(&failing)]),
        cel::all([
            format!(r#"{} != """#, annotation("oldObject", key::RELEASED)),
            has(r#"c.type == "Suspended" && c.status == "False""#),
        ]),
    ]);
    cel::any([
        cel::not(&is_stamped()),
        cel::all([cel::not(&by_controller), stamp_edited]),
        format!("({} ? {status_matters} : {spec_matters})", cel::ON_STATUS),
    ])
}

fn is_stamped() -> String {
    format!("oldObject.metadata.?labels[?{}].hasValue()", cel::quote(names::CONFIG_HASH))
}

fn annotation(object: &str, key: &str) -> String {
    format!(r#"{object}.metadata.?annotations[?{}].orValue("")"#, cel::quote(key))
}
