//! The main job, with real pods.

use super::{let_finish, printed, start};
use crate::harness::{JobHandle, Space, until};

#[test]
#[ignore = "needs a kubelet: run `make test-node`"]
fn a_job_counts_only_while_the_keys_that_it_reads_stay() {
    let space = Space::new("node-superseded");
    space.job_guard("superseded: {action: Delete}");
    space.config("app", "{mode: a, unread: a}");

    let history = space.api.record(&space.url("jobs"));
    let first = start(&space, "apply", "{}");
    let (pod, output) = printed(&space, "job-name=apply");
    assert_eq!(output, "a");
    space.config("app", "{mode: b, unread: a}");
    let_finish(&pod);
    assert!(!history.up_to_deletion().iter().any(JobHandle::shows_success));
    first.recorded_as("Superseded");
    until("its pod is gone", || first.pods().is_empty());

    let second = start(&space, "apply", "{}");
    let (pod, output) = printed(&space, "job-name=apply");
    assert_eq!(output, "b");
    space.config("app", "{mode: b, unread: b}");
    let_finish(&pod);
    second.settles_as("Succeeded");
    second.up_to_date("True");

    space.config("app", "{mode: c, unread: b}");
    second.up_to_date("False");
}
