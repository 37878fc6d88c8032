//! `fencepost manifests`

use anyhow::Result;
use clap::Args;
use fencepost_manifests::{IMAGE, render};

use crate::connection::Connection;

/// Print all that installs Fencepost, for `kubectl apply -f -`. Choose its namespace with -n
#[derive(Args)]
pub(crate) struct Manifests {
    /// The image to run
    #[arg(long, default_value = IMAGE, value_parser = image_reference, value_name = "IMAGE")]
    image: String,
}

impl Manifests {
    pub(crate) fn run(self, connection: &Connection) -> Result<()> {
        crate::output::print(&render(
            connection.namespace.as_ref().unwrap_or(&connection.fencepost_namespace),
            &self.image,
        ))
    }
}

fn image_reference(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    valid.then(|| text.to_owned()).ok_or("write an image such as example.com/fencepost:0.1.0")
}
