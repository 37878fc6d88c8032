//! Native admission policies, as `fencepost export` prints them.

use std::fs;

use serde_json::{Value, json};

use super::{Reply, Space, eventually, items, until};

impl Space<'_> {
    /// Exports a StatusGuard for this namespace alone, and creates its policies. It returns what the command printed on
    /// standard error: its notes, or why it refused.
    pub fn export(&self, spec: &Value) -> Result<String, String> {
        self.export_with(spec, &[])
    }

    /// Does what [`Self::export`] does, as if the target's CRD had this schema.
    pub fn export_for(&self, spec: &Value, schema: &Value) -> Result<String, String> {
        let target = &self.draft("StatusGuard", "any", spec)["spec"]["target"];
        let [resource, group] = ["resource", "group"].map(|field| target[field].as_str().unwrap());
        let mut crd =
            self.api.get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{resource}.{group}"));
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema.clone();
        let file = self.cluster.scratch("crd");
        fs::write(&file, crd.to_string()).unwrap();
        self.export_with(spec, &["--crd", file.to_str().unwrap()])
    }

    fn export_with(&self, spec: &Value, flags: &[&str]) -> Result<String, String> {
        let file = self.cluster.scratch("guard");
        let name = file.file_name().unwrap().to_str().unwrap();
        fs::write(&file, self.draft("StatusGuard", name, spec).to_string()).unwrap();
        let output = self.cluster.command(&["export", "-o", "json", "-f"]).arg(&file).args(flags).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        if !output.status.success() {
            assert!(notes.contains("cannot export") && output.stdout.is_empty(), "{notes}\n{spec}");
            return Err(notes);
        }
        for object in items(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["items"]) {
            assert!(object.to_string().len() < 256 * 1024, "kubectl apply cannot keep a copy of it");
            self.create_policy(object);
        }
        Ok(notes)
    }

    /// Creates a policy or a binding.
    pub fn create_policy(&self, object: &Value) {
        let resource = (object["kind"].as_str().unwrap().to_lowercase() + "s").replace("policys", "policies");
        self.create_global(&format!("/apis/{}/{resource}", object["apiVersion"].as_str().unwrap()), object);
    }

    /// The version in which the API server serves MutatingAdmissionPolicies.
    fn mutating_version(&self) -> &'static str {
        let url = |version| format!("/apis/admissionregistration.k8s.io/{version}/mutatingadmissionpolicies");
        let served = ["v1", "v1beta1", "v1alpha1"].into_iter().find(|version| self.api.reachable(&url(*version)));
        served.expect("this test needs MutatingAdmissionPolicies, and so Kubernetes 1.32 or later")
    }

    /// Waits until the API server has loaded the policies so far. It loads each kind in order, so a newer one that takes
    /// effect shows that.
    pub fn await_policies(&self) {
        let failing_patch = r#"[JSONPatch{op: "remove", path: "/nothing/here"}]"#;
        let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": failing_patch}});
        for (kind, version, spec, binding) in [
            (
                "Validating",
                "v1",
                json!({"validations": [{"expression": "false"}]}),
                json!({"validationActions": ["Deny"]}),
            ),
            (
                "Mutating",
                self.mutating_version(),
                json!({"mutations": [mutation], "reinvocationPolicy": "Never"}),
                json!({}),
            ),
        ] {
            let name = format!("probe-{}", fastrand::u32(..));
            let mut spec = spec;
            let mut binding = binding;
            let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
            spec["matchConstraints"] =
                json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"probe": name}}});
            binding["policyName"] = json!(name);
            for (suffix, spec) in [("", spec), ("Binding", binding)] {
                self.create_policy(&json!({
                    "apiVersion": format!("admissionregistration.k8s.io/{version}"),
                    "kind": format!("{kind}AdmissionPolicy{suffix}"), "metadata": {"name": name}, "spec": spec,
                }));
            }
            let probe = json!({"metadata": {"name": name, "labels": {"probe": name}}});
            until("the policies are loaded", || {
                self.api.post(&format!("{}?dryRun=All", self.url("configmaps")), &probe).message().contains(&name)
            });
        }
    }
}

/// Sends a write again while it gets a 503. A mutating policy answers so until it has the schema of a new CRD.
pub fn once_kind_is_loaded(write: impl Fn() -> Reply) -> Reply {
    eventually("the API server has the kind's schema", || Some(write()).filter(|reply| reply.code != 503))
}
