//! `fencepost manifests`

use anyhow::Result;
use clap::Args;
use fencepost_manifests::{IMAGE, render};
use serde_json::{Value, json};

use crate::{
    connection::Connection,
    ui::output::{Output, print},
};

/// Print all that installs Fencepost, for `kubectl apply -f -`. Choose its namespace with -n
#[derive(Args)]
pub(crate) struct Manifests {
    /// The image to run
    #[arg(long, default_value = IMAGE, value_parser = image_reference, value_name = "IMAGE")]
    image: String,
}

impl Manifests {
    pub(crate) fn run(self, connection: &Connection, output: &Output) -> Result<()> {
        let yaml = render(connection.namespace.as_ref().unwrap_or(&connection.fencepost_namespace), &self.image);
        if output.is_json() {
            return output.emit(
                &json!({"apiVersion": "v1", "kind": "List", "items": serde_saphyr::from_multiple::<Value>(&yaml)?}),
                [],
            );
        }
        print(&yaml)
    }
}

fn image_reference(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    valid.then(|| text.to_owned()).ok_or("write an image such as example.com/fencepost:0.2.0")
}
