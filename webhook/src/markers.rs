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
    sync::{Mutex, OnceCell},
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

/// A marker and when it expires. Violations that come at once wait for the same look-up.
type Slot = Arc<OnceCell<(Marker, Instant)>>;

#[derive(Default)]
pub(crate) struct Markers(Mutex<HashMap<Version, Slot>>);

impl Markers {
    async fn slot(&self, version: &GuardRef, key: &Arc<SigningKey>) -> Slot {
        let mut slots = self.0.lock().await;
        let now = Instant::now();
        slots.retain(|_, slot| match slot.get() {
            Some((marker, expiry)) => now < *expiry && Arc::ptr_eq(&marker.key, key),
            None => Arc::strong_count(slot) > 1,
        });
        slots.entry((version.uid.clone(), version.generation)).or_default().clone()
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
        let slot = self.markers.slot(version, &key).await;
        let look_up = || async {
            let (words, lifetime) = self.words(guard, is_custom).await;
            (Marker { key: key.clone(), words }, Instant::now() + lifetime)
        };
        let found = deadline::limit(slot.get_or_init(look_up)).await;
        let marker = match found {
            Ok((marker, _)) => marker,
            Err(_) => &Marker { key, words: guard.words(&HashMap::new()) },
        };
        violations.iter().map(|violation| marker.violation(object, violation)).collect()
    }

    /// The schema of a built-in kind takes megabytes, so it is not read.
    async fn words(&self, guard: &Guard, is_custom: bool) -> (Words, Duration) {
        let targets = if is_custom { vec![&guard.spec.target] } else { Vec::new() };
        let (served, lifetime) = match timeout(PATIENCE, self.schemas.recent(targets)).await {
            Ok(Ok(served)) => (served, LIFETIME),
            _ => (HashMap::new(), RETRY_AFTER),
        };
        (guard.words(&served), lifetime)
    }
}
