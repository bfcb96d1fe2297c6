//! The `shardtop` command.

mod commands;
mod connection;
mod files;
mod input_args;
mod output;
mod progress;
mod server;
mod subject;

use std::process::ExitCode;
use std::sync::LazyLock;

use clap::Parser;
use shardtop_core::{ErrorKind, Result};
use tokio::runtime::{Builder, EnterGuard, Handle, Runtime};

/// Exact top-k over files, logs and event streams, on one machine or many.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const EXAMPLES: &str = "\
Examples:
  shardtop top --words book.txt
  shardtop top --field path --where status=404 access.log
  shardtop serve &
  shardtop ingest --stream hits --field path access.log
  shardtop top --stream hits --last 1h";

/// How a command that did its work ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ending {
    Whole,
    /// Some shards are missing from the answer.
    Partial,
}

/// For commands that are clients. Their heavy work is on threads of their own.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| runtime(1));

/// Enters [`RUNTIME`], unless this thread is in a runtime already.
fn enter_runtime() -> Option<EnterGuard<'static>> {
    Handle::try_current().is_err().then(|| RUNTIME.enter())
}

fn runtime(threads: usize) -> Runtime {
    // Each blocking thread may hold the memory of one query.
    Builder::new_multi_thread()
        .worker_threads(threads)
        .max_blocking_threads((4 * cores()).max(16))
        .enable_all()
        .build()
        .expect("the system gives threads")
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn main() -> ExitCode {
    exit_code(Cli::parse().command.run())
}

fn exit_code(outcome: Result<Ending>) -> ExitCode {
    let error = match outcome {
        Ok(Ending::Whole) => return ExitCode::SUCCESS,
        Ok(Ending::Partial) => return ExitCode::from(3),
        Err(error) => error,
    };
    output::note(format_args!("error: {error}"));
    match error.kind {
        ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Limit | ErrorKind::Taken => {
            ExitCode::from(2)
        }
        _ => ExitCode::FAILURE,
    }
}
