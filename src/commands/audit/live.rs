//! Feeds an audit from the watches of a cluster.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail, ensure};
use fencepost_cluster::{Cluster, Doing, Resolved};
use futures::{StreamExt, future::ready, stream};
use kube::api::ListParams;

use super::{Audit, survey::Survey};
use crate::{
    connection::{Connection, resolve},
    progress::Progress,
    recordings::Recorder,
    shutdown,
    watches::{self, Watched},
};

/// How many schemas are read at a time.
const LOOKUPS: usize = 8;

pub(super) async fn watch(audit: &Audit, connection: &Connection, survey: &mut Survey<'_>) -> Result<()> {
    let (cluster, _) = connection.open().await?;
    let kinds = if audit.all {
        all(&cluster, connection, survey).await?
    } else {
        named(&cluster, connection, audit, survey).await?
    };
    let mut recorder = audit.record.as_deref().map(Recorder::create).transpose()?;
    let watches = kinds.iter().map(|kind| {
        survey.add(&kind.target(), kind.status_subresource);
        let watch = watches::watch(connection.objects(&cluster, kind, true), kind.resource.clone());
        watch.map(move |seen| (kind.target(), seen)).boxed()
    });
    let stop = shutdown::on_signal()?;
    let end = stop.run_until_cancelled(tokio::time::sleep(audit.duration.unwrap_or(Duration::MAX)));
    let mut events = std::pin::pin!(stream::select_all(watches).take_until(end));

    let mut unlisted: BTreeSet<_> = kinds.iter().map(|kind| kind.target().to_string()).collect();
    let (mut progress, mut is_announced) = (Progress::start(), false);
    loop {
        let next = tokio::select! {
            next = events.next() => next,
            () = progress.due() => {
                progress.report(|| survey.totals());
                continue;
            }
        };
        let Some((target, seen)) = next else { break };
        let name = target.to_string();
        match seen {
            Watched::Event { event, .. } => {
                recorder.as_mut().map(|recorder| recorder.record(&event)).transpose()?;
                survey.take(event, None)?;
                continue;
            }
            Watched::Listed(count) if !audit.all => eprintln!("Watching {count} {name}. Ctrl-C ends the audit."),
            Watched::Listed(_) => {}
            Watched::Refused(why) if !audit.all => bail!("cannot watch {name}: {why}"),
            Watched::Refused(why) => survey.skip(&name, why),
            Watched::Interrupted(why) => {
                eprintln!(
                    "The watch of {name} was interrupted, and will go on: {}",
                    why.replace(char::is_control, " ")
                );
                continue;
            }
        }
        unlisted.remove(&name);
        if audit.all && unlisted.is_empty() && !std::mem::replace(&mut is_announced, true) {
            eprintln!("Watching {}. Ctrl-C ends the audit.", survey.extent());
        }
    }
    for name in unlisted {
        survey.skip(&name, "the API server gave no list in time".to_owned());
    }
    survey.require_a_kind()
}

/// Every kind that has a status, and that a guard could have as its target.
async fn all(cluster: &Cluster, connection: &Connection, survey: &mut Survey<'_>) -> Result<Vec<Resolved>> {
    let (mut kinds, unavailable) = cluster.watchable().await?;
    for group in unavailable {
        survey.skip(&group, "its API server is not available".to_owned());
    }
    kinds.retain(|kind| (kind.namespaced || connection.all_namespaces) && kind.target().may_be_guarded());
    let with_status = stream::iter(kinds).map(async |kind| watches::has_status(cluster, &kind).await.then_some(kind));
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
        let (target, api) = (kind.target(), connection.objects(cluster, &kind, true));
        ensure!(target.may_be_guarded(), "no guard may have {target} as its target, so there is nothing to judge by");
        ensure!(!survey.rulebook.guards_of(&target).is_empty(), "no StatusGuard in these files targets {target}");
        api.list_metadata(&ListParams::default().limit(1)).await.doing(format!("list {target}"))?;
        if kinds.iter().all(|other| other.target() != target) {
            kinds.push(kind);
        }
    }
    Ok(kinds)
}
