//! What an HTTP request asks of the API server.

use fencepost_protocol::guard::Target;

/// A request about a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// What it does.
    pub verb: Verb,
    /// The resource.
    pub target: Target,
    /// The resource's API version, without the group.
    pub version: String,
    /// It is empty for a cluster-scoped object, and for all namespaces.
    pub namespace: String,
    /// It is empty for a collection.
    pub name: String,
    /// It is empty for the main resource.
    pub subresource: String,
    /// The `resourceVersion` parameter.
    pub resource_version: String,
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Verb {
    /// It lists a collection.
    List,
    /// It watches, with or without a streaming list first.
    Watch,
    /// It creates an object.
    Create,
    /// It replaces or patches an object.
    Update,
    /// It deletes an object or a collection.
    Delete,
}

impl Call {
    /// Gives `None` for a request that is neither delayed nor judged: one that is not about a resource, a get, a dry run,
    /// or one for Events or authorization.
    pub fn parse(method: &str, path: &str, query: &str) -> Option<Self> {
        let parameter = |name| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ("", version, rest),
            ["apis", group, version, rest @ ..] => (*group, version, rest),
            _ => return None,
        };
        let is_watch = rest.first() == Some(&"watch")
            || parameter("watch").is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
        let (namespace, rest) = match rest.strip_prefix(&["watch"]).unwrap_or(rest) {
            rest @ ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let [resource, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());
        let verb = match (method, subresource) {
            ("GET", "") if is_watch => Verb::Watch,
            ("GET", "") if name.is_empty() => Verb::List,
            ("POST", "") => Verb::Create,
            ("PUT" | "PATCH", "" | "status") => Verb::Update,
            ("DELETE", "") => Verb::Delete,
            _ => return None,
        };
        let is_spared =
            matches!(resource, "" | "events") || ["authentication.k8s.io", "authorization.k8s.io"].contains(&group);
        (!is_spared && parameter("dryRun").is_none()).then(|| Self {
            verb,
            target: Target { group: group.to_owned(), resource: resource.to_owned(), versions: Vec::new() },
            version: (*version).to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            subresource: subresource.to_owned(),
            resource_version: parameter("resourceVersion").unwrap_or_default().to_owned(),
        })
    }

    /// Whether it is about Leases, which leader election needs.
    pub fn is_for_leases(&self) -> bool {
        self.target.group == "coordination.k8s.io"
    }

    /// The query that lists the collection as it was at `resource_version`.
    ///
    /// Only a list with `resourceVersion=0` has one. A real API server may answer that with any old version, but must
    /// answer every other list with a current one.
    pub fn older_list(&self, query: &str, resource_version: u64) -> Option<String> {
        let kept = query.split('&').filter(|pair| !pair.starts_with("resourceVersion"));
        let exact = format!("resourceVersion={resource_version}&resourceVersionMatch=Exact");
        (self.verb == Verb::List && self.resource_version == "0")
            .then(|| kept.chain([exact.as_str()]).collect::<Vec<_>>().join("&"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(request: &str) -> Option<Call> {
        let (method, url) = request.split_once(' ').unwrap();
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        Call::parse(method, path, query)
    }

    #[test]
    fn each_form_of_url_is_understood() {
        for (request, expected) in [
            ("GET /api/v1/pods?watch=True", "Watch pods   "),
            ("GET /api/v1/watch/namespaces/a/pods", "Watch pods a  "),
            ("GET /api/v1/namespaces?watch=false", "List namespaces   "),
            ("PUT /api/v1/namespaces/a/status", "Update namespaces  a status"),
            ("DELETE /api/v1/namespaces/a", "Delete namespaces  a "),
            ("PATCH /apis/batch/v1/namespaces/a/jobs/b/status", "Update jobs.batch a b status"),
            ("POST /apis/batch/v1/namespaces/a/jobs", "Create jobs.batch a  "),
        ] {
            let Call { verb, target, namespace, name, subresource, .. } = parse(request).unwrap();
            assert_eq!(format!("{verb:?} {target} {namespace} {name} {subresource}"), expected);
        }
    }

    #[test]
    fn live_reads_leases_and_dry_runs_are_left_alone() {
        for request in [
            "GET /version",
            "GET /apis/batch/v1",
            "GET /api/v1/namespaces/a/pods/b",
            "POST /api/v1/namespaces/a/pods/b/exec",
            "POST /api/v1/namespaces/a/events",
            "DELETE /api/v1/namespaces/a/pods/b?dryRun=All",
        ] {
            assert_eq!(parse(request), None, "{request}");
        }
    }

    #[test]
    fn only_a_list_that_accepts_any_version_gets_an_older_one() {
        let older = |query: &str| parse(&format!("GET /api/v1/pods?{query}")).unwrap().older_list(query, 7);
        assert_eq!(older("limit=5&resourceVersion=0").unwrap(), "limit=5&resourceVersion=7&resourceVersionMatch=Exact");
        for query in ["limit=5", "resourceVersion=9", "watch=1&resourceVersion=0&sendInitialEvents=true"] {
            assert_eq!(older(query), None, "{query}");
        }
    }
}
