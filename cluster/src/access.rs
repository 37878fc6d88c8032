//! Asks the API server who may do what.

use std::fmt;

use fencepost_protocol::{
    User, names,
    registration::{OptIn, Phase},
};
use futures::future::try_join_all;
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReview,
    authorization::v1::{
        ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
        SubjectAccessReviewSpec,
    },
};
use kube::api::PostParams;

use crate::{Cluster, Doing, Result};

/// Each call under way needs a connection, and a busy API server is slow to finish dozens of TLS handshakes at once.
const CHECKS_AT_ONCE: usize = 4;

/// One verb on one resource.
#[derive(Clone, Debug)]
pub struct Permission(ResourceAttributes);

impl Permission {
    /// Makes a permission that holds in all namespaces. `resource` may name a subresource, as in `jobs/status`.
    pub fn new(verb: &str, group: &str, resource: &str) -> Self {
        let (resource, subresource) =
            resource.split_once('/').map_or((resource, None), |(main, sub)| (main, Some(sub.to_owned())));
        let [verb, group, resource] = [verb, group, resource].map(|text| Some(text.to_owned()));
        Self(ResourceAttributes { verb, group, resource, subresource, ..ResourceAttributes::default() })
    }

    /// Makes one permission for each of `verbs`.
    pub fn each<'a>(verbs: &'a [&str], group: &'a str, resource: &'a str) -> impl Iterator<Item = Self> + 'a {
        verbs.iter().map(move |verb| Self::new(verb, group, resource))
    }

    /// Makes one permission for each of `verbs`, on each of Fencepost's two webhook configurations.
    pub fn on_configurations<'a>(verbs: &'a [&str]) -> impl Iterator<Item = Self> + 'a {
        let of_phase = |phase: Phase| Self::each(verbs, "admissionregistration.k8s.io", phase.resource());
        Phase::ALL.into_iter().flat_map(of_phase).map(|permission| permission.named(names::CONFIGURATION))
    }

    /// Limits the permission to one namespace.
    #[must_use]
    pub fn within(self, namespace: &str) -> Self {
        Self(ResourceAttributes { namespace: Some(namespace.to_owned()), ..self.0 })
    }

    /// Limits the permission to the object with this name.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self(ResourceAttributes { name: Some(name.to_owned()), ..self.0 })
    }
}

impl From<&OptIn> for Permission {
    fn from(right: &OptIn) -> Self {
        Self::new(right.verb, &right.target.group, &right.target.resource)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ResourceAttributes { verb, resource, subresource, name, namespace, .. } = &self.0;
        let parts = [("", verb), (" ", resource), ("/", subresource), (" ", name), (" in namespace ", namespace)];
        parts.into_iter().try_for_each(|(lead, part)| part.iter().try_for_each(|part| write!(f, "{lead}{part}")))
    }
}

impl Cluster {
    /// Returns the name and the groups that the API server knows this connection by.
    pub async fn user(&self) -> Result<User> {
        let review = self.all().create(&PostParams::default(), &SelfSubjectReview::default()).await;
        let info = review.doing("reach the API server")?.status.and_then(|status| status.user_info).unwrap_or_default();
        Ok(User {
            username: info.username.unwrap_or_default(),
            groups: info.groups.unwrap_or_default(),
            ..User::default()
        })
    }

    /// Returns those of `permissions` that this connection lacks.
    pub async fn lacking(&self, permissions: Vec<Permission>) -> Result<Vec<Permission>> {
        let mut answers = Vec::new();
        for some in permissions.chunks(CHECKS_AT_ONCE) {
            answers.extend(try_join_all(some.iter().map(|permission| self.allows_self(permission))).await?);
        }
        Ok(permissions
            .into_iter()
            .zip(answers)
            .filter(|(_, allowed)| !allowed)
            .map(|(permission, _)| permission)
            .collect())
    }

    async fn allows_self(&self, permission: &Permission) -> Result<bool> {
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(permission.0.clone()),
            non_resource_attributes: None,
        };
        let review =
            self.all().create(&PostParams::default(), &SelfSubjectAccessReview { spec, ..Default::default() }).await;
        Ok(review.doing("check permissions")?.status.is_some_and(|status| status.allowed))
    }

    /// Asks, with a SubjectAccessReview, whether `user` has `permission`.
    pub async fn allows(&self, user: &User, permission: &Permission) -> Result<bool> {
        let spec = SubjectAccessReviewSpec {
            user: Some(user.username.clone()),
            uid: Some(user.uid.clone()),
            groups: Some(user.groups.clone()),
            extra: Some(user.extra.clone()),
            resource_attributes: Some(permission.0.clone()),
            non_resource_attributes: None,
        };
        let review =
            self.all().create(&PostParams::default(), &SubjectAccessReview { spec, ..Default::default() }).await;
        Ok(review.doing(format_args!("check who may {permission}"))?.status.is_some_and(|status| status.allowed))
    }
}
