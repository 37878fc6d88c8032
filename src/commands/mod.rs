//! One file or folder for each command: arguments in, text out.

mod audit;
mod check;
mod cleanup;
mod completion;
mod doctor;
mod explain;
mod export;
pub(crate) mod jobs;
mod manifests;
mod provoke;
mod report;
mod sandbox;
mod suggest;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Subcommand;

use self::jobs::{adopt, approve, rerun};
use crate::{
    connection::Connection,
    serve::{controller, run, webhook},
    ui::output::Output,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    Sandbox(sandbox::Sandbox),
    Audit(audit::Audit),
    Provoke(provoke::Provoke),
    Suggest(suggest::Suggest),
    Check(check::Check),
    Export(export::Export),
    Report(report::Report),
    Explain(explain::Explain),
    Approve(approve::Approve),
    Rerun(rerun::Rerun),
    Adopt(adopt::Adopt),
    Doctor(doctor::Doctor),
    Manifests(manifests::Manifests),
    Cleanup(cleanup::Cleanup),
    Run(run::Run),
    Webhook(webhook::Webhook),
    Controller(controller::Controller),
    Completion(completion::Completion),
}

/// The commands that the image has.
#[derive(Subcommand)]
pub(crate) enum ServerCommand {
    Webhook(webhook::Webhook),
    Controller(controller::Controller),
}

impl ServerCommand {
    pub(crate) async fn run(self, connection: &Connection) -> Result<ExitCode> {
        match self {
            Self::Webhook(command) => command.run(connection).await?,
            Self::Controller(command) => command.run(connection).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Command {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let reports = !matches!(
            self,
            Self::Sandbox(_)
                | Self::Cleanup(_)
                | Self::Run(_)
                | Self::Webhook(_)
                | Self::Controller(_)
                | Self::Completion(_)
        );
        ensure!(reports || output.is_text(), "this command has no report for -o");
        match self {
            Self::Sandbox(command) => return Box::pin(command.run()).await,
            Self::Audit(command) => return command.run(connection, output).await,
            Self::Provoke(command) => return Box::pin(command.run(connection, output)).await,
            Self::Check(command) => return command.run(connection.namespace.as_deref(), output),
            Self::Explain(command) => return command.run(connection, output).await,
            Self::Approve(command) => return command.run(connection, output).await,
            Self::Adopt(command) => return command.run(connection, output).await,
            Self::Doctor(command) => return Box::pin(command.run(connection, output)).await,
            Self::Suggest(command) => command.run(connection, output).await?,
            Self::Export(command) => command.run(connection, output).await?,
            Self::Report(command) => command.run(connection, output).await?,
            Self::Rerun(command) => command.run(connection, output).await?,
            Self::Manifests(command) => command.run(connection, output)?,
            Self::Cleanup(command) => command.run(connection).await?,
            Self::Run(command) => command.run(connection).await?,
            Self::Webhook(command) => command.run(connection).await?,
            Self::Controller(command) => command.run(connection).await?,
            Self::Completion(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
