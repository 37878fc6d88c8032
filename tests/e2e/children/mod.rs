//! ChildGuard, on the real API server.

mod cascades;
mod cases;
mod checks;
mod cost;
mod outage;
mod rules;
mod sieve;
mod unique;

use serde_json::{Value, json};

use crate::harness::{Api, Object, Reply, Space, merged, yaml};

const KEEP: &str = "rules: [{name: in-use, keep: {}}]";

/// The one user whom a test's ChildGuard judges by default.
fn operator(space: &Space<'_>) -> Api {
    space.api.as_user("operator")
}

/// A child of `owner`, with these further fields of its metadata.
fn child_of(owner: &Object, metadata: &str) -> Value {
    json!({"metadata": merged(json!({"ownerReferences": [owner.reference()]}), &yaml(metadata))})
}

/// Has the operator create a ConfigMap.
fn create(space: &Space<'_>, child: &Value) -> Reply {
    operator(space).post(&space.url("configmaps"), child)
}

/// A stored ConfigMap of `owner`, as the operator reaches it.
fn stored_child(space: &Space<'_>, owner: &Object, name: &str) -> Object {
    space.create("configmaps", name, &child_of(owner, "{}")).by(&operator(space))
}
