//! `fence`: a write must rest on the current object, and on current copies of whatever else its writer read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Failure, PolicyCheck, REREAD, RuleFinding};
use crate::{
    Reason,
    cel::{
        self,
        exact::{Entry, Exact, Reader},
        expression::{Builder, sends_annotation},
    },
    names,
    path::{Path, Sides},
    status::{Facts, Need, ReadKind, Seen, read_from, write::Change},
};

/// Violated by a status change that carries a metadata.generation or metadata.uid other than the stored one, and by a
/// write whose fencepost.dev/read-from annotation names something out of date.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Fence {}

impl Check for Fence {
    fn findings(&self, change: Change<'_>, facts: &Facts) -> Vec<RuleFinding<'_>> {
        let client = &change.write.client;
        // The API server stores a `null` that comes or goes inside the status, so that is a change too.
        let status = change.objects.member("status");
        let mut findings = Vec::new();
        for (field, sent, why) in [
            ("uid", &client.uid, "this status was worked out for a deleted object of the same name."),
            ("generation", &client.generation, "the object has changed since this status was worked out."),
        ] {
            let values = Sides { old: change.stored_metadata(field), new: sent.as_ref() };
            if values.old.is_some() && values.new.is_some() && values.differ() && status.old != status.new {
                let failure = Failure::about(format!("/metadata/{field}"), format!("{why} {REREAD}")).between(values);
                findings.push(RuleFinding::Failure(failure));
            }
        }
        if let Some(text) = client.read_from.as_ref().filter(|_| change.objects.differ()) {
            findings.extend(stale_reads(text, change, facts));
        }
        findings
    }

    fn prefilter(&self, _: &mut Builder, _: bool) -> String {
        // The stored values are short, and CEL charges a comparison by the shorter side.
        let moved = ["generation", "uid"]
            .map(|field| cel::OBJECTS.map(|object| cel::optional(object, &["metadata", field])).join(" != "));
        let stale = cel::all([cel::any(moved), "oldObject != null".to_owned(), cel::changed(&["status"])]);
        cel::any([stale, sends_annotation(names::READ_FROM)])
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Ok(self)
    }

    fn paths(&self) -> &[Path] {
        &[]
    }

    fn reads_client_metadata(&self) -> bool {
        true
    }

    fn judges_creates(&self) -> bool {
        true
    }
}

fn stale_reads(text: &str, change: Change<'_>, facts: &Facts) -> Vec<RuleFinding<'static>> {
    let failure =
        |why, reason| RuleFinding::Failure(Failure { reason, ..Failure::about(names::READ_FROM.to_owned(), why) });
    let reads = match read_from::parse(text, change.write.new["metadata"]["namespace"].as_str()) {
        Ok(reads) => reads,
        Err(why) => return vec![failure(format!("{why}. Correct the annotation."), Some(Reason::BadRequest))],
    };
    let findings = reads.into_iter().filter_map(|read| match (facts.reads.get(&read), read.kind) {
        (None, _) => Some(RuleFinding::unknown(Need::Read(read))),
        (Some(Seen::Current), _) => None,
        (Some(Seen::Forbidden), _) => Some(failure(
            format!("the writer may not get {read}. Name only what it may read."),
            Some(Reason::Forbidden),
        )),
        (Some(Seen::Unresolved), _) => Some(failure(
            format!("{read} names a resource that is not served, or lacks its namespace. Correct the annotation."),
            Some(Reason::BadRequest),
        )),
        (Some(Seen::OutOfDate), kind) if kind != ReadKind::Job || read.is_absent() => {
            Some(failure(format!("{read} is out of date. Read it again, not from a cache, then decide anew."), None))
        }
        (Some(Seen::OutOfDate), _) => Some(failure(
            format!("{read} is out of date: it is gone, or did not run on the live config. Run a new Job."),
            None,
        )),
    });
    findings.collect()
}

impl PolicyCheck for Fence {
    fn fails(&self, _: &Reader<'_>, _: &Entry) -> Exact {
        let moved = ["generation", "uid"].map(|field| {
            let [old, new] = cel::OBJECTS.map(|object| format!("{object}.metadata.{field}"));
            format!("has({old}) && has({new}) && {}", cel::differ(&old, &new))
        });
        Ok(cel::all([cel::any(moved), cel::changed(&["status"])]))
    }

    fn advice(&self) -> String {
        format!("the object has changed since this status was worked out. {REREAD}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        WriteScope,
        status::{
            Answer,
            testing::{guard, violated, write},
        },
    };

    #[test]
    fn only_a_status_change_with_other_metadata_is_stale() {
        let stale = |sent| violated("fence: {}", "status: 1", sent);
        assert_eq!(stale("{metadata: {generation: 4}, status: 2}"), ["/metadata/generation"]);
        assert_eq!(stale("{metadata: {uid: other}, status: 2}"), ["/metadata/uid"]);
        assert_eq!(stale("{metadata: {generation: 4}, status: 1}"), [""; 0]);
        assert_eq!(stale("{metadata: {generation: null, uid: null}, status: 2}"), [""; 0]);
    }

    #[test]
    fn what_was_read_is_asked_for_and_then_judged() {
        let write = write(
            WriteScope::Whole,
            "data: 1",
            "{metadata: {annotations: {fencepost.dev/read-from: secrets/a@1}}, data: 2}",
        );
        let guard = guard("fence: {}");
        let Need::Read(read) = guard.judge(&write, None, &Facts::default()).unjudged.remove(0).need else { panic!() };
        for (seen, expected) in [(Seen::Current, None), (Seen::OutOfDate, Some(409)), (Seen::Forbidden, Some(403))] {
            let facts = Facts { reads: [(read.clone(), seen)].into(), ..Facts::default() };
            let code = match guard.judge(&write, None, &facts).answer {
                Answer::Deny(refusal) => Some(refusal.reason.code()),
                _ => None,
            };
            assert_eq!(code, expected);
        }
    }

    #[test]
    fn an_inherited_annotation_is_ignored() {
        let metadata = "metadata: {annotations: {fencepost.dev/read-from: nonsense}}";
        assert_eq!(violated("fence: {}", metadata, &format!("{metadata}\nstatus: 1")), [""; 0]);
        assert_eq!(violated("fence: {}", "{}", &format!("{metadata}\nstatus: 1")), [names::READ_FROM]);
    }
}
