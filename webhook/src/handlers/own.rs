//! Writes to Fencepost's own kinds, and to the CRDs that guards rely on.

use fencepost_protocol::{
    Reason, Refusal,
    guard::Problem,
    job::record,
    kinds::GuardKind,
    registration::{Admission, Served},
};

use crate::{Webhook, error::ReviewError, reply::Reply, review::Request};

pub(crate) async fn check_guard(webhook: &Webhook, request: &Request) -> Result<Reply, ReviewError> {
    let kind = GuardKind::by_resource(&request.resource.name)
        .ok_or_else(|| ReviewError::Malformed("the review is not about a guard".to_owned()))?;
    let guard = match kind.compile_stored(request.sent()?) {
        Ok(guard) => guard,
        Err(problems) => return Ok(invalid(&problems)),
    };
    // A stored guard that is invalid has no rule in force, so an edit of it counts as a create.
    let stored = request.old_object.as_ref().and_then(|stored| kind.compile_stored(stored).ok());
    let mut warnings = guard.warnings();
    let mut served = None;
    loop {
        match guard.admit(stored.as_ref(), served.as_ref()) {
            Admission::Refuse(problems) => return Ok(invalid(&problems)),
            Admission::Allow(more) => break warnings.extend(more),
            Admission::NeedsTargets => match webhook.schemas.current(guard.targets()).await {
                Ok(found) => served = Some(found),
                Err(error) => {
                    // The cause may quote the API server, and a warning is a header.
                    let cause = error.to_string().replace(char::is_control, " ");
                    break warnings
                        .push(format!("the paths were not checked, so see the guard's Ready condition: {cause}"));
                }
            },
        }
    }
    Ok(Reply { warnings, ..Reply::default() })
}

/// Warns of the rules that a CRD turns off. It never refuses.
pub(crate) fn check_crd(webhook: &Webhook, request: &Request) -> Result<Reply, ReviewError> {
    let before = request.old_object.as_ref().map(Served::of_crd);
    let after = Served::of_crd(request.sent()?);
    let guards = GuardKind::ALL.map(|kind| webhook.guards.all(kind)).concat();
    let mut warnings: Vec<_> =
        guards.iter().flat_map(|guard| guard.warnings_for_crd(&request.name, before.as_ref(), &after)).collect();
    warnings.sort();
    Ok(Reply { warnings, ..Reply::default() })
}

fn invalid(problems: &[Problem]) -> Reply {
    Refusal { reason: Reason::Invalid, message: Problem::join(problems) }.into()
}

pub(crate) fn clear_spec(request: &Request) -> Result<Reply, ReviewError> {
    let sent = request.sent()?;
    let warning = "the spec of a new JobRecord is cleared: approve or rerun by updating it".to_owned();
    Ok(Reply { warnings: vec![warning], ..Reply::amend(sent, &record::unapproved(sent)) })
}

pub(crate) fn keep_status(webhook: &Webhook, request: &Request) -> Reply {
    let checked = record::check_status_writer(&request.user_info.username, &webhook.controller);
    checked.err().map(Reply::from).unwrap_or_default()
}
