//! Asks the admin before `approve` or `adopt` writes anything.

use std::io::{IsTerminal, stdin};

use anyhow::Result;
use clap::Args;

#[derive(Args)]
pub(crate) struct Confirmation {
    /// Go on only if this is the plan. A script is then not asked
    #[arg(long, value_name = "HASH")]
    plan: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Show the plan, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) struct Consent {
    /// Why nothing may be written, if that is so.
    pub(crate) refusal: Option<String>,
    /// Whether the command exits with 0, as it does after a dry run.
    pub(crate) fine: bool,
}

impl Confirmation {
    /// Objects if `--plan` names another plan than `plan`.
    pub(crate) fn other_plan(&self, plan: &str) -> Option<String> {
        self.plan.as_ref().filter(|expected| *expected != plan).map(|expected| format!("the plan is not {expected}"))
    }

    /// Asks `question`, unless there is an objection already or a flag has answered it.
    pub(crate) fn ask(&self, question: &str, objection: Option<String>) -> Result<Consent> {
        let (refusal, fine) = match objection {
            Some(objection) => (Some(objection), false),
            None if self.dry_run => (Some("this is a dry run".to_owned()), true),
            None if self.yes => (None, true),
            None => {
                let refusal = self.prompt(question)?;
                let fine = refusal.is_none();
                (refusal.map(str::to_owned), fine)
            }
        };
        Ok(Consent { refusal, fine })
    }

    /// Reads the answer, and says why it is no yes, if it is none.
    fn prompt(&self, question: &str) -> Result<Option<&'static str>> {
        let is_script = !stdin().is_terminal();
        if is_script && self.plan.is_some() {
            return Ok(None);
        }
        if !is_script {
            eprint!("{question} [y/N] ");
        }
        let mut answer = String::new();
        if stdin().read_line(&mut answer)? == 0 {
            return Ok(Some("there was no answer: in a script, give --yes or --plan"));
        }
        Ok((!matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")).then_some("you declined"))
    }
}
