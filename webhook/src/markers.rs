//! What keeps free text out of the evidence of each StatusGuard.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fencepost_protocol::{
    guard::Violation,
    key::SigningKey,
    mark::{Marker, Words},
    registration::GuardRef,
    status::Guard,
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{Webhook, http::deadline};

/// A CRD's enums are read at a guard's first violation, and again after this long.
const LIFETIME: Duration = Duration::from_mins(10);
/// A violation waits this long for them. Without them, their words get marks too.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// The UID and the generation of a guard.
type Version = (String, i64);

/// Each guard's marker, and when it expires.
#[derive(Default)]
pub(crate) struct Markers(Mutex<HashMap<Version, (Arc<Marker>, Instant)>>);

impl Markers {
    async fn current(&self, id: &Version, key: &Arc<SigningKey>) -> Option<Arc<Marker>> {
        let mut markers = self.0.lock().await;
        let now = Instant::now();
        markers.retain(|_, (marker, expiry)| now < *expiry && Arc::ptr_eq(&marker.key, key));
        markers.get(id).map(|(marker, _)| marker.clone())
    }
}

impl Webhook {
    /// Gives the violations in `namespace/name` as anyone may read them. `is_custom` says that its kind has a CRD.
    pub(crate) async fn marked(
        &self,
        (version, guard): (&GuardRef, &Guard),
        is_custom: bool,
        object: &str,
        violations: &[Violation],
    ) -> Vec<Violation> {
        // No call gets this far without the key, unless its URL has no secret yet and this replica is not ready.
        let Some(key) = self.key.current() else { return Vec::new() };
        let id = (version.uid.clone(), version.generation);
        let marker = if let Some(marker) = self.markers.current(&id, &key).await {
            marker
        } else {
            // No lock is held meanwhile, so that a slow look-up delays no other guard.
            let (words, lifetime) = self.words(guard, is_custom).await;
            let marker = Arc::new(Marker { key, words });
            self.markers.0.lock().await.insert(id, (marker.clone(), Instant::now() + lifetime));
            marker
        };
        violations.iter().map(|violation| marker.violation(object, violation)).collect()
    }

    /// The schema of a built-in kind takes megabytes, so it is not read.
    async fn words(&self, guard: &Guard, is_custom: bool) -> (Words, Duration) {
        let targets = if is_custom { vec![&guard.spec.target] } else { Vec::new() };
        let (served, lifetime) = match deadline::limit(timeout(PATIENCE, self.schemas.recent(targets))).await {
            Ok(Ok(Ok(served))) => (served, LIFETIME),
            _ => (HashMap::new(), RETRY_AFTER),
        };
        (guard.words(&served), lifetime)
    }
}
