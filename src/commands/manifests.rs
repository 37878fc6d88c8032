//! `fencepost manifests`

use anyhow::Result;
use clap::Args;
use fencepost_manifests::{IMAGE, render};

use crate::connection::{Connection, namespace_name};

/// Print all that installs Fencepost, for `kubectl apply -f -`
#[derive(Args)]
pub(crate) struct Manifests {
    /// The namespace to install in [default: that of --fencepost-namespace]
    #[arg(short, long, value_parser = namespace_name, value_name = "NAME")]
    namespace: Option<String>,
    /// The image to run
    #[arg(long, default_value = IMAGE, value_parser = image_reference, value_name = "IMAGE")]
    image: String,
}

impl Manifests {
    pub(crate) fn run(self, connection: &Connection) -> Result<()> {
        crate::output::print(&render(self.namespace.as_ref().unwrap_or(&connection.fencepost_namespace), &self.image))
    }
}

fn image_reference(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    valid.then(|| text.to_owned()).ok_or("write an image such as example.com/fencepost:0.1.0")
}
