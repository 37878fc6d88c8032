//! Writes to Fencepost's own kinds.

use fencepost_protocol::{
    Reason, Refusal,
    api::{JobGuard, Problem, StatusGuard},
    job::record,
};
use serde_json::Value;

use crate::{
    Webhook,
    error::ReviewError,
    guards::Kind,
    reply::Reply,
    review::{Part, Request},
};

pub(crate) fn check_guard(request: &Request<'_>) -> Result<Reply, ReviewError> {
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

pub(crate) fn clear_spec(request: &Request<'_>) -> Result<Reply, ReviewError> {
    let sent = request.sent(Part::All)?;
    let warning = "the spec of a new JobRecord is cleared: approve or rerun by updating it".to_owned();
    Ok(Reply { warnings: vec![warning], ..Reply::amend(&sent, &record::unapproved(&sent)) })
}

pub(crate) fn keep_status(webhook: &Webhook, request: &Request<'_>) -> Reply {
    let checked = record::check_status_writer(&request.user_info.username, &webhook.controller);
    checked.err().map(Reply::from).unwrap_or_default()
}
