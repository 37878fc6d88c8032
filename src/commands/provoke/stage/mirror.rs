//! Watches that are never delayed. They show what is really stored.

use std::{sync::Arc, time::Instant};

use anyhow::{Result, bail};
use fencepost_analysis::search::{ObjectId, Version};
use fencepost_cluster::{
    Resolved,
    changes::{self, Watched},
};
use fencepost_protocol::{
    json,
    recording::{Event, EventType},
};
use futures::StreamExt;
use serde_json::Value;

use super::{Scene, Stage};

impl Stage {
    /// Mirrors a resource from now on, in all namespaces. It is `None` if the API server does not serve it.
    pub(crate) async fn mirror(self: &Arc<Self>, resource: &str, version: &str) -> Result<Option<Resolved>> {
        let mut mirrored = self.mirrored.lock().await;
        if let Some(known) = mirrored.get(resource) {
            return Ok(known.clone());
        }
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let found = self.cluster.resolve(&format!("{plural}.{version}.{group}")).await?;
        let Some(resolved) = found.into_iter().next() else { return Ok(None) };
        let api = self.cluster.dynamic(&resolved.resource, None);
        let mut events = Box::pin(changes::watch(api, resolved.resource.clone()));
        loop {
            match events.next().await {
                Some(Watched::Event { event, .. }) => self.scene().remember(resource, event),
                Some(Watched::Refused(why) | Watched::Interrupted(why)) => bail!("{why}"),
                _ => break,
            }
        }
        let stage = self.clone();
        let name = resource.to_owned();
        tokio::spawn(async move {
            while let Some(seen) = events.next().await {
                match seen {
                    Watched::Event { event, .. } => stage.scene().observe(&name, event),
                    Watched::Missed(why) | Watched::Refused(why) => stage.scene().gap = Some(why),
                    Watched::Listed(_) | Watched::Interrupted(_) => {}
                }
            }
        });
        Ok(mirrored.entry(resource.to_owned()).or_insert(Some(resolved)).clone())
    }

    /// Looks up a resource that is mirrored.
    pub(crate) async fn resolved(&self, resource: &str) -> Option<Resolved> {
        self.mirrored.lock().await.get(resource).cloned().flatten()
    }
}

impl Scene {
    /// Takes an object that was there before.
    fn remember(&mut self, resource: &str, event: Event) {
        self.found.insert(json::text(&event.object["metadata"]["uid"]).into_owned());
        self.objects.insert(ObjectId::of(resource, &event.object), (event.object.into(), Instant::now()));
    }

    fn observe(&mut self, resource: &str, Event { kind, mut object, .. }: Event) {
        if matches!(kind, EventType::Bookmark | EventType::Error) {
            return;
        }
        let id = ObjectId::of(resource, &object);
        let resource_version = json::text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_default();
        self.resource_version = self.resource_version.max(resource_version);
        json::put(&mut object, &["metadata", "managedFields"], None);
        self.adopt(&id, &object);
        let is_ours = self.has_created(&object)
            || self.play.samples.contains(&id)
            || self.play.writes.iter().any(|it| it.id == id);
        let after = (kind != EventType::Deleted).then(|| Arc::new(object));
        let before = match &after {
            Some(object) => self.objects.insert(id.clone(), (object.clone(), Instant::now())),
            None => self.objects.remove(&id),
        };
        let objects = [before.map(|(object, _)| object), after];
        let version = Version::new(self.began.elapsed(), self.step(), id, resource_version, objects);
        if is_ours && self.mask.shows(&version) {
            self.changed_at = Instant::now();
        }
        self.play.versions.push(version);
    }

    /// Counts a new object as created by the run if its owners are, or if it is a claim that such a StatefulSet has made.
    /// One that was there before the run stays another's, even if the operator adopts it.
    pub(crate) fn adopt(&mut self, id: &ObjectId, object: &Value) {
        if self.found.contains(&*json::text(&object["metadata"]["uid"])) {
            return;
        }
        let owners = json::items(&object["metadata"]["ownerReferences"]);
        let is_owned =
            !owners.is_empty() && owners.iter().all(|owner| self.created.contains(&*json::text(&owner["uid"])));
        if is_owned || self.is_claim_of_a_set(id) {
            self.created.insert(json::text(&object["metadata"]["uid"]).into_owned());
        }
    }

    /// A StatefulSet names its claims `TEMPLATE-SET-ORDINAL`, and does not own them.
    fn is_claim_of_a_set(&self, claim: &ObjectId) -> bool {
        let Some((stem, ordinal)) = claim.name.rsplit_once('-') else { return false };
        let has_made = |set: &Version| {
            let is_its_stem =
                |template: &Value| stem == format!("{}-{}", json::text(&template["metadata"]["name"]), set.id.name);
            set.id.namespace == claim.namespace
                && self.has_created(set.object())
                && json::items(&set.object()["spec"]["volumeClaimTemplates"]).iter().any(is_its_stem)
        };
        let mut sets = self.play.versions.iter().filter(|version| version.id.resource == "statefulsets.apps");
        claim.resource == "persistentvolumeclaims" && ordinal.parse::<u32>().is_ok() && sets.any(has_made)
    }
}
