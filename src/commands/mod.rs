//! One file for each command: arguments in, text out. The decisions are in `protocol`.

mod cleanup;
mod controller;
mod manifests;
mod run;
mod webhook;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::connection::Connection;

#[derive(Subcommand)]
pub(crate) enum Command {
    Run(run::Run),
    Webhook(webhook::Webhook),
    Controller(controller::Controller),
    Manifests(manifests::Manifests),
    Cleanup(cleanup::Cleanup),
}

impl Command {
    pub(crate) async fn run(self, connection: &Connection) -> Result<ExitCode> {
        match self {
            Self::Manifests(command) => command.run(connection)?,
            Self::Cleanup(command) => command.run(connection).await?,
            Self::Run(command) => command.run(connection).await?,
            Self::Webhook(command) => command.run(connection).await?,
            Self::Controller(command) => command.run(connection).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
