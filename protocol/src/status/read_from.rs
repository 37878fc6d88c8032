//! The `fencepost.dev/read-from` annotation, in which a writer names what it read.

use std::fmt;

use crate::{guard::SourceKind, json, names};

const MAX_READS: usize = 64;

/// One object that the writer read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    /// The object's kind.
    pub kind: ReadKind,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// A ConfigMap's or Secret's resourceVersion, or a Job's UID.
    pub at: String,
}

/// The kinds that a `read-from` annotation may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadKind {
    /// A ConfigMap or a Secret.
    Source(SourceKind),
    /// A Job.
    Job,
}

impl ReadKind {
    /// The API group and the resource.
    pub fn group_resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Source(kind) => ("", kind.resource()),
            Self::Job => ("batch", "jobs"),
        }
    }
}

/// What a live read found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// The object is still as the writer read it.
    Current,
    /// The object has changed or is missing. The two are one answer, so that a forged review cannot probe for names.
    OutOfDate,
    /// The writer may not `get` the object.
    Forbidden,
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}@{}", self.kind.group_resource().1, self.namespace, self.name, self.at)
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
        [resource, name] => (resource, own_namespace.ok_or("needs a namespace, since this object has none")?, name),
        [resource, namespace, name] => (resource, namespace, name),
        _ => return Err(FORM),
    };
    let kind = match SourceKind::from_resource(resource) {
        Some(kind) => ReadKind::Source(kind),
        None if resource == "jobs" => ReadKind::Job,
        None => return Err("must start with configmaps/, secrets/ or jobs/"),
    };
    if !names::is_label(namespace) || !names::is_subdomain(name) {
        return Err("has an invalid namespace or name");
    }
    if !names::is_label(at) {
        return Err("needs a resourceVersion after the @, or for a Job its UID");
    }
    Ok(Read { kind, namespace: namespace.to_owned(), name: name.to_owned(), at: at.to_owned() })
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
    fn nothing_but_a_name_can_reach_a_url() {
        for (text, why) in [
            ("secrets/tls", "form"),
            ("secrets/a/b/c@1", "form"),
            ("pods/a/b@1", "must start with"),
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
