//! The admin's commands.

mod audit;
mod files;
mod jobs;
mod reference;

use std::process::Command;

use serde_json::Value;

struct Ran {
    code: Option<i32>,
    /// Standard output, and then standard error.
    text: String,
}

impl Ran {
    /// Asserts the exit code, and that each of `texts` was printed.
    #[track_caller]
    fn says(&self, code: i32, texts: &[&str]) -> &Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        for text in texts {
            assert!(self.text.contains(text), "no {text:?} in:\n{}", self.text);
        }
        assert!(!self.text.contains('\u{1b}'), "colour is only for a terminal");
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    Ran { code: output.status.code(), text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap() }
}

/// Runs a command in the repository, with no cluster to reach.
fn offline(arguments: &[&str]) -> Ran {
    run(Command::new(env!("CARGO_BIN_EXE_fencepost"))
        .args(arguments)
        .env("KUBECONFIG", "none")
        .current_dir(crate::harness::repository(".")))
}
