//! Writes to Fencepost's own kinds.

use fencepost_protocol::{
    Reason, Refusal,
    api::{JobGuard, JobRecordSpec, Problem, StatusGuard},
};
use serde_json::{Value, json};

use crate::{
    Webhook,
    guards::Kind,
    reply::{Reply, Trouble},
    review::{Part, Request},
};

pub(crate) fn check_guard(request: &Request<'_>) -> Result<Reply, Trouble> {
    let sent = request.sent(Part::All)?;
    let problems =
        if request.resource.name == "jobguards" { problems::<JobGuard>(sent) } else { problems::<StatusGuard>(sent) };
    Ok(problems.map(|message| Refusal { reason: Reason::Invalid, message }.into()).unwrap_or_default())
}

fn problems<K: Kind>(guard: Value) -> Option<String> {
    match serde_json::from_value::<K>(guard) {
        Ok(guard) => guard.compile().err().as_deref().map(Problem::join),
        Err(error) => Some(error.to_string()),
    }
}

/// The right to create a record, or to restore one from a backup, is not the right to approve.
pub(crate) fn clear_spec(request: &Request<'_>) -> Result<Reply, Trouble> {
    let sent = request.sent(Part::All)?;
    let mut cleared = sent.clone();
    cleared["spec"] = json!(JobRecordSpec::default());
    let warning = "the spec of a new JobRecord is cleared: approve or rerun by updating it".to_owned();
    Ok(Reply { warnings: vec![warning], ..Reply::amend(&sent, &cleared) })
}

pub(crate) fn keep_status(webhook: &Webhook, request: &Request<'_>) -> Reply {
    if request.user_info.username == webhook.controller {
        return Reply::default();
    }
    let message =
        "only Fencepost's controller writes a JobRecord's status. To permit another run, raise spec.rerun.".to_owned();
    Refusal { reason: Reason::Forbidden, message }.into()
}
