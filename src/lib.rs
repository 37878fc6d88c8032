//! The `fencepost` command, and the smaller program of the image.

/// Takes the place of the standard macro in this crate. That one panics once a reader such as `head` has stopped.
macro_rules! eprintln {
    ($($argument:tt)*) => {
        $crate::ui::output::note(&format!($($argument)*))
    };
}

mod commands;
mod connection;
mod files;
mod sandbox;
mod serve;
mod shutdown;
mod ui;

use std::{panic::resume_unwind, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser};
use fencepost_protocol::{Timings, depth::STACK_SIZE};

/// Stops stale status writes and superseded Jobs at the Kubernetes API server.
#[derive(Parser)]
#[command(
    name = "fencepost",
    version,
    term_width = 110,
    after_help = "Exits with 0 if all is fine, 1 for a finding, and 2 for bad input, an error, or what could not be judged."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    connection: connection::Connection,
    #[command(flatten)]
    output: ui::output::Output,
}

/// Serves Fencepost's webhook, or runs its controller. The other commands are in the program `fencepost`.
#[derive(Parser)]
#[command(name = "fencepost", version, term_width = 110)]
struct ServerCli {
    #[command(subcommand)]
    command: commands::ServerCommand,
    #[command(flatten)]
    connection: connection::Connection,
}

/// glibc's allocator is slower, and keeps freed memory for each thread apart.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs any command.
pub fn main() -> ExitCode {
    let is_plugin =
        std::env::args_os().next().is_some_and(|path| std::path::Path::new(&path).ends_with("kubectl-fencepost"));
    let arguments = Cli::command().bin_name(if is_plugin { "kubectl fencepost" } else { "fencepost" }).get_matches();
    let cli = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    exit_code(move || block_on(cli.command.run(&cli.connection, &cli.output)))
}

/// Runs `webhook` or `controller`.
pub fn server_main() -> ExitCode {
    let cli = ServerCli::parse();
    exit_code(move || block_on(cli.command.run(&cli.connection)))
}

fn exit_code(run: impl FnOnce() -> anyhow::Result<ExitCode> + Send + 'static) -> ExitCode {
    // The command runs on a new thread, because the deepest objects would overflow the main thread's stack.
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(run);
    let finished = thread
        .map_err(anyhow::Error::from)
        .and_then(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
    finished.unwrap_or_else(|error| {
        format!("{error:#}").lines().for_each(|line| eprintln!("fencepost: {line}"));
        ExitCode::from(2)
    })
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    // A pod without a CPU limit sees all of its node's cores, and each worker costs memory.
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(4);
    if std::env::var_os("FENCEPOST_TEST_SHORT_TIMINGS").is_some() {
        Timings::shorten();
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    let finished = runtime.block_on(command);
    // The workers end with the process. Dropping the runtime would wait for blocked work, such as a DNS lookup.
    // `shutdown_background` detaches the workers just as they end, which can crash glibc:
    // https://sourceware.org/bugzilla/show_bug.cgi?id=19951
    std::mem::forget(runtime);
    finished
}
