//! Makes the operator's caches stale. It holds back the bytes of a watch, and never reads or changes them.

use std::sync::Arc;

use axum::body::Body;
use fencepost_analysis::provoke::{Call, Rewind};
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use tokio::time::sleep;

use super::run::Run;

struct Watch {
    run: Arc<Run>,
    id: (String, u64),
    /// Its name in the schedule.
    name: String,
    /// The moment of the older list that the watch goes on from, until it has caught up.
    rewind: Option<Rewind>,
}

/// Delays the events of a watch by the schedule.
pub(super) fn delay(run: Arc<Run>, call: &Call, events: kube::client::Body) -> Body {
    let resource = call.target.to_string();
    let mut state = run.state();
    let nth = *state.watches.entry(resource.clone()).and_modify(|count| *count += 1).or_default();
    let rewind = state.rewind.filter(|rewind| rewind.resource_version.to_string() == call.resource_version);
    drop(state);
    let watch = Watch { run, name: format!("{resource} {nth}"), id: (resource, nth), rewind };
    Body::from_stream(stream::unfold((events.into_data_stream(), watch), async |(mut events, mut watch)| {
        let bytes = events.next().await?;
        watch.stall().await;
        Some((bytes, (events, watch)))
    }))
}

impl Watch {
    async fn stall(&mut self) {
        let schedule = self.run.schedule;
        let now = self.run.now();
        let (since, stall) = match self.rewind.take() {
            Some(rewind) => (rewind.at, schedule.first_stall(&self.name)),
            None => (now, schedule.stall(&self.name, now)),
        };
        if !stall.is_zero() {
            self.run.state().behind.insert(self.id.clone(), since);
            sleep(stall).await;
            self.run.state().behind.remove(&self.id);
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.run.state().behind.remove(&self.id);
    }
}
