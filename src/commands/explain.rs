//! `fencepost explain`

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use fencepost_cluster::{Cluster, Doing, Resolved, events::COMPONENT};
use fencepost_protocol::{
    api::StatusGuard,
    job::{Explanation, Job, Record},
    status::Guard,
};
use k8s_openapi::api::core::v1::Event;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::{
    connection::{self, Connection, object_name},
    output::{self, Line, Output, Tone},
};

/// Say why a Job is held, superseded or skipped, why a record is out of date, or what guards an object
#[derive(Args)]
pub(crate) struct Explain {
    /// The object, such as job/migrate, jobrecord/migrate or backup/nightly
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
        let (resolved, namespace) = (connection::resolve(&cluster, kind).await?, connection.namespace(&cluster));
        let object = json!(
            connection.objects(&cluster, &resolved, false).get(&name).await.doing(format!("read {kind}/{name}"))?
        );

        let explanation = match (resolved.target().to_string().as_str(), Job::read(&object)) {
            ("jobs.batch", Some(job)) => task(&cluster, &namespace, &job.stamp.record.clone(), Some(job)).await?,
            ("jobrecords.fencepost.dev", _) => task(&cluster, &namespace, &name, None).await?,
            _ => guarded(&cluster, &resolved, &object).await?,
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

/// Without a Job, the record's newest is explained.
async fn task(cluster: &Cluster, namespace: &str, name: &str, mut job: Option<Job>) -> Result<Explanation> {
    let record = cluster.record(namespace, name).await?.as_ref().map(Record::from).unwrap_or_default();
    if let (None, Some(latest)) = (&job, &record.status.latest) {
        job = cluster.job(namespace, &latest.job_name, &latest.job_uid).await?;
    }
    let mut explanation = Explanation { fine: true, ..Explanation::default() };
    if let Some(job) = &job {
        // Not everyone who may read a Job may read its Secrets, or the hash key.
        let live = cluster.read_config(namespace, &job.stamped_sources()).await.ok();
        explanation = Explanation::of_job(job, live.as_ref().map(|live| live.sources.as_slice()), namespace);
    }
    Ok(explanation.with_record(name, &record))
}

async fn guarded(cluster: &Cluster, resolved: &Resolved, object: &Value) -> Result<Explanation> {
    let namespace = object["metadata"]["namespace"].as_str();
    let labels = if let Some(namespace) = namespace { cluster.namespace_labels(namespace).await.ok() } else { None };
    let mut facts = Vec::new();
    for guard in cluster.all::<StatusGuard>().list(&ListParams::default()).await.doing("list StatusGuards")? {
        let applies = guard.spec.target.to_string() == resolved.target().to_string()
            && namespace.is_none_or(|namespace| cluster.may_guard(namespace));
        if applies && Guard::compile(&guard).is_ok_and(|compiled| compiled.selects(object, labels.as_ref())) {
            let rules: Vec<_> = guard.spec.rules.iter().map(|rule| rule.name.as_str()).collect();
            let ready = guard
                .status
                .iter()
                .flat_map(|status| &status.conditions)
                .map(|ready| ready.reason.as_str())
                .next()
                .unwrap_or("not registered yet");
            facts.push(format!(
                "StatusGuard {} ({:?}, {ready}) guards it, with the rules {}.",
                guard.name_any(),
                guard.spec.mode,
                rules.join(", ")
            ));
        }
    }
    if facts.is_empty() {
        facts.push("No StatusGuard selects it, and it has no stamp.".to_owned());
    }
    let about =
        format!("source={COMPONENT},involvedObject.uid={}", object["metadata"]["uid"].as_str().unwrap_or_default());
    let mut events = cluster
        .api::<Event>(namespace.unwrap_or("default"))
        .list(&ListParams::default().fields(&about))
        .await
        .doing("list Events")?
        .items;
    events.sort_by(|a, b| b.last_timestamp.cmp(&a.last_timestamp));
    let violations = events
        .iter()
        .filter_map(|event| Some(format!("{:.0}  {}", event.last_timestamp.as_ref()?.0, event.message.as_ref()?)));
    facts.extend(violations.take(10));
    let next = "If the write was stale, its writer should read again. If it was legitimate, add `unless` to the rule, or send it with --field-manager=fencepost-override.";
    Ok(Explanation {
        fine: events.is_empty(),
        facts,
        next: (!events.is_empty()).then(|| next.to_owned()).into_iter().collect(),
    })
}
