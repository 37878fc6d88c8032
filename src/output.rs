//! Standard output: lines for people, or JSON or YAML for programs.

use std::{
    fmt::Write as _,
    io::{ErrorKind, IsTerminal, Write, stdout},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{
    Args, ValueEnum,
    builder::styling::{AnsiColor, Style},
};
use serde::Serialize;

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

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Bad,
    Doubt,
    Plain,
}

/// A label, which has a colour on a terminal, and some text.
pub(crate) struct Line(pub(crate) Tone, pub(crate) &'static str, pub(crate) String);

impl Output {
    pub(crate) fn is_text(&self) -> bool {
        self.output.is_none()
    }

    pub(crate) fn is_json(&self) -> bool {
        matches!(self.output, Some(Format::Json))
    }

    /// Prints `report`, or for people `lines`.
    pub(crate) fn emit(&self, report: &impl Serialize, lines: impl IntoIterator<Item = Line>) -> Result<()> {
        match self.output {
            Some(Format::Json) => print(&(serde_json::to_string_pretty(report)? + "\n")),
            Some(Format::Yaml) => print(&format!("---\n{}", serde_saphyr::to_string(report)?)),
            None => show(lines),
        }
    }
}

pub(crate) fn show(lines: impl IntoIterator<Item = Line>) -> Result<()> {
    let colour = stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let mut text = String::new();
    for Line(tone, label, rest) in lines {
        let style = match tone {
            Tone::Good if colour => AnsiColor::Green.on_default(),
            Tone::Bad if colour => AnsiColor::Red.on_default().bold(),
            Tone::Doubt if colour => AnsiColor::Yellow.on_default(),
            _ => Style::new(),
        };
        // The text comes from the cluster, and must not steer the terminal.
        writeln!(text, "{style}{label:<11}{style:#} {}", rest.replace(char::is_control, " "))?;
    }
    print(&text)
}

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    match stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

/// 0 if all is fine, and 1 for a finding.
pub(crate) fn exit(fine: bool) -> ExitCode {
    ExitCode::from(u8::from(!fine))
}
