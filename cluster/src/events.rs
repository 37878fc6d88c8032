//! Publishes Events in the core API group.
//!
//! kube's `Recorder` does not fit. It merges Events of one reason about one object and keeps only the first message,
//! which would hide every later violation. It also needs rights in `events.k8s.io`, which the roles do not grant.

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use kube::api::PostParams;

use crate::{Cluster, Doing};

/// The `source.component` of every Event that Fencepost publishes.
pub const COMPONENT: &str = "fencepost";

/// The content of an Event to publish.
#[derive(Debug)]
pub struct Notice {
    /// The Event's `involvedObject`. The Event goes in its namespace, or in `default` if it has none.
    pub about: ObjectReference,
    /// True for the type `Warning`, and false for `Normal`.
    pub warning: bool,
    /// The Event's `reason`: one word in UpperCamelCase.
    pub reason: String,
    /// The Event's `message`, for people. It must hold no Secret value.
    pub message: String,
}

impl Cluster {
    /// Creates an Event. A failure is only logged: nothing depends on Events, and a terminating namespace refuses them.
    pub async fn publish(&self, notice: Notice) {
        let namespace = notice.about.namespace.clone().unwrap_or_else(|| "default".to_owned());
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{COMPONENT}-")), ..ObjectMeta::default() },
            involved_object: notice.about,
            type_: Some(if notice.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(notice.reason),
            message: Some(notice.message),
            source: Some(EventSource { component: Some(COMPONENT.to_owned()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Event::default()
        };
        if let Err(error) = self.api(&namespace).create(&PostParams::default(), &event).await.doing("publish an Event")
        {
            tracing::info!(namespace, %error);
        }
    }
}
