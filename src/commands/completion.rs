//! `fencepost completion`

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

/// Print the completion script for a shell, as in `source <(fencepost completion bash)`
#[derive(Args)]
pub(crate) struct Completion {
    shell: Shell,
}

impl Completion {
    pub(crate) fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "fencepost", &mut script);
        crate::ui::output::print(&String::from_utf8(script)?)
    }
}
