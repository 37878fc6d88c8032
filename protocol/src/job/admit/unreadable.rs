//! What becomes of an update to a Job whose stamp this version cannot read, as after a rollback.
//!
//! It goes by the few annotations that hold plain words. A hold stays, and the stored failure policy decides the rest.

use serde_json::Value;

use super::{
    answer::{Admitted, Stop, message, refuse},
    status,
};
use crate::{
    guard::FailurePolicy,
    job::{
        Progress, Suspender, kueue,
        stamp::{self, word},
    },
    json,
    names::stamp as key,
};

const CAUSE: &str = "this version of Fencepost cannot read the Job's stamp";
const FIX: &str = "Install the version that stamped it, or create the Job again";

pub(super) fn update(stored: &Value, sent: &Value, on_status: bool) -> Result<Admitted, Stop> {
    let text = |key| stored["metadata"]["annotations"][key].as_str();
    let guard = text(key::GUARD).unwrap_or_default();
    let mut object = sent.clone();
    stamp::copy(stored, &mut object);

    let at_zero = text(key::PARALLELISM).is_some() && stored["spec"]["parallelism"] == 0;
    let suspended_by_us = text(key::SUSPENDED_BY).and_then(word) == Some(Suspender::Fencepost);
    let is_held = at_zero || suspended_by_us || text(key::WAITING_FOR).is_some();
    let is_strict = is_held || text(key::FAILURE_POLICY).and_then(word) != Some(FailurePolicy::Ignore);
    let [before, after] = [stored, sent].map(|job| Progress::of(&stored["spec"], &job["status"]));

    let matters = if on_status {
        let succeeds = after.shows_success() && !before.shows_success() && text(key::VERDICT).is_none();
        if succeeds && is_strict {
            return Err(refuse(guard, &format!("this success cannot be judged, because {CAUSE}. {FIX}")));
        }
        if at_zero && after.finished_at().is_none() {
            status::hide_start(&stored["status"], &mut object);
        }
        succeeds
    } else {
        let resumes = stored["spec"]["suspend"] == true && sent["spec"]["suspend"] != true;
        if resumes && is_strict && !at_zero {
            json::put(&mut object, &["spec", "suspend"], Some(true.into()));
        }
        if at_zero {
            json::put(&mut object, &["spec", "parallelism"], Some(0.into()));
        }
        if text(key::QUEUE_NAME).is_some() && stored["metadata"]["labels"][kueue::QUEUE_LABEL].is_null() {
            json::put(&mut object, &["metadata", "labels", kueue::QUEUE_LABEL], None);
        }
        resumes || is_held
    };
    let consequence = if is_strict { "the Job may not start" } else { "this write was not judged" };
    let warnings = Vec::from_iter(matters.then(|| message(guard, &format!("{consequence}, because {CAUSE}. {FIX}"))));
    Ok(Admitted { object, warnings, mode: text(key::MODE).and_then(word) })
}
