//! What a compiled guard of any kind has: a name, a mode, selectors, a failure policy and the IDs of its rules.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{FailurePolicy, Mode, Namespaces, Problem, RuleId, enforce_in, selector};

/// The selectors that the spec of every kind has.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selectors {
    namespace_selector: Option<LabelSelector>,
    object_selector: Option<LabelSelector>,
    enforce_in: Option<LabelSelector>,
}

/// The part of a compiled guard that is the same for every kind.
#[derive(Clone, Debug)]
pub struct Common {
    /// The guard's name.
    pub name: String,
    /// Its mode.
    pub mode: Mode,
    /// The failure policy that is in force.
    pub failure_policy: FailurePolicy,
    /// The namespaces that it selects.
    pub namespaces: Namespaces,
    /// The namespaces of `enforceIn` among those.
    pub enforced: Option<Namespaces>,
    /// The rules that its status keeps evidence for. Both parts of a guard have the same, since they share that status.
    pub rule_ids: Arc<[RuleId]>,
    /// Its `objectSelector`.
    pub objects: Selector,
    /// The `namespaceSelector` of the part that enforces.
    enforced_selector: Option<LabelSelector>,
}

impl Common {
    /// Reads the name and the `spec` of a guard of any kind, and adds what is wrong with them to `problems`.
    pub fn compile(name: &str, spec: &Value, problems: &mut Vec<Problem>) -> Self {
        fn or_note<T: Default>(compiled: Result<T, Problem>, problems: &mut Vec<Problem>) -> T {
            compiled.map_err(|problem| problems.push(problem)).unwrap_or_default()
        }
        // A guard of a later release may have a mode that this one does not know, and still says what it selects.
        let mode = Mode::deserialize(&spec["mode"]).unwrap_or(Mode::Warn);
        let failure_policy = FailurePolicy::deserialize(&spec["failurePolicy"]).unwrap_or_default().under(mode);
        let spec = Selectors::deserialize(spec).map_err(|error| Problem::new("spec", error.to_string()));
        let spec = or_note(spec, problems);
        problems.extend(Problem::check_guard_name(name).err());
        let objects = or_note(selector::compile("spec.objectSelector", spec.object_selector.as_ref()), problems);
        let namespaces = or_note(Namespaces::compile(spec.namespace_selector.as_ref()), problems);
        let enforced = enforce_in::narrow(mode, spec.namespace_selector.as_ref(), spec.enforce_in.as_ref());
        let enforced_selector = or_note(enforced, problems);
        Self {
            name: name.to_owned(),
            mode,
            failure_policy,
            namespaces,
            enforced: enforced_selector.as_ref().and_then(|selector| Namespaces::compile(Some(selector)).ok()),
            rule_ids: Arc::default(),
            objects,
            enforced_selector,
        }
    }

    /// Compiles the part that enforces, if the guard has `enforceIn`. It gets this one's rule IDs, through `common_of`.
    pub(crate) fn enforcing_part<Spec: DeserializeOwned, Guard>(
        &self,
        spec: &Value,
        compile: impl FnOnce(Spec) -> Result<Guard, Vec<Problem>>,
        common_of: fn(&mut Guard) -> &mut Arc<Self>,
    ) -> Result<Option<Arc<Guard>>, Vec<Problem>> {
        let Some(selector) = &self.enforced_selector else { return Ok(None) };
        let mut spec = spec.clone();
        spec["namespaceSelector"] = serde_json::json!(selector);
        spec["mode"] = serde_json::json!(Mode::Enforce);
        spec["enforceIn"] = Value::Null;
        let mut part = compile(serde_path_to_error::deserialize(spec).map_err(|error| vec![error.into()])?)?;
        Arc::make_mut(common_of(&mut part)).rule_ids = self.rule_ids.clone();
        Ok(Some(Arc::new(part)))
    }

    /// Whether `objectSelector` matches the object.
    pub fn selects_labels_of(&self, object: &Value) -> bool {
        let labels = || BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        self.objects.selects_all() || self.objects.matches(&labels())
    }

    /// Whether both selectors match the object. Without `namespace_labels`, a selector that needs them is taken to match.
    pub fn selectors_match(&self, object: &Value, namespace_labels: Option<&BTreeMap<String, String>>) -> bool {
        let is_selected = |namespace| match namespace_labels {
            Some(labels) => self.namespaces.contains(namespace, labels),
            None => self.namespaces.needs_labels() || self.namespaces.contains(namespace, &BTreeMap::new()),
        };
        self.selects_labels_of(object) && object["metadata"]["namespace"].as_str().is_none_or(is_selected)
    }

    /// Whether the API server would call the guard for the object. It calls none in `kube-system`.
    pub fn selects(&self, object: &Value, namespace_labels: Option<&BTreeMap<String, String>>) -> bool {
        object["metadata"]["namespace"] != "kube-system" && self.selectors_match(object, namespace_labels)
    }
}
