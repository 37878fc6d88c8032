//! Runs the commands of a page of the docs in one shell, as a reader would.
//!
//! Every command must succeed. A comment at the end of a line can ask for more: the command must print each text that
//! the comment has in double quotes, and must exit with an error if the comment starts with `fails`.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use super::{
    Cluster,
    programs::{KUBECTL, tool},
    repository, until,
};

/// The code blocks of a page that are in this language.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

pub struct Shell<'a> {
    cluster: &'a Cluster,
    bash: Child,
    printed: BufReader<ChildStdout>,
}

impl<'a> Shell<'a> {
    /// Starts bash in the repository, as the tests' user.
    pub fn start(cluster: &'a Cluster) -> Self {
        let temporary = cluster.scratch("tmp");
        fs::create_dir(&temporary).unwrap();
        let mut bash = tool("bash");
        bash.current_dir(repository(".")).env("KUBECONFIG", cluster.tester_kubeconfig()).env("TMPDIR", temporary);
        bash.env("FENCEPOST", cluster.command(&[]).get_program()).env("KUBECTL", &*KUBECTL);
        let mut bash = bash.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut shell = Self { cluster, printed: BufReader::new(bash.stdout.take().unwrap()), bash };
        shell
            .run(r#"exec 2>&1; set -euo pipefail; fencepost() { "$FENCEPOST" "$@"; }; kubectl() { "$KUBECTL" "$@"; }"#);
        shell
    }

    /// Runs commands that must succeed, and returns what they printed.
    pub fn run(&mut self, commands: &str) -> String {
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

    /// Runs a block of a page, and asserts what its comments say.
    pub fn follow(&mut self, block: &str) {
        let mut unchecked = Vec::new();
        for line in block.lines() {
            if let Some((command, comment)) = line.split_once("  # ") {
                self.run(&std::mem::take(&mut unchecked).join("\n"));
                self.check(command.trim(), comment);
            } else {
                unchecked.push(line);
            }
        }
        self.run(&unchecked.join("\n"));
        // A reader is slower than the API server, which has to load the webhook entry of a new guard.
        self.cluster.await_configurations();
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

impl Drop for Shell<'_> {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        self.bash.wait().ok();
    }
}
