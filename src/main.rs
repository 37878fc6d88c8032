//! The `fencepost` command.

mod commands;
mod connection;
mod health;
mod input;
mod output;
mod shutdown;
mod telemetry;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// Stops stale status writes and superseded Jobs at the Kubernetes API server.
#[derive(Parser)]
#[command(
    name = "fencepost",
    version,
    term_width = 110,
    after_help = "Exits with 0 if all is fine, 1 for a finding, and 2 for bad input or an error."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    connection: connection::Connection,
    #[command(flatten)]
    output: output::Output,
}

fn main() -> ExitCode {
    let is_plugin =
        std::env::args_os().next().is_some_and(|path| std::path::Path::new(&path).ends_with("kubectl-fencepost"));
    let arguments = Cli::command().bin_name(if is_plugin { "kubectl fencepost" } else { "fencepost" }).get_matches();
    let cli = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let finished = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let finished = runtime.block_on(cli.command.run(&cli.connection, &cli.output));
        runtime.shutdown_background();
        finished
    });
    finished.unwrap_or_else(|error| {
        format!("{error:#}").lines().for_each(|line| eprintln!("fencepost: {}", line.replace(char::is_control, " ")));
        ExitCode::from(2)
    })
}
