//! `fencepost doctor`

mod stuck;

use std::{
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use clap::Args;
use fencepost_cluster::{Cluster, Doing, list};
use fencepost_controller::Authority;
use fencepost_protocol::{
    child::spec::ChildGuard,
    job::{describe, record::spec::JobRecord, spec::JobGuard},
    kinds::{GuardKind, crds},
    names,
    registration::OptIn,
};
use fencepost_webhook::Webhook;
use k8s_openapi::{
    api::{apps::v1::Deployment, batch::v1 as batch, core::v1::Secret},
    jiff::Timestamp,
};
use kube::{
    ResourceExt,
    api::{ListParams, PostParams},
    core::DeserializeGuard,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::report::{live, scope::Scope};
use crate::{
    commands::report::unready::{CHECK_THE_CONTROLLER, Unready},
    connection::Connection,
    files::rulebook,
    ui::output::{self, Line, Output, Tone},
};

const REINSTALL: &str = "Install again: `helm upgrade --install`, or `fencepost manifests | kubectl apply -f -`.";
const EXPIRY_WARNING: Duration = Duration::from_hours(7 * 24);

/// Check the whole chain, from the API server to stuck Jobs, and give the fix for each finding
#[derive(Args)]
pub(crate) struct Doctor {
    /// How long a Job may wait for the controller before it counts as stuck
    #[arg(long, default_value = "1m", value_parser = crate::ui::duration::duration, value_name = "DURATION")]
    stuck_after: Duration,
}

#[derive(Serialize)]
struct DoctorFinding {
    problem: String,
    fix: String,
    /// Whether it makes the checks after it pointless.
    #[serde(skip)]
    stops_everything: bool,
    /// Whether it may well be as the admin wants it. It then leaves the exit code alone.
    #[serde(skip)]
    is_note: bool,
}

fn finding(problem: String, fix: &str) -> DoctorFinding {
    DoctorFinding { problem, fix: fix.to_owned(), stops_everything: true, is_note: false }
}

type Findings = fencepost_cluster::Result<Vec<DoctorFinding>>;

impl Doctor {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let (cluster, _) = connection.open().await?;
        let installed = installation(&cluster).await;
        // If the installation is broken, the other checks would only report its symptoms.
        let is_usable = installed.as_ref().is_ok_and(|found| found.iter().all(|finding| !finding.stops_everything));
        let mut checks = vec![("installation", installed)];
        if is_usable {
            let (webhook, certificates, pods, guards, jobs) = tokio::join!(
                webhook(&cluster),
                certificates(&cluster),
                pods(&cluster),
                guards(&cluster),
                jobs(&cluster, self.stuck_after)
            );
            checks.extend([
                ("the API server reaches the webhook", webhook),
                ("certificates and key", certificates),
                ("pods and their RBAC", pods),
                ("guards", guards),
                ("Jobs", jobs),
            ]);
        }
        let mut lines = Vec::new();
        let mut report = Vec::new();
        let mut fine = true;
        for (check, result) in checks {
            let findings =
                result.unwrap_or_else(|error| vec![finding(error.to_string(), "Run doctor as a cluster admin.")]);
            let (notes, findings): (Vec<_>, Vec<_>) = findings.into_iter().partition(|finding| finding.is_note);
            let notes: Vec<_> = notes.iter().map(|note| format!("{}. {}", note.problem, note.fix)).collect();
            fine &= findings.is_empty();
            if findings.is_empty() {
                lines.push(Line(Tone::Good, "ok", check.to_owned()));
            }
            lines.extend(findings.iter().flat_map(|it| {
                [
                    Line(Tone::Bad, "problem", format!("{check}: {}", it.problem)),
                    Line(Tone::Doubt, "fix", it.fix.clone()),
                ]
            }));
            lines.extend(notes.iter().map(|note| Line(Tone::Doubt, "note", note.clone())));
            report.push(json!({"check": check, "findings": findings, "notes": notes}));
        }
        output.emit(&report, lines)?;
        Ok(output::exit(fine))
    }
}

/// The CA bundle of each configuration: `None` if the configuration is missing, and empty if it has no entries.
async fn ca_bundles(cluster: &Cluster) -> fencepost_cluster::Result<[(&'static str, Option<Vec<u8>>); 2]> {
    let bundle = |entries: Vec<Value>| {
        let encoded = entries.iter().find_map(|entry| entry["clientConfig"]["caBundle"].as_str());
        data_encoding::BASE64.decode(encoded.unwrap_or_default().as_bytes()).unwrap_or_default()
    };
    let [mutating, validating] = live::entries(cluster).await?;
    Ok([("Mutating", mutating.map(bundle)), ("Validating", validating.map(bundle))])
}

async fn installation(cluster: &Cluster) -> Findings {
    let mut findings = Vec::new();
    for name in crds().iter().map(ResourceExt::name_any) {
        if cluster.resolve(&name).await?.is_empty() {
            // Halfway through an upgrade, the other kinds work without the CRD of a newer one.
            let stops_everything = !name.starts_with("childguards.");
            findings
                .push(DoctorFinding { stops_everything, ..finding(format!("the CRD {name} is missing"), REINSTALL) });
        }
    }
    for (phase, bundle) in ca_bundles(cluster).await? {
        let (state, fix) = match bundle {
            None => ("missing", REINSTALL),
            Some(bundle) if bundle.is_empty() => ("empty", CHECK_THE_CONTROLLER),
            Some(_) => continue,
        };
        findings.push(finding(format!("the {phase}WebhookConfiguration is {state}, so nothing is guarded"), fix));
    }
    Ok(findings)
}

/// Creates, as a dry run, a guard that fits the CRD's schema but is invalid. Only the webhook can answer it with 422.
async fn webhook(cluster: &Cluster) -> Findings {
    let spec = serde_json::from_value(json!({"mode": "Audit", "owner": {"kind": "probe"}}))
        .map_err(kube::Error::SerdeError)
        .doing("build a probe")?;
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let fix = "Check that the webhook's pods are ready, and that no firewall or NetworkPolicy keeps the API server from their port 10250. \
               To unblock writes at once, run `fencepost cleanup`.";
    let probe = JobGuard::new("fencepost-doctor", spec);
    match cluster.all().create(&params, &probe).await.doing("send a dry run through the webhook") {
        Err(error) if error.has_code(422) => Ok(Vec::new()),
        Err(error) if error.has_code(403) => Err(error),
        Err(error) => Ok(vec![finding(error.to_string(), fix)]),
        Ok(_) => Ok(vec![finding(
            "the API server admitted an invalid guard without asking the webhook".to_owned(),
            CHECK_THE_CONTROLLER,
        )]),
    }
}

async fn certificates(cluster: &Cluster) -> Findings {
    let secrets = cluster.api::<Secret>(&cluster.namespace);
    let tls = secrets
        .get_opt(names::TLS_SECRET)
        .await
        .doing("read the serving certificate")?
        .and_then(|secret| secret.data?.remove(fencepost_certs::CERT_FIELD));
    let [(_, ca), _] = ca_bundles(cluster).await?;
    let mut findings = Vec::new();
    for (what, pem) in [("the CA", ca), ("the serving certificate", tls.map(|pem| pem.0))] {
        let expiring = pem.is_some_and(|pem| {
            fencepost_certs::expiry(&pem).is_none_or(|end| end < SystemTime::now() + EXPIRY_WARNING)
        });
        let fix = format!(
            "Renew it. If the controller issues it, check that it runs, and delete the Secret {}.",
            names::TLS_SECRET
        );
        if expiring {
            findings.push(finding(format!("{what} is unreadable, or expires within a week"), &fix));
        }
    }
    let key = secrets.get_metadata_opt(names::KEY_SECRET).await.doing("look for the hash key")?;
    let fix = "Restore it from a backup, or let the controller make a new one. If Fencepost is elsewhere, give --fencepost-namespace.";
    if key.is_none() {
        findings.push(finding(format!("the Secret {}/{} is missing", cluster.namespace, names::KEY_SECRET), fix));
    }
    Ok(findings)
}

/// Checks the replicas and the RBAC of both Deployments. `run --local` has neither.
async fn pods(cluster: &Cluster) -> Findings {
    let namespace = &cluster.namespace;
    // The chart grants the rights of a controller that issues the certificate. They depend on no host or lifetime.
    let lifetimes = fencepost_certs::Lifetimes { ca: std::time::Duration::MAX, leaf: std::time::Duration::MAX };
    let authority = Authority::Own { host: String::new(), lifetimes };
    let mut findings = Vec::new();
    let mut missing = Vec::new();
    for (name, permissions) in [
        (names::WEBHOOK, Webhook::permissions(namespace, Some(names::TLS_SECRET))),
        (names::CONTROLLER, fencepost_controller::permissions(namespace, &authority)),
    ] {
        let Some(deployment) =
            cluster.api::<Deployment>(namespace).get_opt(name).await.doing("read Fencepost's Deployments")?
        else {
            missing.push(name);
            continue;
        };
        let ready = deployment.status.and_then(|status| status.ready_replicas).unwrap_or_default();
        let wanted = deployment.spec.and_then(|spec| spec.replicas).unwrap_or(1).max(1);
        let fix =
            format!("See `kubectl describe pods -n {namespace}` and `kubectl logs deploy/{name} -n {namespace}`.");
        if ready < wanted {
            findings.push(finding(format!("{name} has {ready} of {wanted} pods ready"), &fix));
        }
        let account = fencepost_protocol::User::service_account(namespace, name);
        for permission in permissions {
            if !cluster.allows(&account, &permission).await? {
                findings.push(finding(format!("{name} may not {permission}"), REINSTALL));
            }
        }
    }
    match missing[..] {
        [] => {}
        [name] => findings.push(finding(format!("the Deployment {namespace}/{name} is missing"), REINSTALL)),
        _ => {
            let problem = format!("{namespace} has no Deployment of Fencepost, so no pod was checked");
            findings
                .push(DoctorFinding { is_note: true, ..finding(problem, "That is expected with `fencepost run`.") });
        }
    }
    Ok(findings)
}

async fn guards(cluster: &Cluster) -> Findings {
    let mut findings = Vec::new();
    for kind in GuardKind::ALL {
        for guard in live::guards(cluster, kind).await? {
            findings.extend(check_guard(cluster, &guard).await);
            let tasks = live::tasks(cluster, &kind.resource().kind, &guard).await?.unwrap_or_default();
            findings.extend(tasks.findings.into_iter().map(|it| finding(it.problem, &it.fix)));
            if kind == GuardKind::Child && Unready::of(&guard).is_none() {
                findings.extend(check_rights(cluster, &guard).await?);
            }
        }
    }
    Ok(findings)
}

/// The Ready condition goes by the controller's rights, and it is the webhook that reads.
async fn check_rights(cluster: &Cluster, stored: &Value) -> Findings {
    let Ok(guard) = ChildGuard::deserialize(stored) else { return Ok(Vec::new()) };
    let name = guard.name_any();
    let describe = |OptIn { verb, target, fix, .. }| {
        finding(format!("ChildGuard {name} cannot judge, because the webhook may not {verb} {target}"), &fix)
    };
    Ok(live::lacking_rights(cluster, &guard).await?.into_iter().map(describe).collect())
}

async fn check_guard(cluster: &Cluster, guard: &Value) -> Option<DoctorFinding> {
    let kind = guard["kind"].as_str()?;
    let name = guard["metadata"]["name"].as_str()?;
    let scope = Scope::of(guard);
    let note = |problem, fix: &str| DoctorFinding { is_note: true, ..finding(problem, fix) };
    match Unready::of(guard) {
        // Admins apply all the ready guards, whichever operators they run. Any other target may be misspelt.
        Some(unready) if unready.reason == "TargetNotServed" && awaits_its_operator(cluster, scope.as_ref()).await => {
            Some(note(
                format!("{kind} {name} is idle, because {} is not installed", scope?.target),
                "It starts once that is.",
            ))
        }
        Some(unready) => Some(finding(unready.problem, &unready.fix)),
        None => {
            let scope = scope?;
            let selection = match live::selection(cluster, &scope).await {
                Ok(selection) => selection.filter(|selection| selection.existing > 0)?,
                Err(error) => {
                    let fix = "Run doctor as a cluster admin, and check that the target's API is available.";
                    return Some(finding(format!("what {kind} {name} selects is unknown: {error:#}"), fix));
                }
            };
            let problem = format!("{kind} {name} selects nothing now, because {}", selection.why_empty(&scope.target)?);
            Some(note(problem, &format!("See `fencepost report {}/{name}`.", kind.to_lowercase())))
        }
    }
}

/// Whether a ready guard has this target, and the cluster does not have it in any version.
async fn awaits_its_operator(cluster: &Cluster, scope: Option<&Scope>) -> bool {
    let Some(Scope { target, .. }) = scope else { return false };
    rulebook::ready_guards().is_ok_and(|ready| ready.iter().any(|guard| rulebook::is_for(guard, target)))
        && cluster.resolve(&target.to_string()).await.is_ok_and(|found| found.is_empty())
}

async fn jobs(cluster: &Cluster, stuck_after: Duration) -> Findings {
    let check = |job: batch::Job| {
        if !cluster.may_guard(&job.namespace()?) {
            return None;
        }
        stuck::check(&job, Timestamp::now(), stuck_after).map(|(problem, fix)| finding(problem, &fix))
    };
    let stamped = ListParams::default().labels(names::CONFIG_HASH);
    let mut findings = list::filter_map(&cluster.all(), stamped, check).await.doing("list stamped Jobs")?;
    let unreadable = |record: DeserializeGuard<JobRecord>| {
        let name = format!("{}/{}", record.namespace()?, record.name_any());
        let [problem, fix] = describe::unreadable_record(&name, &record.0.err()?.error);
        Some(finding(problem, &fix))
    };
    findings
        .extend(list::filter_map(&cluster.all(), ListParams::default(), unreadable).await.doing("list JobRecords")?);
    Ok(findings)
}
