//! `fencepost approve`

use std::{
    io::{IsTerminal, stdin},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Args;
use fencepost_protocol::job::{self, Record};
use serde_json::json;

use crate::{
    connection::Connection,
    output::{self, Line, Output, Tone},
    record,
};

/// Show what has changed since a task last ran, and approve exactly that plan
///
/// It asks first, but only on a terminal; in a script, pin the plan with --plan. If the record changes meanwhile, nothing is approved.
#[derive(Args)]
pub(crate) struct Approve {
    /// The JobRecord
    #[arg(value_parser = record::name)]
    record: String,
    /// Approve only if this is the plan
    #[arg(long, value_name = "HASH")]
    plan: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Show the plan, and approve nothing
    #[arg(long)]
    dry_run: bool,
}

impl Approve {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let (cluster, stored) = record::read(connection, &self.record).await?;
        let (record, namespace) = (Record::from(&stored), connection.namespace(&cluster));
        let (plan, changes) = (&record.status.plan.plan_hash, record.changes());
        let latest = record
            .status
            .latest
            .as_ref()
            .with_context(|| format!("JobRecord {} has no plan yet: create its Job first", self.record))?;
        let job = cluster
            .job_named(&namespace, &latest.job_name)
            .await?
            .filter(|job| job["metadata"]["uid"] == latest.job_uid);
        let runs = job.as_ref().map(|job| job::summary(&job["spec"])).unwrap_or_default();
        if output.is_text() {
            let plan = Line(Tone::Plain, "plan", format!("{plan}, of Job {}", latest.job_name));
            let runs = runs.iter().map(|line| Line(Tone::Plain, "runs", line.clone()));
            output::show(
                [plan]
                    .into_iter()
                    .chain(runs)
                    .chain(changes.iter().map(|change| Line(Tone::Doubt, "since last", change.clone()))),
            )?;
        }

        let objection = match &self.plan {
            Some(expected) if expected != plan => Some(format!("the plan is not {expected}")),
            _ if record.is_spent() => Some(format!(
                "this plan has already run: to run it again, use `fencepost rerun {} -n {namespace}`",
                self.record
            )),
            _ if self.dry_run => None,
            _ if self.yes || !stdin().is_terminal() || confirmed()? => None,
            _ => Some("you declined".to_owned()),
        };
        let refusal = objection.clone().or(self.dry_run.then(|| "this is a dry run".to_owned()));
        if refusal.is_none() {
            record::write(&cluster, &stored, json!({"approvedPlanHash": plan})).await?;
        }
        let line = refusal
            .clone()
            .map_or_else(|| Line(Tone::Good, "approved", plan.clone()), |why| Line(Tone::Bad, "unapproved", why));
        output.emit(
            &json!({"plan": plan, "runs": runs, "changes": changes, "approved": refusal.is_none(), "why": refusal}),
            [line],
        )?;
        Ok(output::exit(objection.is_none()))
    }
}

fn confirmed() -> Result<bool> {
    eprint!("Approve this plan? [y/N] ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
