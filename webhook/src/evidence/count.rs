//! Counts writes, and not calls: once for each rule that a write violates, however many entries of the object do.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    sync::{Mutex, PoisonError},
};

use fencepost_protocol::guard::Violation;
use serde_json::Value;

use crate::review::Request;

/// How many writes are remembered. The API server's next call for one request follows within milliseconds.
const REMEMBERED: usize = 512;

/// The stored versions that flagged writes have set out to replace.
#[derive(Default)]
pub(crate) struct RecentWrites {
    hasher: RandomState,
    versions: Mutex<VecDeque<u64>>,
}

impl RecentWrites {
    /// The first violation of each rule, unless the write is a dry run or has been counted.
    ///
    /// When writers race, the API server calls again for each loser, with the winner's version as the stored one. Only one
    /// write can replace a version, so each version counts once. `replaced` is the object whose version this write would
    /// replace. A write that is refused or undone has none, and counts each time.
    pub(crate) fn uncounted<'a>(
        &self,
        request: &Request,
        replaced: Option<&Value>,
        violations: &'a [Violation],
    ) -> Vec<&'a Violation> {
        let replaced =
            replaced.and_then(|it| it["metadata"]["uid"].as_str().zip(it["metadata"]["resourceVersion"].as_str()));
        let mut versions = self.versions.lock().unwrap_or_else(PoisonError::into_inner);
        let mut is_new = |violation: &Violation| {
            let Some(replaced) = replaced else { return true };
            let key = self.hasher.hash_one((replaced, violation.kind, &violation.guard, &violation.rule));
            let is_new = !versions.contains(&key);
            if is_new {
                versions.truncate(REMEMBERED - 1);
                versions.push_front(key);
            }
            is_new
        };
        let firsts = violations.chunk_by(|a, b| a.rule == b.rule).filter_map(<[_]>::first);
        firsts.filter(|violation| !request.dry_run && is_new(violation)).collect()
    }
}
