//! `fencepost audit`

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use fencepost_cluster::{Doing, Resolved};
use fencepost_protocol::{
    api::{Problem, StatusGuard},
    names,
    registration::ServedVersion,
    status::{AuditFinding, Auditor, Guard, Suggestion, Symptom},
};
use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::{
    api::ListParams,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde_json::json;

use crate::{
    connection::{Connection, describe},
    flags::duration,
    input,
    output::{self, Line, Output, Tone},
    shutdown,
};

/// Watch a resource, and report its stale writes and hot loops. Needs nothing installed, and only list and watch rights
#[derive(Args)]
pub(crate) struct Audit {
    /// The resource, named as kubectl names it
    resource: String,
    /// The guards to judge by: a file, a folder, or - [default: what `fencepost suggest` writes]
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    duration: Option<Duration>,
}

impl Audit {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let (cluster, _) = connection.open().await?;
        let (resolved, version) = describe(&cluster, &self.resource).await?;
        let (target, api) = (resolved.target(), connection.objects(&cluster, &resolved, true));
        let (mut auditor, unjudged) = Auditor::new(self.guards(&resolved, &version)?, version.status_subresource);
        api.list_metadata(&ListParams::default().limit(1)).await.doing(format!("list {target}"))?;

        let stop = shutdown::on_signal()?;
        let end = async {
            stop.run_until_cancelled(tokio::time::sleep(self.duration.unwrap_or(Duration::MAX))).await;
        };
        let mut events = std::pin::pin!(watcher(api, watcher::Config::default()).default_backoff().take_until(end));
        let (mut changes, mut lists, mut counts) = (0_u64, 0_u64, BTreeMap::<(Symptom, String), u64>::new());
        let mut unguarded = BTreeSet::new();
        while let Some(event) = events.next().await {
            let object = match event {
                Ok(Event::InitApply(object)) => object,
                Ok(Event::Apply(object)) => {
                    changes += 1;
                    object
                }
                other => {
                    lists += u64::from(matches!(other, Ok(Event::InitDone)));
                    handle_watch_event(other, &mut auditor, &target.to_string())?;
                    continue;
                }
            };
            if let Some(namespace) = &object.metadata.namespace
                && names::unguarded_namespaces(&cluster.namespace).contains(&namespace.as_str())
            {
                unguarded.insert(namespace.clone());
            }
            for found in auditor.see(json!(object), Timestamp::now()) {
                let AuditFinding { finding, object, manager, detail } = &found;
                *counts.entry((*finding, manager.clone())).or_default() += 1;
                output.emit(&found, [Line(Tone::Bad, label(*finding), format!("{object} by {manager}: {detail}"))])?;
            }
        }

        let gaps = lists.saturating_sub(1);
        let findings: Vec<_> = counts
            .iter()
            .map(|((finding, manager), count)| json!({"finding": finding, "manager": manager, "count": count}))
            .collect();
        let found = counts.values().sum::<u64>();
        let total = format!(
            "{found} findings in {changes} changes to {target}; the watch had {gaps} gaps, across which nothing is judged"
        );
        let lines = (unjudged.iter().map(|why| Line(Tone::Doubt, "not judged", why.clone())))
            .chain(unguarded.iter().map(|namespace| {
                Line(Tone::Doubt, "note", format!("{namespace} is audited, but no guard can enforce a rule there"))
            }))
            .chain([Line(if found == 0 { Tone::Good } else { Tone::Bad }, "summary", total)])
            .chain(counts.iter().map(|((finding, manager), count)| {
                Line(Tone::Plain, "", format!("{} by {manager}: {count}", label(*finding)))
            }));
        let summary = json!({
            "changes": changes, "gaps": gaps, "findings": findings, "notJudged": unjudged,
            "unguardedNamespaces": unguarded,
        });
        output.emit(&json!({"summary": summary}), lines)?;
        Ok(output::exit(found == 0))
    }

    fn guards(&self, resolved: &Resolved, version: &ServedVersion) -> Result<Vec<Guard>> {
        let target = resolved.target();
        if self.files.is_empty() {
            let guard: StatusGuard = serde_json::from_value(Suggestion::from_schema(&target, version).manifest())?;
            return Ok(vec![Guard::compile(&guard).map_err(|problems| anyhow!(Problem::join(&problems)))?]);
        }
        let documents = input::read(&self.files)?;
        let mut guards = documents
            .iter()
            .filter(|document| document.value["kind"] == "StatusGuard")
            .map(input::Document::status_guard)
            .collect::<Result<Vec<_>>>()?;
        guards.retain(|guard| guard.spec().target.to_string() == target.to_string());
        ensure!(!guards.is_empty(), "no StatusGuard in these files targets {target}");
        Ok(guards)
    }
}

/// Handles the events that bring no new version of an object. Progress goes to standard error.
fn handle_watch_event(
    event: Result<Event<kube::api::DynamicObject>, watcher::Error>,
    auditor: &mut Auditor,
    target: &str,
) -> Result<()> {
    match event {
        Ok(Event::Init) => auditor.forget_all(),
        Ok(Event::InitDone) => eprintln!("Watching {} {target}. Ctrl-C ends the audit.", auditor.count()),
        Ok(Event::Delete(object)) => auditor.forget(&json!(object)),
        Ok(Event::Apply(_) | Event::InitApply(_)) => {}
        Err(watcher::Error::WatchStartFailed(kube::Error::Api(status)) | watcher::Error::WatchError(status))
            if status.code == 403 =>
        {
            bail!("cannot watch {target}: {}", status.message)
        }
        Err(_) => eprintln!("The watch was interrupted, and will go on."),
    }
    Ok(())
}

fn label(finding: Symptom) -> &'static str {
    match finding {
        Symptom::StaleWrite => "stale write",
        Symptom::HotLoop => "hot loop",
    }
}
