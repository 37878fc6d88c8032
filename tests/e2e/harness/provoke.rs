//! A run of `fencepost provoke`, which lasts until the test ends it.

use std::{fs, path::PathBuf, process::Command};

use serde_json::Value;

use super::{Cluster, Process, eventually, until};

pub struct Provoked {
    pub process: Process,
    report: PathBuf,
}

impl Provoked {
    /// Runs `operator` behind the proxy, with the environment that it sets.
    pub fn start(cluster: &Cluster, flags: &[&str], operator: &Command) -> Self {
        let provoke = cluster.command(&["provoke", "--seed=1", "-o", "json"]);
        let report = cluster.scratch("report.json");
        // The log gets standard error alone.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" >"$0""#]).arg(&report).arg(provoke.get_program()).args(provoke.get_args());
        command.args(flags).arg("--").arg(operator.get_program()).args(operator.get_args());
        command.envs(operator.get_envs().chain(provoke.get_envs()).filter_map(|(name, value)| Some((name, value?))));
        Self { process: Process::start(&mut command, &cluster.scratch("provoke.log")), report }
    }

    pub fn has_said(&self, text: &str) -> bool {
        self.process.log().contains(text)
    }

    #[track_caller]
    pub fn says(&self, text: &str) {
        until(&format!("provoke says {text:?}"), || self.has_said(text));
    }

    /// Presses Ctrl-C, asserts the exit code, and returns the report.
    #[track_caller]
    pub fn interrupt(&mut self, code: i32) -> Value {
        self.process.signal("INT");
        let status = eventually("provoke ends", || self.process.exited());
        let report = fs::read_to_string(&self.report).unwrap();
        assert_eq!(status.code(), Some(code), "{report}");
        serde_json::from_str(&report).unwrap()
    }
}

impl Drop for Provoked {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            eprintln!(
                "The end of provoke's log:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(20_000))..]
            );
        }
    }
}
