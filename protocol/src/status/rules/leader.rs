//! `leader`: a pod that has lost its Lease no longer writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, Failure, PolicyCheck, RuleFinding, Scope};
use crate::{
    cel::{self, expression::Builder},
    guard::{Problem, predicate::PredicateSpec},
    json, names,
    path::Path,
    status::{Facts, LeaseRef, Need, write::Change},
};

const POD_NAME: &str = "authentication.kubernetes.io/pod-name";
const NODE_NAME: &str = "authentication.kubernetes.io/node-name";

/// Violated by a change from a pod that does not hold the Lease now. The token's pod or node name must be the
/// holderIdentity, or its start before an underscore. Needs a users predicate in when.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Leader {
    lease: LeaseRef,
}

impl Leader {
    pub(super) fn compile(&self, when: &[PredicateSpec]) -> Compiled {
        if !names::is_label(&self.lease.namespace) || !names::is_subdomain(&self.lease.name) {
            return Err(Problem::new(
                "lease",
                "give the namespace and name of a Lease, as `kubectl get leases -A` lists them",
            ));
        }
        if !when.iter().any(|predicate| predicate.users.is_some()) {
            let fix = "only the operator competes for this Lease: add `when: [{users: [system:serviceaccount:NAMESPACE:NAME]}]`";
            return Err(Problem::new("", fix));
        }
        Ok(Box::new(self.clone()))
    }
}

impl Check for Leader {
    fn findings(&self, change: Change<'_>, facts: &Facts) -> Vec<RuleFinding<'_>> {
        let from_token = |key| change.write.user.extra.get(key).and_then(|values| values.first());
        let Some(pod) = from_token(POD_NAME).filter(|_| change.objects.differ()) else { return Vec::new() };
        let Some(holder) = facts.holders.get(&self.lease) else {
            return vec![RuleFinding::unknown(Need::Lease(self.lease.clone()))];
        };
        // A pod on the host's network has its node's name for a host name.
        let is_holder = |name: &String| {
            holder
                .as_ref()
                .and_then(|holder| holder.strip_prefix(name))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        };
        if is_holder(pod) || from_token(NODE_NAME).is_some_and(is_holder) {
            return Vec::new();
        }
        let why = format!("pod {} does not hold it. Stop writing until it leads again.", json::one_line(pod, 253));
        vec![RuleFinding::Failure(Failure::about(format!("Lease {}/{}", self.lease.namespace, self.lease.name), why))]
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        builder.mark_unfiltered(format!(
            "has(request.userInfo.extra) && {} in request.userInfo.extra",
            cel::quote(POD_NAME)
        ))
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Err("a policy cannot read the Lease live")
    }

    fn paths(&self) -> &[Path] {
        &[]
    }

    fn scope(&self) -> Scope {
        Scope::Object
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        WriteScope,
        status::testing::{guard, write},
    };

    #[test]
    fn the_holder_is_the_pod_or_its_node_with_an_optional_suffix() {
        let guard = guard("leader: {lease: {namespace: ns, name: lock}}, when: [{users: [operator]}]");
        let mut write = write(WriteScope::CustomStatus, "status: 1", "status: 2");
        write.user.extra = [(POD_NAME.into(), vec!["op-1".into()]), (NODE_NAME.into(), vec!["node".into()])].into();
        let lease = LeaseRef { namespace: "ns".into(), name: "lock".into() };
        for (holder, leads) in [
            (Some("op-1"), true),
            (Some("op-1_ab"), true),
            (Some("node_ab"), true),
            (Some("op-10"), false),
            (None, false),
        ] {
            let facts = Facts { holders: [(lease.clone(), holder.map(String::from))].into(), ..Facts::default() };
            assert_eq!(guard.judge(&write, None, &facts).violations.is_empty(), leads, "{holder:?}");
        }
    }
}
