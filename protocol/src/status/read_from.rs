//! The `fencepost.dev/read-from` annotation, in which a writer names what it read.

use std::fmt;

use crate::{guard::SourceKind, json, names};

const MAX_READS: usize = 64;
/// In the place of a version, this says that the writer found no such object.
const ABSENT: &str = "absent";

/// One object that the writer read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    /// The object's kind.
    pub kind: ReadKind,
    /// The object's resource as it was written, such as `secrets` or `databases.example.com`.
    resource: String,
    /// The object's namespace. For [`ReadKind::Other`] it may be empty, and is ignored if the kind is cluster-scoped.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The object's resourceVersion, a Job's UID, or `absent`.
    pub at: String,
}

impl Read {
    /// The object's API group and resource.
    pub fn group_resource(&self) -> (&str, &str) {
        match self.resource.split_once('.') {
            Some((resource, group)) => (group, resource),
            None if self.kind == ReadKind::Job => ("batch", "jobs"),
            None => ("", &self.resource),
        }
    }

    /// Whether the writer found no such object.
    pub fn is_absent(&self) -> bool {
        self.at == ABSENT
    }

    /// Compares what the writer read with the live object's version, which is `None` if there is no object.
    pub fn compare(&self, live: Option<&str>) -> Seen {
        if live.unwrap_or(ABSENT) == self.at { Seen::Current } else { Seen::OutOfDate }
    }
}

/// The kinds that a `read-from` annotation may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadKind {
    /// A ConfigMap or a Secret.
    Source,
    /// A Job.
    Job,
    /// Any other kind, which [`Read::group_resource`] names.
    Other,
}

/// What a live read found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// The object is still as the writer read it.
    Current,
    /// The object has changed, has gone or has appeared.
    OutOfDate,
    /// The writer may not `get` the object.
    Forbidden,
    /// The API server serves no such resource, or it is namespaced and the annotation gives no namespace.
    Unresolved,
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}/{}{slash}{}@{}", self.resource, self.namespace, self.name, self.at)
    }
}

/// Parses the annotation. `namespace` is that of the object being written, if it has one.
pub(crate) fn parse(text: &str, namespace: Option<&str>) -> Result<Vec<Read>, String> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    if items.clone().count() > MAX_READS {
        return Err(format!("it names more than {MAX_READS} objects"));
    }
    items
        .map(|item| parse_one(item, namespace).map_err(|why| format!("{:?} {why}", json::one_line(item, 120))))
        .collect()
}

fn parse_one(item: &str, own_namespace: Option<&str>) -> Result<Read, &'static str> {
    const FORM: &str = "is not of the form KIND/NAME@VERSION or KIND/NAMESPACE/NAME@VERSION";
    let (object, at) = item.split_once('@').ok_or(FORM)?;
    let (resource, namespace, name) = match object.split('/').collect::<Vec<_>>()[..] {
        [resource, name] => (resource, own_namespace, name),
        [resource, namespace, name] => (resource, Some(namespace), name),
        _ => return Err(FORM),
    };
    let kind = match SourceKind::from_resource(resource) {
        Some(_) => ReadKind::Source,
        None if resource == "jobs" => ReadKind::Job,
        None if names::is_subdomain(resource) => ReadKind::Other,
        None => return Err("must start with a plural in lower case and its group, such as databases.example.com/"),
    };
    if namespace.is_none() && kind != ReadKind::Other {
        return Err("needs a namespace, since this object has none");
    }
    if !namespace.is_none_or(names::is_label) || !names::is_subdomain(name) {
        return Err("has an invalid namespace or name");
    }
    if !names::is_label(at) {
        return Err("needs a resourceVersion after the @, for a Job its UID, or the word absent");
    }
    let [resource, namespace, name, at] = [resource, namespace.unwrap_or_default(), name, at].map(str::to_owned);
    Ok(Read { kind, resource, namespace, name, at })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_namespace_defaults_to_the_objects() {
        let reads = parse("secrets/tls@8812, jobs/other/apply-7@ab-cd,", Some("own")).unwrap();
        assert_eq!(
            reads.iter().map(Read::to_string).collect::<Vec<_>>(),
            ["secrets/own/tls@8812", "jobs/other/apply-7@ab-cd"]
        );
    }

    #[test]
    fn any_other_resource_is_split_at_its_first_dot() {
        let reads = parse("nodes/a@1,databases.example.com/ns/a@absent", None).unwrap();
        let found: Vec<_> = reads.iter().map(|read| (read.group_resource(), read.is_absent())).collect();
        assert_eq!(found, [(("", "nodes"), false), (("example.com", "databases"), true)]);
    }

    #[test]
    fn nothing_but_a_name_can_reach_a_url() {
        for (text, why) in [
            ("secrets/tls", "form"),
            ("secrets/a/b/c@1", "form"),
            ("Pod/a/b@1", "must start with"),
            ("pods.a?b/c@1", "must start with"),
            ("secrets/../x@1", "invalid"),
            ("secrets/a/x?watch=1@1", "invalid"),
            ("secrets/a/x@", "resourceVersion"),
            ("secrets/x@1", "needs a namespace"),
        ] {
            let error = parse(text, None).unwrap_err();
            assert!(error.contains(why), "{text}: {error}");
        }
    }
}
