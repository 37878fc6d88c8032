//! `fencepost adopt`

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use fencepost_cluster::{Cluster, Doing};
use fencepost_protocol::job::{
    Job, Owner, Wait,
    record::{
        Record,
        spec::{Adoption, JobRecord, JobRecordSpec},
    },
};
use k8s_openapi::{api::batch::v1 as batch, jiff::Timestamp};
use kube::{Resource, ResourceExt, api::PostParams, core::Request};
use serde_json::{Value, json};

use super::record;
use crate::{
    commands::report::unready::CHECK_THE_CONTROLLER,
    connection::{Connection, object_name},
    files,
    ui::{
        confirm::{Confirmation, Consent},
        output::{self, Line, Output, Tone},
    },
};

/// How long the controller gets to write the record.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Record a plan as completed without running it, for work that was done before Fencepost came
///
/// Its JobGuard must be in force. The plan is that of the Job on the live config, which a dry run works out.
#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).args(["object", "files"]))]
pub(crate) struct Adopt {
    /// A Job in the cluster, as job/NAME, or a JobRecord for the plan that would run now
    #[arg(value_name = "job/NAME|RECORD")]
    object: Option<String>,
    /// Or Jobs that need not exist: a file, a folder, or - for standard input. Other objects are passed over
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    confirmation: Confirmation,
}

/// A plan to adopt, and the record to write it to.
struct Candidate {
    namespace: String,
    record: String,
    adoption: Adoption,
    /// The stamped Job that the plan was taken from, if there is one.
    job: Option<Job>,
}

impl Adopt {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let documents = files::read_jobs(&self.files)?;
        let (cluster, _) = connection.open().await?;
        let namespace = connection.namespace(&cluster);
        let mut candidates = Vec::new();
        if let Some(object) = &self.object {
            candidates.push(named(&cluster, &namespace, object).await?);
        }
        for document in &documents {
            let own = document.value["metadata"]["namespace"].as_str().unwrap_or(&namespace);
            let own =
                object_name(own).map_err(anyhow::Error::msg).with_context(|| document.place("metadata.namespace"))?;
            candidates.extend(of_job(&cluster, &own, &document.value).await.with_context(|| document.place(""))?);
        }
        ensure!(!candidates.is_empty(), "these files hold no Job that a JobGuard selects");
        let mut fine = true;
        for candidate in candidates {
            fine &= Box::pin(self.adopt(&cluster, candidate, output)).await?;
        }
        Ok(output::exit(fine))
    }

    async fn adopt(&self, cluster: &Cluster, candidate: Candidate, output: &Output) -> Result<bool> {
        let Candidate { namespace, record: name, adoption, job } = &candidate;
        let plan = &adoption.plan.plan_hash;
        let doubt = job.as_ref().and_then(Job::doubt);
        if output.is_text() {
            let line = Line(
                Tone::Plain,
                "plan",
                format!("{plan}, of Job {}, for JobRecord {namespace}/{name}", adoption.job_name),
            );
            output::show([line].into_iter().chain(doubt.clone().map(|doubt| Line(Tone::Doubt, "next Job", doubt))))?;
        }
        let stored = cluster.record(namespace, name).await?;
        let running = stored.as_ref().and_then(|record| record.status.as_ref()?.open_claim());
        let objection = match (job.as_ref().and_then(|job| job.stamp.waiting_for.as_ref()), running) {
            (Some(Wait::Source(source)), _) => {
                Some(format!("{source} is missing, and is part of the plan: create it first"))
            }
            (_, Some(claim)) => Some(format!("Job {} is running: wait for it to end", claim.job.job_name)),
            _ => self.confirmation.other_plan(plan),
        };
        let Consent { refusal, fine } = self.confirmation.ask("Record this plan as completed?", objection)?;
        if refusal.is_none() {
            write(cluster, &candidate, stored).await?;
        }
        let line = refusal
            .clone()
            .map_or_else(|| Line(Tone::Good, "adopted", plan.clone()), |why| Line(Tone::Bad, "not adopted", why));
        output.emit(
            &json!({"record": name, "plan": plan, "doubt": doubt, "adopted": refusal.is_none(), "why": refusal}),
            [line],
        )?;
        Ok(fine)
    }
}

/// A bare name is that of a JobRecord, or else of a Job.
async fn named(cluster: &Cluster, namespace: &str, object: &str) -> Result<Candidate> {
    let job_name = object.split_once('/').filter(|(kind, _)| ["job", "jobs", "job.batch", "jobs.batch"].contains(kind));
    let name =
        job_name.map_or_else(|| record::name(object), |(_, name)| object_name(name)).map_err(anyhow::Error::msg)?;
    if job_name.is_none()
        && let Some(stored) = cluster.record(namespace, &name).await?
        && let Some(adoption) = Adoption::of_record(&Record::from(&stored), Timestamp::now())
    {
        let job = cluster.job_named(namespace, &adoption.job_name).await?.as_ref().and_then(Job::read);
        return Ok(Candidate { namespace: namespace.to_owned(), record: name, adoption, job });
    }
    let job = cluster.job_named(namespace, &name).await?;
    let job =
        job.with_context(|| format!("there is no {object} in namespace {namespace}: give the Job's manifest with -f"))?;
    of_job(cluster, namespace, &job).await?.with_context(|| format!("no JobGuard selects Job {name}"))
}

/// Has the webhook stamp a dry run of the Job. `None` if no guard selects it.
async fn of_job(cluster: &Cluster, namespace: &str, job: &Value) -> Result<Option<Candidate>> {
    let dry_run = async |name_is_taken| {
        let body = Adoption::dry_run_of(job, name_is_taken).to_string().into_bytes();
        let request = Request::new(batch::Job::url_path(&(), Some(namespace)));
        let params = PostParams { dry_run: true, ..PostParams::default() };
        cluster.send::<Value>(request.create(&params, body)).await.doing("create the Job as a dry run")
    };
    let stamped = match dry_run(false).await {
        Err(error) if error.has_code(409) => dry_run(true).await?,
        stamped => stamped?,
    };
    // Without the key the record gets no digests of fields, and a later edit of the guard makes the next Job wait.
    let key = match cluster.hash_key().await {
        Err(error) if error.has_code(403) => None,
        key => key?.map(|key| key.for_fields(namespace)),
    };
    Ok(Job::read(&stamped).map(|mut stamped| {
        if let Some(name) = job["metadata"]["name"].as_str() {
            name.clone_into(&mut stamped.name);
        }
        let adoption = Adoption::of_job(&stamped, key.as_ref(), Timestamp::now());
        Candidate {
            namespace: namespace.to_owned(),
            record: stamped.stamp.record.clone(),
            adoption,
            job: Some(stamped),
        }
    }))
}

/// Asks the controller, and waits until it has written the record, so that a Job that is created next is skipped.
async fn write(cluster: &Cluster, candidate: &Candidate, stored: Option<JobRecord>) -> Result<()> {
    let api = cluster.api::<JobRecord>(&candidate.namespace);
    let name = &candidate.record;
    let mut record = if let Some(stored) = stored {
        stored
    } else {
        // The webhook clears the spec of a new record, so the request follows in an update.
        let mut record = JobRecord::new(name, JobRecordSpec::default());
        record.owner_references_mut().extend(candidate.job.iter().flat_map(|job| &job.owner).map(Owner::reference));
        api.create(&PostParams::default(), &record).await.doing("create the JobRecord")?
    };
    record.spec.adopt = Some(candidate.adoption.clone());
    record::unless_changed(api.replace(name, &PostParams::default(), &record).await)?;

    let started = tokio::time::Instant::now();
    while Record::from(&api.get(name).await.doing("read the JobRecord")?).pending_adoption().is_some() {
        if started.elapsed() > TIMEOUT {
            bail!(
                "the request is in spec.adopt of JobRecord {name}, but the controller has not carried it out. {CHECK_THE_CONTROLLER}"
            );
        }
        tokio::time::sleep(TIMEOUT / 200).await;
    }
    Ok(())
}
