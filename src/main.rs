//! The `fencepost` command.

mod commands;
mod connection;
mod health;
mod output;
mod shutdown;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;

/// Stops stale status writes and superseded Jobs at the Kubernetes API server.
#[derive(Parser)]
#[command(name = "fencepost", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    connection: connection::Connection,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let finished = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let finished = runtime.block_on(cli.command.run(&cli.connection));
        runtime.shutdown_background();
        finished
    });
    finished.unwrap_or_else(|error| {
        eprintln!("fencepost: {error:#}");
        ExitCode::from(2)
    })
}
