//! Runs the `sh` blocks of the tutorial, or of a how-to, in one shell, with real containers. `make test-node` runs these.
//!
//! Every command must succeed. A comment at the end of a line can ask for more: the command must print each text that
//! the comment has in double quotes, and must exit with an error if the comment starts with `fails`.
//!
//! The pages' guards select Jobs in every namespace, so no other test may run at the same time.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use crate::{
    harness::{Cluster, programs::tool, repository, until},
    node::{tag, tester_kubeconfig},
};

struct Shell {
    bash: Child,
    printed: BufReader<ChildStdout>,
}

impl Shell {
    fn start(cluster: &Cluster) -> Self {
        let temporary = cluster.scratch("tmp");
        fs::create_dir(&temporary).unwrap();
        let mut bash = tool("bash");
        bash.current_dir(repository(".")).env("KUBECONFIG", tester_kubeconfig(cluster)).env("TMPDIR", temporary);
        bash.env("FENCEPOST", cluster.command(&[]).get_program());
        let mut bash = bash.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut shell = Self { printed: BufReader::new(bash.stdout.take().unwrap()), bash };
        shell.run(r#"exec 2>&1; set -euo pipefail; fencepost() { "$FENCEPOST" "$@"; }"#);
        shell
    }

    /// Runs commands that must succeed, and returns what they printed.
    fn run(&mut self, commands: &str) -> String {
        const END: &str = "(the commands have ended)\n";
        writeln!(self.bash.stdin.as_ref().unwrap(), "{{ :\n{commands}\n}} </dev/null; printf '{END}'").unwrap();
        let mut printed = String::new();
        while !printed.ends_with(END) {
            assert!(self.printed.read_line(&mut printed).unwrap() > 0, "these failed:\n{commands}\n{printed}");
        }
        printed.truncate(printed.len() - END.len());
        println!("$ {}\n{printed}", commands.trim());
        printed
    }

    /// Runs one command, and asserts what its comment says.
    fn check(&mut self, command: &str, comment: &str) {
        let mut holds = || {
            let printed = self.run(&format!("{command} && echo '(succeeded)' || true"));
            let mut quoted = comment.split('"').skip(1).step_by(2);
            printed.ends_with("(succeeded)\n") != comment.starts_with("fails") && quoted.all(|it| printed.contains(it))
        };
        // A reader is slower than the controller, so a command that only reads may be repeated.
        if ["kubectl get ", "kubectl auth can-i ", "fencepost explain "]
            .iter()
            .any(|reader| command.starts_with(reader))
        {
            until(&format!("`{command}` gives: {comment}"), holds);
        } else {
            assert!(holds(), "`{command}` does not give: {comment}");
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        self.bash.wait().ok();
    }
}

/// Runs a page, which must use each of `verbs` of `fencepost`.
fn follow(page: &str, verbs: &[&str]) {
    let text = fs::read_to_string(repository("docs").join(page)).unwrap();
    let blocks: Vec<_> = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    for verb in verbs {
        assert!(blocks.concat().contains(&format!("\nfencepost {verb} ")), "{page} does not run `fencepost {verb}`");
    }
    let cluster = Cluster::shared();
    if text.contains("busybox") {
        for version in ["1.36", "1.37"] {
            tag(&format!("docker.io/library/busybox:{version}"));
        }
    }
    let mut shell = Shell::start(cluster);
    for block in blocks {
        let mut unchecked = Vec::new();
        for line in block.lines() {
            if let Some((command, comment)) = line.split_once("  # ") {
                shell.run(&std::mem::take(&mut unchecked).join("\n"));
                shell.check(command.trim(), comment);
            } else {
                unchecked.push(line);
            }
        }
        shell.run(&unchecked.join("\n"));
        // A reader is slower than the API server, too, which has to load the webhook entry of a new guard.
        cluster.await_configurations();
    }
}

#[test]
#[ignore = "needs a kubelet and Helm: run `make test-node`"]
fn migrations() {
    follow("how-to-migrations.md", &["adopt", "explain", "rerun"]);
}

#[test]
#[ignore = "needs a kubelet: run `make test-node`"]
fn firmware() {
    follow("how-to-firmware.md", &["approve", "explain", "rerun"]);
}

#[test]
#[ignore = "needs a kubelet: run `make test-node`"]
fn operator_jobs() {
    follow("how-to-operator-jobs.md", &["explain", "rerun"]);
}

#[test]
#[ignore = "needs kubectl: run `make test-node`"]
fn volumes() {
    follow("how-to-volumes.md", &[]);
}

#[test]
#[ignore = "needs kubectl: run `make test-node`"]
fn tutorial() {
    follow("tutorial.md", &["audit", "suggest", "check"]);
}
