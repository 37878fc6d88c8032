//! Pinned delivery: immutable copies of the stamped keys, and pods that are pointed at them.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;

use super::{
    Content, Job, Owner, Wanted,
    plan::{Source, digest, sources},
};
use crate::{guard::SourceKind, names};

/// Lists the sources of a Job that get a copy.
pub fn sources(job: &Job) -> impl Iterator<Item = &Source> {
    job.stamp.plan.sources.iter().filter(|source| source.id.kind == SourceKind::ConfigMap && source.digest.is_some())
}

/// Makes the copy of `source`. `None` if `live` is no longer what was stamped.
pub fn copy(job: &Job, source: &Source, live: Content) -> Option<ConfigMap> {
    let content = live.visible(&Wanted::from(source));
    (Some(content.digest()) == source.digest).then(|| {
        let mut copy = ConfigMap { immutable: Some(true), ..content.into_config_map() };
        copy.metadata.name = Some(name(job, source));
        let owner =
            Owner { api_version: "batch/v1".into(), kind: "Job".into(), name: job.name.clone(), uid: job.uid.clone() };
        copy.metadata.owner_references = Some(vec![owner.reference()]);
        copy
    })
}

/// Whether the ConfigMap that is stored under the name of a copy has the stamped content, and can never change.
pub fn verify(source: &Source, stored: ConfigMap) -> bool {
    stored.immutable == Some(true)
        && stored.metadata.deletion_timestamp.is_none()
        && Some(Content::from(stored).digest()) == source.digest
}

/// Points a new pod of `job` at the copies. A source that was missing has none, and so stays missing.
pub fn redirect(job: &Job, pod: &mut Value) {
    let Some(spec) = pod.get_mut("spec").filter(|_| job.stamp.is_pinned()) else { return };
    for reference in sources::references(spec) {
        // An injected sidecar may read keys of the same ConfigMap that were never stamped.
        let covers = |source: &&Source| match (&source.keys, &reference.wanted.keys) {
            _ if source.id != reference.wanted.id || source.id.kind != SourceKind::ConfigMap => false,
            (Some(stamped), Some(read)) => read.is_subset(stamped),
            (stamped, _) => stamped.is_none(),
        };
        if let Some((source, slot)) =
            job.stamp.plan.sources.iter().find(covers).zip(spec.pointer_mut(&reference.pointer))
        {
            *slot = name(job, source).into();
        }
    }
}

fn name(job: &Job, source: &Source) -> String {
    let digest = digest::digest("pin", [&job.uid, &source.id.name, source.digest.as_deref().unwrap_or_default()]);
    names::with_digest(&format!("{}-{}", job.name, source.id.name), &digest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::{content, job, yaml};

    const PINNED: &str = "config: {delivery: Pinned}";

    #[test]
    fn a_copy_is_made_and_trusted_only_with_the_stamped_content() {
        let job = job(PINNED, "a", "{}");
        let source = sources(&job).next().unwrap();
        assert!(copy(&job, source, content("b")).is_none());
        let made = copy(&job, source, content("a")).unwrap();
        assert!(verify(source, made.clone()));
        assert!(!verify(source, ConfigMap { immutable: None, ..made.clone() }));
        assert!(!verify(source, ConfigMap { data: None, ..made }));
    }

    #[test]
    fn a_reference_is_redirected_only_if_the_copy_has_all_that_it_reads() {
        let key =
            |name: &str, key: &str| format!("env: [{{valueFrom: {{configMapKeyRef: {{name: {name}, key: {key}}}}}}}]");
        let pod = |container: &str| format!("spec: {{containers: [{{{container}}}]}}");
        for (guard, container, is_redirected) in [
            (PINNED, key("app", "mode"), true),
            (PINNED, key("app", "other"), false),
            (PINNED, key("other", "mode"), false),
            (PINNED, "envFrom: [{configMapRef: {name: app}}]".to_owned(), false),
            ("{}", key("app", "mode"), false),
        ] {
            let job = job(guard, "a", &format!("spec: {{template: {{{}}}}}", pod(&key("app", "mode"))));
            let mut pod = yaml(&pod(&container));
            redirect(&job, &mut pod);
            assert_eq!(pod.to_string().contains(&name(&job, &job.stamp.plan.sources[0])), is_redirected, "{container}");
        }
    }
}
