//! Publishes Events.

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use kube::api::PostParams;

use crate::{Cluster, Doing};

/// The `source.component` of every Event that Fencepost publishes.
pub const COMPONENT: &str = "fencepost";

#[derive(Debug)]
pub struct Notice {
    pub about: ObjectReference,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Cluster {
    /// An Event is a courtesy, and in a terminating namespace impossible, so a failure is only logged.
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
