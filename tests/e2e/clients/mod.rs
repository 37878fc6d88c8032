//! The programs in tests/clients, against a real API server.
//!
//! Each operator checks a Widget by fetching its `spec.url`. The test serves that URL, so a check lasts until the
//! test answers.

mod claim;
mod database;
mod deploy_tools;
mod examples;
mod fence;
mod kopf;
mod kubectl;
mod leader;
mod node_state;
mod provoke;
pub mod search;

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
};

use serde_json::{Value, json};

use crate::harness::{Object, Process, Space, eventually, repository, until};

const FENCE: &str = "rules: [{name: fresh, fence: {}}]";

#[derive(Clone, Copy)]
enum Client {
    ControllerRuntime,
    /// With the name of its Python file.
    Kopf(&'static str),
    KubeRs,
    KubeRsClaimant,
}

impl Client {
    fn command(self, space: &Space<'_>) -> Command {
        let mut command = Command::new(built(match self {
            Self::ControllerRuntime => repository("target/clients/controller-runtime"),
            Self::Kopf(_) => repository("target/clients/venv/bin/kopf"),
            Self::KubeRs => PathBuf::from(env!("CARGO_BIN_EXE_fencepost")).with_file_name("examples/kube-rs-operator"),
            Self::KubeRsClaimant => {
                PathBuf::from(env!("CARGO_BIN_EXE_fencepost")).with_file_name("examples/kube-rs-claimant")
            }
        }));
        if let Self::Kopf(file) = self {
            command.args(["run", "--standalone", "--namespace", &space.name]);
            command.arg(repository("tests/clients/kopf").join(file));
        }
        // No inherited setting may lead an operator to another cluster, or through a proxy.
        command.env_clear().env("KUBECONFIG", &space.cluster.kubeconfig).env("NAMESPACE", &space.name);
        command
    }

    fn start(self, space: &Space<'_>) -> Operator {
        Operator::start(space, &mut self.command(space))
    }
}

fn built(program: PathBuf) -> PathBuf {
    assert!(program.is_file(), "{} is missing: run this test through `make test-clients`", program.display());
    program
}

struct Operator(Process);

impl Operator {
    fn start(space: &Space<'_>, command: &mut Command) -> Self {
        Self(Process::start(command, &space.cluster.scratch("operator.log")))
    }

    /// Waits for a line of its log that holds all of `texts`.
    #[track_caller]
    fn logs(&self, texts: &[&str]) {
        until(&format!("the operator logs {texts:?}"), || {
            self.0.log().lines().any(|line| texts.iter().all(|text| line.contains(text)))
        });
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The operator's log:\n{}", self.0.log());
        }
    }
}

/// What a Widget's `spec.url` points at.
struct Endpoint(TcpListener);

impl Endpoint {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn spec(&self) -> Value {
        json!({"spec": {"url": format!("http://{}/", self.0.local_addr().unwrap())}})
    }

    fn waiting(&self) -> Option<Check> {
        let (stream, _) = self.0.accept().ok()?;
        stream.set_nonblocking(false).unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty)?;
        Some(Check(stream))
    }

    #[track_caller]
    fn check(&self) -> Check {
        eventually("an operator starts a check", || self.waiting())
    }

    /// Waits for a check, and meanwhile answers "stale" to an operator whose cache still points at `old`.
    #[track_caller]
    fn check_after(&self, old: &Self) -> Check {
        eventually("an operator checks the new spec", || {
            if let Some(check) = old.waiting() {
                check.answer("stale");
            }
            self.waiting()
        })
    }
}

/// A check that an operator has started, and whose answer it waits for.
struct Check(TcpStream);

impl Check {
    fn answer(mut self, health: &str) {
        write!(self.0, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{health}", health.len())
            .unwrap();
    }

    #[track_caller]
    fn lands(self, widget: &Object, health: &str) {
        self.answer(health);
        widget.when(&format!("is {health}"), |widget| widget["status"]["health"] == health);
    }
}

/// Changes the spec during a check, and returns the health that is stored once the operator has sent its verdict on
/// the old one. Its verdict on the new spec must then land.
fn overtake(space: &Space<'_>, client: Client) -> (Value, Operator) {
    let old = Endpoint::new();
    let new = Endpoint::new();
    let widget = space.create("widgets", "it", &old.spec());
    let operator = client.start(space);
    let check = old.check();
    widget.write(&new.spec()).ok();
    check.answer("stale");
    // An operator does one thing at a time to an object, so its next check shows that the write is over.
    let check = new.check_after(&old);
    let stored = widget.status()["health"].take();
    check.lands(&widget, "fresh");
    (stored, operator)
}

#[test]
fn the_docs_quote_the_real_operators() {
    let page = fs::read_to_string(repository("docs/operators.md")).unwrap();
    // A link in a table is followed by no quote.
    let page = page.lines().filter(|line| !line.starts_with('|')).collect::<Vec<_>>().join("\n");
    let quotes: Vec<_> = page.split("](../tests/clients/").skip(1).collect();
    assert!(!quotes.is_empty());
    for quote in quotes {
        let source = fs::read_to_string(repository("tests/clients").join(quote.split(')').next().unwrap())).unwrap();
        let section = quote.split("\n## ").next().unwrap();
        let blocks = section.split("```").skip(1).step_by(2);
        let code: Vec<_> = blocks.filter(|block| !block.starts_with("yaml")).collect();
        assert!(!code.is_empty(), "no code follows the link in {section:?}");
        for line in code.iter().flat_map(|block| block.lines().skip(1)) {
            assert!(source.contains(line.trim()), "docs/operators.md misquotes {line:?}");
        }
    }
}
