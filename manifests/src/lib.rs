//! The base manifests and the ready guards, embedded so that the binary can print them and judge by them.

const BASE: &str = include_str!("../base/fencepost.yaml");

/// The ready guards, in YAML.
pub const READY_GUARDS: &[&str] = &[
    include_str!("../guards/argo-cd-applications.yaml"),
    include_str!("../guards/argo-workflows.yaml"),
    include_str!("../guards/cert-manager-certificates.yaml"),
    include_str!("../guards/cloudnative-pg-backups.yaml"),
    include_str!("../guards/flux-helmreleases.yaml"),
    include_str!("../guards/flux-kustomizations.yaml"),
    include_str!("../guards/gateway-api-httproutes.yaml"),
    include_str!("../guards/keda-scaledobjects.yaml"),
    include_str!("../guards/kuberay-rayjobs.yaml"),
    include_str!("../guards/kueue-workloads.yaml"),
    include_str!("../guards/prometheus-prometheuses.yaml"),
    include_str!("../guards/spark-sparkapplications.yaml"),
    include_str!("../guards/tekton-pipelineruns.yaml"),
    include_str!("../guards/tekton-taskruns.yaml"),
    include_str!("../guards/velero-backups.yaml"),
    include_str!("../guards/velero-restores.yaml"),
];

/// The namespace that the base is rendered for.
pub const NAMESPACE: &str = "fencepost-system";
/// The image that the base names.
pub const IMAGE: &str = concat!("localhost/fencepost:", env!("CARGO_PKG_VERSION"));

/// Returns the base manifests for another namespace and image.
///
/// Both are put between double quotes without escaping, so the caller must make sure that neither holds one.
pub fn render(namespace: &str, image: &str) -> String {
    let quoted = |text: &str| format!("\"{text}\"");
    let parts: Vec<_> =
        BASE.split(&quoted(IMAGE)).map(|part| part.replace(&quoted(NAMESPACE), &quoted(namespace))).collect();
    parts.join(&quoted(image))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_left_of_the_default_namespace_and_image() {
        let rendered = render("other", "example.com/fencepost:1");
        assert!(!rendered.contains(NAMESPACE) && !rendered.contains("localhost/"));
        assert_eq!(rendered.matches("image: \"example.com/fencepost:1\"").count(), 2);
    }

    #[test]
    fn no_role_has_a_wildcard() {
        assert!(BASE.split("\n---\n").filter(|document| document.contains("\nrules:")).all(|role| !role.contains('*')));
    }
}
