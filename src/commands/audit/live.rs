//! Feeds an audit from the watches of a cluster.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, ensure};
use fencepost_cluster::{
    Cluster, Doing, Resolved,
    changes::{self, Watched},
};
use futures::{StreamExt, future::ready, stream};
use kube::api::ListParams;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::sleep;

use super::{Audit, survey::Survey};
use crate::{
    connection::{Connection, resolve},
    files::recordings::Recorder,
    shutdown,
    ui::{output, progress::Progress},
};

/// How many schemas are read at a time.
const LOOKUPS: usize = 8;
/// The most open files that macOS grants by default.
const OPEN_FILES: u64 = 10_240;

pub(super) async fn watch(audit: &Audit, connection: &Connection, survey: &mut Survey<'_>) -> Result<()> {
    raise_the_limit_on_open_files();
    let (cluster, _) = connection.open().await?;
    let kinds = if audit.all {
        all(&cluster, connection, survey).await?
    } else {
        named(&cluster, connection, audit, survey).await?
    };
    for kind in &kinds {
        survey.add(&kind.target(), kind.status_subresource);
    }
    survey.require_a_kind()?;
    let mut recorder = audit.record.as_deref().map(Recorder::create).transpose()?;
    let stop = shutdown::on_signal()?.child_token();
    let watches = kinds.iter().map(|kind| {
        let watch = changes::watch_until(connection.objects(&cluster, kind, true), kind.resource.clone(), stop.clone());
        watch.map(move |seen| (kind.target().to_string(), seen)).boxed()
    });
    let mut events = stream::select_all(watches);

    // The duration counts from the moment at which each kind has been listed, or has failed to be.
    let mut starting: BTreeSet<_> = kinds.iter().map(|kind| kind.target().to_string()).collect();
    let mut end = std::pin::pin!(sleep(Duration::MAX));
    let mut progress = Progress::start();
    loop {
        let next = tokio::select! {
            next = events.next() => next,
            () = &mut end, if !stop.is_cancelled() => {
                stop.cancel();
                continue;
            }
            () = output::closed(), if audit.duration.is_none() && !stop.is_cancelled() => {
                stop.cancel();
                continue;
            }
            () = progress.due() => {
                progress.report(|| survey.totals());
                continue;
            }
        };
        let Some((name, seen)) = next else { break };
        match seen {
            Watched::Event { event, .. } => {
                recorder.as_mut().map(|recorder| recorder.record(&event)).transpose()?;
                survey.take(event, None)?;
                continue;
            }
            Watched::Listed(count) if !audit.all => eprintln!("Watching {count} {name}. Ctrl-C ends the audit."),
            Watched::Listed(_) => {}
            Watched::Refused(why) => survey.skip(&name, why),
            Watched::Missed(why) => survey.miss(&name, why),
            Watched::Interrupted(why) => eprintln!("The watch of {name} was interrupted, and will go on: {why}"),
        }
        if starting.remove(&name) && starting.is_empty() {
            end.set(sleep(audit.duration.unwrap_or(Duration::MAX)));
            if audit.all {
                eprintln!("Watching {}. Ctrl-C ends the audit.", survey.extent());
            }
        }
    }
    if audit.all
        && let Err(error) = compare_kinds(&cluster, connection, &kinds, survey).await
    {
        survey.miss("new kinds", error.to_string());
    }
    Ok(())
}

/// Accounts for the kinds that were installed or removed during the audit.
async fn compare_kinds(
    cluster: &Cluster,
    connection: &Connection,
    watched: &[Resolved],
    survey: &mut Survey<'_>,
) -> Result<()> {
    let served = all(cluster, connection, survey).await?;
    let is_among = |kinds: &[Resolved], kind: &Resolved| kinds.iter().any(|other| other.target() == kind.target());
    for kind in watched.iter().filter(|kind| !is_among(&served, kind)) {
        survey.removed(&kind.target().to_string());
    }
    for kind in served.iter().filter(|kind| !is_among(watched, kind)) {
        let objects = connection.objects(cluster, kind, true).list_metadata(&ListParams::default().limit(1)).await;
        if !objects.is_ok_and(|objects| objects.items.is_empty()) {
            survey.skip(&kind.target().to_string(), "it was installed during the audit".to_owned());
        }
    }
    Ok(())
}

/// Each watch takes a connection, and a shell may allow as few as 256. Go programs raise that limit too.
fn raise_the_limit_on_open_files() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
    let current = limit.current.map(|current| current.max(wanted));
    // If it stays too low, each watch that fails says so.
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).ok();
}

/// Every kind that has a status, and that a guard could have as its target.
async fn all(cluster: &Cluster, connection: &Connection, survey: &mut Survey<'_>) -> Result<Vec<Resolved>> {
    let (mut kinds, unavailable) = cluster.watchable().await?;
    for group in unavailable {
        survey.skip(&group, "its API server is not available".to_owned());
    }
    kinds.retain(|kind| (kind.namespaced || connection.all_namespaces) && kind.target().may_be_guarded());
    let with_status = stream::iter(kinds).map(async |kind| changes::has_status(cluster, &kind).await.then_some(kind));
    Ok(with_status.buffered(LOOKUPS).filter_map(ready).collect().await)
}

async fn named(
    cluster: &Cluster,
    connection: &Connection,
    audit: &Audit,
    survey: &Survey<'_>,
) -> Result<Vec<Resolved>> {
    let mut kinds = Vec::<Resolved>::new();
    for name in &audit.resources {
        let kind = resolve(cluster, name).await?;
        let target = kind.target();
        let api = connection.objects(cluster, &kind, true);
        ensure!(target.may_be_guarded(), "no guard may have {target} as its target, so there is nothing to judge by");
        ensure!(!survey.rulebook.guards_of(&target).is_empty(), "no StatusGuard in these files targets {target}");
        api.list_metadata(&ListParams::default().limit(1)).await.doing(format!("list {target}"))?;
        if kinds.iter().all(|other| other.target() != target) {
            kinds.push(kind);
        }
    }
    Ok(kinds)
}
