//! `fencepost explain`

mod children;
pub(crate) mod explanation;
pub(crate) mod object;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use fencepost_cluster::{Cluster, Doing, Resolved, events::COMPONENT, list};
use fencepost_protocol::{
    job::{
        Job, Stamp,
        record::{Record, spec::JobRecord},
    },
    kinds::GuardKind,
};
use k8s_openapi::{api::core::v1::Event, jiff::Timestamp};
use kube::{api::ListParams, core::DeserializeGuard};
use serde_json::{Value, json};

use self::{explanation::Explanation, object::Subject};
use super::report::{
    self, live,
    verdict::{Advice, Verdict},
};
use crate::{
    connection::{self, Connection, object_name},
    ui::output::{self, Line, Output, Tone},
};

/// Say why a Job is held, superseded or skipped, why a record is out of date, what guards an object, or what a
/// guard has flagged
#[derive(Args)]
pub(crate) struct Explain {
    /// The object, such as job/migrate, jobrecord/migrate, backup/nightly, pvc/data-db-0 or childguard/volumes
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// The name, if it is not in the first argument
    name: Option<String>,
}

impl Explain {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let parts = self.object.split_once('/').or(self.name.as_deref().map(|name| (self.object.as_str(), name)));
        let (kind, name) = parts.context("name the object as KIND/NAME, such as job/migrate")?;
        let name = object_name(name).map_err(anyhow::Error::msg)?;
        let (cluster, _) = connection.open().await?;
        let resolved = connection::resolve(&cluster, kind).await?;
        let namespace = connection.namespace(&cluster);
        let object = json!(
            connection.objects(&cluster, &resolved, false).get(&name).await.doing(format!("read {kind}/{name}"))?
        );

        let explanation = match (resolved.target().to_string().as_str(), Job::read(&object)) {
            ("jobs.batch", Some(job)) => {
                explain_task(&cluster, &namespace, &job.stamp.record.clone(), Some(job)).await?
            }
            ("jobs.batch", None) if Stamp::is_on(&object["metadata"]) => Explanation::of_unreadable_job(&name),
            ("jobrecords.fencepost.dev", _) => explain_task(&cluster, &namespace, &name, None).await?,
            ("statusguards.fencepost.dev" | "jobguards.fencepost.dev", _) => {
                explain_guard(&cluster, &resolved.resource.kind, &object).await
            }
            ("childguards.fencepost.dev", _) => {
                let mut explanation = children::explain_guard(&cluster, &object).await?;
                let mut report = explain_guard(&cluster, &resolved.resource.kind, &object).await;
                explanation.fine &= report.fine;
                explanation.facts.extend(report.facts.split_off(1));
                if explanation.next.is_empty() {
                    explanation.next = report.next;
                }
                explanation
            }
            _ => explain_object(&cluster, &resolved, &object).await?,
        };
        let tone = if explanation.fine { Tone::Good } else { Tone::Bad };
        let facts = explanation
            .facts
            .iter()
            .enumerate()
            .map(|(index, fact)| Line(tone, if index == 0 { "state" } else { "" }, fact.clone()));
        output.emit(
            &explanation,
            facts.chain(explanation.next.iter().map(|next| Line(Tone::Doubt, "next", next.clone()))),
        )?;
        Ok(output::exit(explanation.fine))
    }
}

/// Explains a Job and the JobRecord `name`. If no Job is given, it explains the record's latest Job.
async fn explain_task(cluster: &Cluster, namespace: &str, name: &str, mut job: Option<Job>) -> Result<Explanation> {
    let stored = cluster.api::<DeserializeGuard<JobRecord>>(namespace).get_opt(name).await;
    let stored = stored.doing(format_args!("read JobRecord {namespace}/{name}"))?;
    let stored = stored
        .map(|record| record.0.map(|it| Box::new(Record::from(&it))).map_err(|invalid| invalid.error))
        .transpose();
    let record = stored.clone().ok().flatten().unwrap_or_default();
    if let (None, Some(latest)) = (&job, &record.status.latest) {
        job = cluster.job(namespace, &latest.job_name, &latest.job_uid).await?;
    }
    let mut explanation = Explanation { fine: true, ..Explanation::default() };
    if let Some(job) = &job {
        // Not everyone who may read a Job may read its Secrets, or the hash key.
        let live = cluster.read_config(namespace, &job.stamped_sources()).await.ok();
        explanation = Explanation::of_job(job, live.as_ref().map(|live| live.sources.as_slice()), namespace);
    }
    Ok(match stored {
        Ok(_) => explanation.with_record(name, &record),
        Err(error) => explanation.with_unreadable_record(name, &error),
    })
}

/// Explains any other object, from the guards that select it and the Events about its violations.
async fn explain_object(cluster: &Cluster, resolved: &Resolved, object: &Value) -> Result<Explanation> {
    let namespace = object["metadata"]["namespace"].as_str();
    let labels = if let Some(namespace) = namespace { cluster.namespace_labels(namespace).await.ok() } else { None };
    let subject = Subject {
        object,
        resource: &resolved.target(),
        namespace_labels: labels.as_ref(),
        fencepost_namespace: &cluster.namespace,
    };
    let mut guards = Vec::new();
    let mut faults = Vec::new();
    for stored in live::guards(cluster, GuardKind::Status).await?.iter().filter(|guard| subject.is_selected_by(guard)) {
        match subject.describe(stored) {
            Ok(guard) => guards.push(guard),
            Err(fault) => faults.push(fault),
        }
    }

    let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
    let about_it = ListParams::default().fields(&format!("source={COMPONENT},involvedObject.uid={uid}"));
    // Events about a cluster-scoped object are kept in the namespace `default`.
    let events = cluster.api::<Event>(namespace.unwrap_or("default"));
    let events = list::filter_map(&events, about_it, Some).await.doing("list Events")?;
    let mut explanation = Explanation::of_object(&guards, faults, events);
    let as_child = children::explain_child(cluster, &subject).await?;
    explanation.fine &= as_child.fine;
    explanation.facts.splice(..0, as_child.facts);
    Ok(explanation)
}

/// Gives the same as `report` does.
async fn explain_guard(cluster: &Cluster, kind: &str, guard: &Value) -> Explanation {
    let look = live::at_guard(cluster, kind, guard, &live::server_counts(cluster).await).await;
    let advice = Advice::new(kind, guard, look, report::DEFAULTS, Timestamp::now());
    let facts = report::lines(&advice).into_iter().filter(|Line(_, label, _)| *label != "next");
    Explanation {
        fine: matches!(advice.verdict, Verdict::TooEarly | Verdict::ReadyToEnforce),
        facts: facts.map(|Line(_, label, text)| format!("{label:<8}{text}")).collect(),
        next: advice.next,
    }
}
