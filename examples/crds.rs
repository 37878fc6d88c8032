//! A build tool, which prints the CRDs that the Rust types generate. scripts/manifests puts them in the chart.
//!
//! Cargo builds it as an example, so `cargo install` leaves it out.

use kube::ResourceExt;

fn main() -> anyhow::Result<()> {
    for mut crd in fencepost_protocol::kinds::crds() {
        crd.labels_mut().insert("app.kubernetes.io/name".to_owned(), "fencepost".to_owned());
        // Uninstalling must not take the records with it.
        crd.annotations_mut().insert("helm.sh/resource-policy".to_owned(), "keep".to_owned());
        print!("---\n{}", serde_saphyr::to_string(&crd)?);
    }
    Ok(())
}
