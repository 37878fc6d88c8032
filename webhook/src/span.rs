//! The span that a review's log lines belong to. Making one takes as long as judging, so it waits for a line.

use tracing::Span;

use crate::review::Request;

/// What a log line says about its review.
pub(crate) struct Origin {
    route: &'static str,
    guard: Option<String>,
    /// The review's UID, resource, namespace and object, if it could be decoded.
    names: Option<[String; 4]>,
}

impl Origin {
    /// `route` is the label of the metrics.
    pub(crate) fn new(route: &'static str, guard: Option<&str>, request: Option<&Request>) -> Self {
        // The longest name that Kubernetes allows.
        let bounded = |text: &str| text[..text.floor_char_boundary(253)].to_owned();
        let names = request.map(|it| [&it.uid, &it.resource.name, &it.namespace, &it.name].map(|name| bounded(name)));
        Self { route, guard: guard.map(bounded), names }
    }

    pub(crate) fn span(&self) -> Span {
        let [uid, resource, namespace, object] = self.names.as_ref().map_or([None; 4], |it| it.each_ref().map(Some));
        tracing::info_span!("review", route = self.route, guard = self.guard, uid, resource, namespace, object)
    }
}
