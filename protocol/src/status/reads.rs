//! Which parts of an object the rules look into. Of any other part they only ask whether two versions are equal.

use super::write::REQUEST_ANNOTATIONS;
use crate::{cel::expression::leading_keys, partial::Reads, path::Path};

/// The metadata that every judgement and its evidence read.
const METADATA: [&str; 8] =
    ["deletionTimestamp", "finalizers", "generateName", "generation", "name", "namespace", "resourceVersion", "uid"];
/// The fields of an entry of `managedFields`, apart from what it owns.
const MANAGER: [&str; 6] = ["apiVersion", "fieldsType", "manager", "operation", "subresource", "time"];

/// Gives what [`strip`](super::strip) reads.
pub fn reads_of_strip() -> Reads {
    of_paths(std::iter::empty(), true)
}

/// `with_owners` adds who owns these paths, which an amendment must correct.
pub(super) fn of_paths<'a>(paths: impl Iterator<Item = &'a Path>, with_owners: bool) -> Reads {
    let mut reads = Reads::NOTHING;
    reads.set(["apiVersion"], Reads::All);
    for field in METADATA {
        reads.set(["metadata", field], Reads::All);
    }
    for key in REQUEST_ANNOTATIONS {
        reads.set(["metadata", "annotations", key], Reads::All);
    }
    for path in paths {
        reads.set(leading_keys(path.tokens()), Reads::All);
    }
    if with_owners {
        let owned = as_fields_v1(&reads);
        reads.set(["metadata", "managedFields", "fieldsV1"], owned);
        for field in MANAGER {
            reads.set(["metadata", "managedFields", field], Reads::All);
        }
    }
    reads
}

fn as_fields_v1(reads: &Reads) -> Reads {
    let Reads::Fields(fields) = reads else { return Reads::All };
    Reads::Fields(fields.iter().map(|(key, inner)| (format!("f:{key}"), as_fields_v1(inner))).collect())
}
