//! `fencepost approve`

use std::{
    io::{IsTerminal, stdin},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use fencepost_cluster::{Cluster, Doing};
use fencepost_protocol::{api::JobRecord, job::Record};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    connection::{Connection, object_name},
    output::{self, Line, Output, Tone},
};

const DRY_RUN: &str = "this is a dry run";

/// Show what has changed since a task last ran, and approve exactly that plan
///
/// It asks first, but only on a terminal; in a script, pin the plan with --plan. If the record changes meanwhile, nothing is approved.
#[derive(Args)]
pub(crate) struct Approve {
    /// The JobRecord
    #[arg(value_parser = record_name)]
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
        let (cluster, stored) = read(connection, &self.record).await?;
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
        let runs = job.as_ref().map(workload).unwrap_or_default();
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

        let spent = record
            .status
            .claim
            .as_ref()
            .is_some_and(|claim| claim.plan.plan_hash == *plan && record.spec.rerun <= claim.rerun);
        let refusal = match &self.plan {
            Some(expected) if expected != plan => Some(format!("the plan is not {expected}")),
            _ if spent => Some(format!(
                "this plan has already run: to run it again, use `fencepost rerun {} -n {namespace}`",
                self.record
            )),
            _ if self.dry_run => Some(DRY_RUN.to_owned()),
            _ if self.yes || !stdin().is_terminal() || confirmed()? => None,
            _ => Some("you declined".to_owned()),
        };
        if refusal.is_none() {
            write(&cluster, &stored, json!({"approvedPlanHash": plan})).await?;
        }
        let line = refusal
            .clone()
            .map_or_else(|| Line(Tone::Good, "approved", plan.clone()), |why| Line(Tone::Bad, "unapproved", why));
        output.emit(
            &json!({"plan": plan, "runs": runs, "changes": changes, "approved": refusal.is_none(), "why": refusal}),
            [line],
        )?;
        Ok(output::exit(refusal.is_none_or(|why| why == DRY_RUN)))
    }
}

fn workload(job: &Value) -> Vec<String> {
    let pod = &job["spec"]["template"]["spec"];
    let fields = |object: &Value, names: &[&str]| {
        names.iter().filter_map(|name| Some(format!("{name} {}", object.get(name)?))).collect::<Vec<_>>().join(", ")
    };
    let containers = ["initContainers", "containers"].into_iter().filter_map(|list| pod[list].as_array()).flatten();
    let lines = containers.map(|container| fields(container, &["image", "command", "args", "securityContext"]));
    lines
        .chain([fields(pod, &["nodeName", "nodeSelector", "serviceAccountName", "hostPID"])])
        .filter(|line| !line.is_empty())
        .collect()
}

fn confirmed() -> Result<bool> {
    eprint!("Approve this plan? [y/N] ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Takes `NAME`, or `jobrecord/NAME` as `kubectl get -o name` prints it.
pub(super) fn record_name(text: &str) -> Result<String, &'static str> {
    match text.split_once('/') {
        Some((kind, name)) if kind.starts_with("jobrecord") || kind == "jrec" => object_name(name),
        _ => object_name(text),
    }
}

pub(super) async fn read(connection: &Connection, name: &str) -> Result<(Cluster, JobRecord)> {
    let (cluster, _) = connection.open().await?;
    let namespace = connection.namespace(&cluster);
    let record = cluster.record(&namespace, name).await?;
    let record = record.with_context(|| {
        format!("there is no JobRecord {name} in namespace {namespace}: `kubectl get jobrecords -A` lists them")
    })?;
    Ok((cluster, record))
}

/// Patches the spec, unless the record has changed since it was read.
pub(super) async fn write(cluster: &Cluster, record: &JobRecord, spec: Value) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": record.resource_version()}, "spec": spec}));
    let api = cluster.api::<JobRecord>(&record.namespace().unwrap_or_default());
    match api.patch(&record.name_any(), &PatchParams::default(), &patch).await.doing("update the JobRecord") {
        Err(error) if error.has_code(409) => {
            bail!("the record has changed meanwhile, so nothing was written: run this again")
        }
        written => Ok(written.map(drop)?),
    }
}
