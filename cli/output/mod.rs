//! Answers go to standard output, and whatever qualifies them to standard error.

mod coverage;
mod escape;
mod table;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use serde::Serialize;
use shardtop_core::{Error, Result};

pub use self::coverage::{describe_span, qualify};
pub use self::table::{Cell, Table, key_cells, key_headers, sparkline};

#[derive(clap::Args, Clone, Copy)]
#[command(
    next_help_heading = "Output (by default a table on a terminal, and tab-separated values in a pipe)"
)]
pub struct OutputArgs {
    /// JSON, with the field names of the gRPC interface
    #[arg(long, global = true)]
    json: bool,
    /// CSV with a header
    #[arg(long, conflicts_with = "json", global = true)]
    csv: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Terminal,
    Tabs,
    Csv,
    Json,
}

impl OutputArgs {
    pub fn style(self) -> Style {
        match self {
            Self { json: true, .. } => Style::Json,
            Self { csv: true, .. } => Style::Csv,
            _ if io::stdout().is_terminal() => Style::Terminal,
            _ => Style::Tabs,
        }
    }

    /// `table` is called unless the answer is wanted as JSON.
    pub fn show(self, answer: &impl Serialize, table: impl FnOnce(Style) -> Table) -> Result<()> {
        match self.style() {
            Style::Json => print(json_line(answer)),
            style => print(table(style).render(style)),
        }
    }
}

pub fn json_line(value: &impl Serialize) -> String {
    escape::json(serde_json::to_string(value).expect("answers are plain data")) + "\n"
}

/// A reader that has seen enough, as `head` does, ends the command quietly.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        outcome => {
            outcome.map_err(|cause| Error::internal(format!("cannot write the answer: {cause}")))
        }
    }
}

pub fn note(message: impl Display) {
    _ = writeln!(io::stderr(), "shardtop: {}", escape::for_terminal(&message.to_string()));
}

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn describe_missing(records: u64) -> String {
    format!("{} had no key, weight or time", counted(records, "record"))
}
