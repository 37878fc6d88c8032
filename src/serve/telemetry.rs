//! Structured logs on standard error.

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;

#[derive(Args)]
pub(crate) struct Logging {
    /// How to write logs [default: text on a terminal, else json]
    #[arg(long, env = "FENCEPOST_LOG_FORMAT", hide_env_values = true, value_name = "FORMAT")]
    log_format: Option<Format>,
    /// What to log: a level, or directives such as "info,fencepost_webhook=debug"
    #[arg(long, env = "FENCEPOST_LOG", hide_env_values = true, default_value = "info", value_name = "FILTER")]
    log_level: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Text,
}

impl Logging {
    pub(crate) fn start(&self) -> Result<()> {
        // kube logs the body of an answer that it cannot decode, and that may be a Secret.
        let filter = EnvFilter::try_new(format!("{},kube_client=off,kube_runtime=off", self.log_level))
            .context("--log-level")?;
        let terminal = stderr().is_terminal();
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
        match self.log_format.unwrap_or(if terminal { Format::Text } else { Format::Json }) {
            // An event's fields are at the top level, and those of its review or reconcile are under `span`.
            Format::Json => logs.json().flatten_event(true).with_span_list(false).init(),
            Format::Text => logs.with_ansi(terminal).init(),
        }
        Ok(())
    }
}
