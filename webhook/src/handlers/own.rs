//! Writes to Fencepost's own kinds.

use fencepost_protocol::{Reason, Refusal, api::Problem, job::record, kinds};

use crate::{
    Webhook,
    error::ReviewError,
    reply::Reply,
    review::{Part, Request},
};

pub(crate) fn check_guard(request: &Request<'_>) -> Result<Reply, ReviewError> {
    let kind = kinds::by_resource(&request.resource.name)
        .ok_or_else(|| ReviewError::Malformed("the review is not about a guard".to_owned()))?;
    Ok(match kind.compile_stored(&request.sent(Part::All)?) {
        Ok(guard) => Reply { warnings: guard.warnings(), ..Reply::default() },
        Err(problems) => Refusal { reason: Reason::Invalid, message: Problem::join(&problems) }.into(),
    })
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
