//! Standard output: lines for people, or JSON or YAML for programs.

use std::{
    fmt::Write as _,
    io::{BufWriter, ErrorKind, Write, stderr, stdout},
    process::ExitCode,
    sync::LazyLock,
};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use clap::{
    Args, ValueEnum,
    builder::styling::{AnsiColor, Style},
};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

/// It is cancelled by a write to a pipe that nobody reads any more.
static CLOSED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Output {
    /// Print the report for programs
    #[arg(short, long, global = true, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Yaml,
}

/// Chooses the colour of a line's label.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Bad,
    Doubt,
    Plain,
}

/// One line of a report: the label's colour, the label, and the text after it.
pub(crate) struct Line(pub(crate) Tone, pub(crate) &'static str, pub(crate) String);

impl Output {
    pub(crate) fn is_text(&self) -> bool {
        self.output.is_none()
    }

    pub(crate) fn is_json(&self) -> bool {
        matches!(self.output, Some(Format::Json))
    }

    /// Prints `report` in the format that `--output` names, or `lines` without that flag.
    pub(crate) fn emit(&self, report: &impl Serialize, lines: impl IntoIterator<Item = Line>) -> Result<()> {
        match self.output {
            Some(Format::Json) => {
                let mut out = BufWriter::new(stdout().lock());
                let written = serde_json::to_writer_pretty(&mut out, report).map_err(std::io::Error::from);
                unless_closed(written.and_then(|()| writeln!(out)).and_then(|()| out.flush()))
            }
            Some(Format::Yaml) => print(&format!("---\n{}", serde_saphyr::to_string(report)?)),
            None => show(lines),
        }
    }
}

/// Prints lines for people. The labels have colour on a terminal, unless `NO_COLOR`, `CLICOLOR` or `TERM` forbid it.
pub(crate) fn show(lines: impl IntoIterator<Item = Line>) -> Result<()> {
    let colour = AutoStream::choice(&stdout()) != ColorChoice::Never;
    let mut text = String::new();
    for Line(tone, label, rest) in lines {
        let style = match tone {
            Tone::Good if colour => AnsiColor::Green.on_default(),
            Tone::Bad if colour => AnsiColor::Red.on_default().bold(),
            Tone::Doubt if colour => AnsiColor::Yellow.on_default(),
            _ => Style::new(),
        };
        // The text comes from the cluster, so an escape sequence in it must not reach the terminal.
        writeln!(text, "{style}{label:<11}{style:#} {}", rest.replace(char::is_control, " "))?;
    }
    print(&text)
}

/// Lines that show `rows` in columns. Without rows there is no header either.
pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<Line> {
    let rows: Vec<_> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max());
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:0$}", width.unwrap_or_default()));
        Line(Tone::Plain, "", cells.collect::<Vec<_>>().join("   ").trim_end().to_owned())
    };
    rows.iter().filter(|_| rows.len() > 1).map(line).collect()
}

/// Writes to standard output.
pub(crate) fn print(text: &str) -> Result<()> {
    unless_closed(stdout().lock().write_all(text.as_bytes()))
}

/// Writes a line to standard error. A failure has nowhere to be reported.
pub(crate) fn note(text: &str) {
    let line = text.replace(char::is_control, " ") + "\n";
    unless_closed(stderr().lock().write_all(line.as_bytes())).ok();
}

/// Waits until standard output or standard error is found closed.
pub(crate) async fn closed() {
    CLOSED.cancelled().await;
}

/// A closed pipe is no error, since a reader such as `head` may stop early.
fn unless_closed(written: std::io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            CLOSED.cancel();
            Ok(())
        }
        written => written.context("cannot write the output"),
    }
}

/// Returns the exit code: 0 if all is fine, and 1 for a finding.
pub(crate) fn exit(fine: bool) -> ExitCode {
    ExitCode::from(u8::from(!fine))
}
