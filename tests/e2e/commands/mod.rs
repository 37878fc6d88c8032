//! The admin's commands.

mod adopt;
mod audit;
mod children;
mod connection;
mod files;
mod jobs;
mod privacy;
mod provoke;
mod recordings;
mod reference;
mod released;
mod report;
mod sandbox;
mod search;

use std::{
    fs::File,
    io::{Read, Write},
    process::{Command, Output, Stdio},
};

use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
};
use serde_json::Value;

pub struct Ran {
    code: Option<i32>,
    /// Standard output, and then standard error.
    text: String,
}

impl Ran {
    /// Asserts the exit code, and that each of `texts` was printed.
    #[track_caller]
    pub fn says(&self, code: i32, texts: &[&str]) -> &Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        for text in texts {
            assert!(self.text.contains(text), "no {text:?} in:\n{}", self.text);
        }
        assert!(!self.text.contains('\u{1b}'), "colour is only for a terminal");
        self
    }

    /// The report of a command that also shows its progress.
    pub fn report(&self) -> Value {
        serde_json::Deserializer::from_str(&self.text).into_iter().next().unwrap().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self { code: output.status.code(), text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap() }
    }
}

pub fn run(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}

/// Runs a command that reads from a terminal. Once it has printed `prompt`, calls `meanwhile` and types `answer`.
fn ask(command: &mut Command, prompt: &str, meanwhile: &dyn Fn(), answer: &str) -> Ran {
    let keyboard = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
    let name = pty::ptsname(&keyboard, Vec::new()).unwrap();
    let terminal = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
    let mut child = command.stdin(terminal).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut printed = Vec::new();
    while !printed.ends_with(prompt.as_bytes()) {
        let mut byte = [0];
        child.stderr.as_mut().unwrap().read_exact(&mut byte).expect("it asks before it ends");
        printed.extend(byte);
    }
    meanwhile();
    let mut keyboard = File::from(keyboard);
    writeln!(keyboard, "{answer}").unwrap();
    child.wait_with_output().unwrap().into()
}

/// Runs a command in the repository, with no cluster to reach.
fn offline(arguments: &[&str]) -> Ran {
    run(Command::new(env!("CARGO_BIN_EXE_fencepost"))
        .args(arguments)
        .env("KUBECONFIG", "none")
        .current_dir(crate::harness::repository(".")))
}

/// Runs a command with `input` piped to it.
fn piped(command: &mut Command, input: &str) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}
