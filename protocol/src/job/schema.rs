//! The fields of a Job and their types, as the oldest supported Kubernetes has them.
//!
//! They are kept in a file, because the code that generates them would add most of a megabyte to the image.

use std::sync::LazyLock;

use crate::path::Schema;

pub(super) static JOB: LazyLock<Schema> = LazyLock::new(|| Schema {
    root: serde_json::from_str(include_str!("schema.json")).unwrap_or_default(),
    ..Schema::default()
});

#[cfg(test)]
mod tests {
    use k8s_openapi::api::batch::v1::Job;
    use serde_json::Value;

    use super::*;

    fn without_descriptions(value: &mut Value) {
        match value {
            Value::Object(members) => {
                members.retain(|key, member| key != "description" || !member.is_string());
                members.values_mut().for_each(without_descriptions);
            }
            Value::Array(items) => items.iter_mut().for_each(without_descriptions),
            _ => {}
        }
    }

    #[test]
    fn the_file_is_what_the_kubernetes_types_generate() {
        let mut generated = Schema::of::<Job>().root;
        without_descriptions(&mut generated);
        if std::env::var_os("FENCEPOST_WRITE_REFERENCE").is_some() {
            std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/job/schema.json"), format!("{generated}\n"))
                .unwrap();
        } else {
            assert!(JOB.root == generated, "run `make reference`");
        }
    }
}
