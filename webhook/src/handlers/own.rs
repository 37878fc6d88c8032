//! Writes to Fencepost's own kinds.

use fencepost_protocol::{
    Reason, Refusal,
    api::{Problem, StatusGuard},
    job::record,
    kinds,
    status::Guard,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Webhook,
    error::ReviewError,
    reply::Reply,
    review::{Part, Request},
};

pub(crate) async fn check_guard(webhook: &Webhook, request: &Request<'_>) -> Result<Reply, ReviewError> {
    let kind = kinds::by_resource(&request.resource.name)
        .ok_or_else(|| ReviewError::Malformed("the review is not about a guard".to_owned()))?;
    let sent = request.sent(Part::All)?;
    let mut warnings = match kind.compile_stored(&sent) {
        Ok(guard) => guard.warnings(),
        Err(problems) => return Ok(invalid(&problems)),
    };
    if request.kind.name == "StatusGuard" {
        match check_rules(webhook, request.stored(Part::All)?.as_ref(), &sent).await {
            Ok(more) => warnings.extend(more),
            Err(problems) => return Ok(invalid(&problems)),
        }
    }
    Ok(Reply { warnings, ..Reply::default() })
}

/// Refuses a StatusGuard's new rule that can never be violated, and an edit that would turn a rule off. Otherwise it
/// returns the warnings.
async fn check_rules(webhook: &Webhook, stored: Option<&Value>, sent: &Value) -> Result<Vec<String>, Vec<Problem>> {
    let compile = |object: &Value| Guard::compile(&StatusGuard::deserialize(object).ok()?).ok();
    let (old, Some(new)) = (stored.and_then(compile), compile(sent)) else { return Ok(Vec::new()) };
    new.check_can_fire(old.as_ref())?;
    // A new guard turns nothing off, and may come before its CRD. Nor has a stored one that is invalid any rule in force.
    let Some(old) = old.filter(|old| new.may_fit_differently(old)) else { return Ok(Vec::new()) };
    let target = &new.spec().target;
    match webhook.schemas.current(target).await {
        Ok(served) => new.check_edit(&old, &served),
        Err(error) => {
            // The cause may quote the API server, and a warning is a header.
            let cause = error.to_string().replace(char::is_control, " ");
            Ok(vec![format!(
                "the paths were not checked against {target}, so see the guard's Ready condition: {cause}"
            )])
        }
    }
}

fn invalid(problems: &[Problem]) -> Reply {
    Refusal { reason: Reason::Invalid, message: Problem::join(problems) }.into()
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
