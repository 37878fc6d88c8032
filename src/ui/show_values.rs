//! `--show-values`, for the commands that print what objects hold.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use fencepost_protocol::mark::{Marker, Words};

#[derive(Args, Clone, Copy)]
pub(crate) struct ShowValues {
    /// Print free text from objects as it is. It may hold passwords [default: a mark such as <3f9a1c>]
    #[arg(long)]
    pub(crate) show_values: bool,
}

impl ShowValues {
    /// Makes a marker that knows no word yet, and whose key lasts for this run. There is none if values are to be shown.
    pub(crate) fn marker(self) -> Result<Option<Marker>> {
        let key = Arc::new(fencepost_certs::temporary_key()?);
        Ok((!self.show_values).then(|| Marker { key, words: Words::default() }))
    }
}
