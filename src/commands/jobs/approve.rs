//! `fencepost approve`

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use fencepost_protocol::job::{self, Job, record::Record};
use serde_json::json;

use super::record;
use crate::{
    connection::Connection,
    ui::{
        confirm::{Confirmation, Consent},
        output::{self, Line, Output, Tone},
    },
};

/// Show what has changed since a task last ran, and approve exactly that plan
///
/// It asks first, and only y, --yes or --plan is a yes. If the record changes meanwhile, nothing is approved.
#[derive(Args)]
pub(crate) struct Approve {
    /// The JobRecord
    #[arg(value_parser = record::name)]
    record: String,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Approve {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let (cluster, stored) = record::read(connection, &self.record).await?;
        let record = Record::from(&stored);
        let namespace = connection.namespace(&cluster);
        let plan = &record.status.plan.plan_hash;
        let changes = record.changes();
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
        let left_out = job.as_ref().and_then(Job::read).map(|job| job.left_out());
        if output.is_text() {
            let plan = Line(Tone::Plain, "plan", format!("{plan}, of Job {}", latest.job_name));
            let runs = runs.iter().map(|line| Line(Tone::Plain, "runs", line.clone()));
            output::show(
                [plan]
                    .into_iter()
                    .chain(runs)
                    .chain(changes.iter().map(|change| Line(Tone::Doubt, "since last", change.clone())))
                    .chain(left_out.clone().map(|text| Line(Tone::Doubt, "leaves out", text))),
            )?;
        }

        let objection = self.confirmation.other_plan(plan).or_else(|| {
            let rerun = format!("fencepost rerun {} -n {namespace}", self.record);
            record.is_spent().then(|| format!("this plan has already run: to run it again, use `{rerun}`"))
        });
        let Consent { refusal, fine } = self.confirmation.ask("Approve this plan?", objection)?;
        if refusal.is_none() {
            let mut spec = json!({"approvedPlanHash": plan});
            // The spec already has this hash, so only a rerun can tell the new approval from the spent one.
            if record.spent_approval() == Some(plan) {
                spec["rerun"] = record.next_rerun().into();
            }
            record::write(&cluster, &stored, spec).await?;
        }
        let line = refusal
            .clone()
            .map_or_else(|| Line(Tone::Good, "approved", plan.clone()), |why| Line(Tone::Bad, "unapproved", why));
        output.emit(
            &json!({"plan": plan, "runs": runs, "changes": changes, "leavesOut": left_out, "approved": refusal.is_none(), "why": refusal}),
            [line],
        )?;
        Ok(output::exit(fine))
    }
}
