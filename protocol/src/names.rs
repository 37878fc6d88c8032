//! The names under which Fencepost stores things. Each is part of the public contract.

/// The API group of Fencepost's kinds.
pub const GROUP: &str = "fencepost.dev";
/// Their API version.
pub(crate) const VERSION: &str = "v1alpha1";
/// The name of both webhook configurations.
pub const CONFIGURATION: &str = "fencepost";
/// The name of the webhook's Deployment and ServiceAccount.
pub const WEBHOOK: &str = "fencepost-webhook";
/// The name of the controller's Deployment and ServiceAccount.
pub const CONTROLLER: &str = "fencepost-controller";
/// The Secret that holds the CA and the serving certificate.
pub const TLS_SECRET: &str = "fencepost-tls";
/// The Secret that holds the HMAC key. It is apart from [`TLS_SECRET`], so that losing one never loses the other.
pub const KEY_SECRET: &str = "fencepost-key";
/// The field of that Secret that holds the key.
pub(crate) const KEY_FIELD: &str = "key";
/// The Lease whose `renewTime` says when a replica of the webhook last came up, or got over a failed call.
pub const RECOVERY_LEASE: &str = "fencepost-recovery";
/// Selects the webhook's pods of release 0.1, which answer no call whose URL has a secret.
pub const PODS_WITHOUT_URL_SECRETS: &str =
    "app.kubernetes.io/name=fencepost,app.kubernetes.io/component=webhook,!fencepost.dev/url-secrets";
/// The field manager of a write that asks to be exempt from a guard.
pub const OVERRIDE_MANAGER: &str = "fencepost-override";
/// On a child, this annotation names the ChildGuard that its delete asks to override.
pub const OVERRIDE: &str = "fencepost.dev/override";
/// The rules of a ClusterRole with this label become Fencepost's rights to read owners and children.
pub const AGGREGATE_TO_READER: &str = "fencepost.dev/aggregate-to-reader";
/// Keeps a Job until its outcome is in its record.
pub const FINALIZER: &str = "fencepost.dev/record";
/// The label that names the guard of an exported admission policy.
pub(crate) const EXPORTED_FROM: &str = "fencepost.dev/exported-from";
/// The namespace that no guard selects, wherever Fencepost runs.
pub(crate) const KUBE_SYSTEM: &str = "kube-system";

/// Sent by an operator: what it read before it decided on this write.
pub const READ_FROM: &str = "fencepost.dev/read-from";
/// Sent by an operator: this write must be the one that changes the claimed value.
pub const CLAIM: &str = "fencepost.dev/claim";
/// With the value of [`CLAIM`] after it, this is the field manager that marks a claim as granted.
pub const RECEIPT_PREFIX: &str = "fencepost-claim/";
/// Set by a Job's author: sources to leave out of the hash.
pub const IGNORE: &str = "fencepost.dev/ignore";
/// Set by a Job's author: sources to add to the hash.
pub const EXTRA_SOURCES: &str = "fencepost.dev/extra-sources";

/// The label that marks a Job as stamped.
pub const CONFIG_HASH: &str = "fencepost.dev/config-hash";
/// The label on a pod template whose pods must read pinned ConfigMaps.
pub const PINNED: &str = "fencepost.dev/pinned";

/// The label on a Job that was finished without pods, because its plan had already run.
pub(crate) const SKIPPED: &str = "fencepost.dev/skipped";

/// The annotations of a stamp. [`crate::job::Stamp`] says what each holds.
#[expect(missing_docs, reason = "docs/job-guards.md describes each")]
pub mod stamp {
    pub const PLAN_HASH: &str = "fencepost.dev/plan-hash";
    pub const WORKLOAD_HASH: &str = "fencepost.dev/workload-hash";
    pub const GUARD: &str = "fencepost.dev/guard";
    pub const RECORD: &str = "fencepost.dev/record";
    pub const SOURCES: &str = "fencepost.dev/sources";
    pub const MODE: &str = "fencepost.dev/mode";
    pub const FAILURE_POLICY: &str = "fencepost.dev/failure-policy";
    pub const POLICY: &str = "fencepost.dev/policy";
    pub const STAMPED_AT: &str = "fencepost.dev/stamped-at";
    pub const REVISION: &str = "fencepost.dev/revision";
    pub(crate) const SUSPENDED_BY: &str = "fencepost.dev/suspended-by";
    pub const WAITING_FOR: &str = "fencepost.dev/waiting-for";
    pub(crate) const RELEASED: &str = "fencepost.dev/released";
    pub(crate) const SUPERSEDED: &str = "fencepost.dev/superseded";
    pub(crate) const VERDICT: &str = "fencepost.dev/verdict";
    pub(crate) const OUTCOME: &str = "fencepost.dev/outcome";
    /// The controller writes this one alone, so it is in [`crate::job::Job::error`] and not in the `Stamp`.
    pub(crate) const ERROR: &str = "fencepost.dev/error";
    pub(crate) const WORKLOAD_HASH_V1: &str = "fencepost.dev/workload-hash-v1";
    pub(crate) const RESTORED_RUN: &str = "fencepost.dev/restored-run";
    pub(crate) const TASK: &str = "fencepost.dev/task";
    pub(crate) const TASK_BY: &str = "fencepost.dev/task-by";
    pub(crate) const HELM_ACTION: &str = "fencepost.dev/helm-action";
    pub(crate) const PARALLELISM: &str = "fencepost.dev/parallelism";
    pub(crate) const QUEUE_NAME: &str = "fencepost.dev/queue-name";
    pub(crate) const NODE_SELECTOR_KEYS: &str = "fencepost.dev/node-selector-keys";
    pub(crate) const REPORTED_WAIT: &str = "fencepost.dev/reported-wait";
    pub(crate) const WAITING_SINCE: &str = "fencepost.dev/waiting-since";
    pub(crate) const SOURCE_UIDS: &str = "fencepost.dev/source-uids";
    pub(crate) const HELM_HISTORY: &str = "fencepost.dev/helm-history";
    pub(crate) const DOUBT: &str = "fencepost.dev/doubt";
    pub(crate) const DEADLINE_EXTENSION: &str = "fencepost.dev/deadline-extension";

    pub(crate) const ALL: [&str; 31] = [
        PLAN_HASH,
        WORKLOAD_HASH,
        GUARD,
        RECORD,
        SOURCES,
        MODE,
        FAILURE_POLICY,
        POLICY,
        STAMPED_AT,
        REVISION,
        SUSPENDED_BY,
        WAITING_FOR,
        RELEASED,
        SUPERSEDED,
        VERDICT,
        OUTCOME,
        ERROR,
        WORKLOAD_HASH_V1,
        RESTORED_RUN,
        TASK,
        TASK_BY,
        HELM_ACTION,
        PARALLELISM,
        QUEUE_NAME,
        NODE_SELECTOR_KEYS,
        REPORTED_WAIT,
        WAITING_SINCE,
        SOURCE_UIDS,
        HELM_HISTORY,
        DOUBT,
        DEADLINE_EXTENSION,
    ];
}

/// The namespaces in which no guard matches, given Fencepost's own.
pub fn unguarded_namespaces(own: &str) -> [&str; 2] {
    [KUBE_SYSTEM, own]
}

/// Whether `text` is a DNS label: the form of a namespace, a resource or a version.
pub fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text)
}

/// Whether `text` is a DNS subdomain: the form of most objects' names.
pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_word)
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// A valid name that starts with as much of `text` as fits and ends with the start of `digest`.
pub(crate) fn with_digest(text: &str, digest: &str) -> String {
    let clean: String =
        text.chars().take(200).map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
    format!("{}-{digest:.10}", clean.trim_matches('-')).trim_start_matches('-').to_owned()
}

/// Whether `text` can be a label's value, other than the empty one.
pub(crate) fn is_label_value(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || "-_.".contains(c))
}
