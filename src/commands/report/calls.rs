//! The API server's own count of the writes that a guard has seen, from its `/metrics`.

use std::collections::BTreeMap;

use fencepost_protocol::names;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

const CLEARED: &str = "apiserver_admission_match_condition_exclusions_total{";
const SENT: &str = "apiserver_admission_webhook_request_total{";
const FAILED_OPEN: &str = "apiserver_admission_webhook_fail_open_count{";
const REJECTED: &str = "apiserver_admission_webhook_rejection_count{";
const STARTED: &str = "process_start_time_seconds ";

/// What one API server has counted since it started.
#[derive(Debug, Default)]
pub(crate) struct ServerCounts {
    started: Timestamp,
    /// The counts by guard, by the kind of entry, and by whether that is a mutating one.
    entries: BTreeMap<(String, String, bool), EntryCounts>,
}

#[derive(Clone, Copy, Debug, Default)]
struct EntryCounts {
    cleared: u64,
    /// It includes the calls that failed.
    sent: u64,
    failed_open: u64,
    failed_closed: u64,
}

/// The writes that one guard has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Calls {
    /// The writes that its pre-filter found healthy.
    pub(crate) cleared: u64,
    /// The writes that the webhook answered.
    pub(crate) reviewed: u64,
    /// The writes that the API server let through because its call to the webhook failed.
    pub(crate) unjudged: u64,
    /// When the API server began to count.
    pub(crate) since: Timestamp,
}

impl ServerCounts {
    /// Reads Prometheus' text format.
    pub(crate) fn parse(metrics: &str) -> Self {
        let mut counts = Self::default();
        for line in metrics.lines() {
            let series = [CLEARED, SENT, FAILED_OPEN, REJECTED, STARTED];
            let Some(metric) = series.into_iter().find(|metric| line.starts_with(metric)) else { continue };
            // A large count is written with an exponent.
            let value =
                line.rsplit(' ').next().and_then(|text| format!("{:.0}", text.parse::<f64>().ok()?).parse().ok());
            let value: u64 = value.unwrap_or_default();
            if metric == STARTED {
                counts.started =
                    i64::try_from(value).ok().and_then(|it| Timestamp::from_second(it).ok()).unwrap_or_default();
            } else if let Some((guard, entry)) = entry_of(line) {
                let key = (guard.to_owned(), entry.to_owned(), line.contains(r#"type="admit""#));
                let entry = counts.entries.entry(key).or_default();
                match metric {
                    CLEARED => entry.cleared += value,
                    SENT => entry.sent += value,
                    FAILED_OPEN => entry.failed_open += value,
                    _ if line.contains(r#"error_type="calling_webhook_error""#) => entry.failed_closed += value,
                    _ => {}
                }
            }
        }
        counts
    }

    /// A write passes both admission phases, so the phase that saw more has the count.
    pub(crate) fn of_guard(&self, kind: &str, name: &str) -> Calls {
        let entry = match kind {
            "StatusGuard" => "status",
            "ChildGuard" => "child",
            _ => "jobs",
        };
        let phases = [true, false].map(|phase| self.entries.get(&(name.to_owned(), entry.to_owned(), phase)));
        let most = |count: fn(&EntryCounts) -> u64| phases.into_iter().flatten().map(count).max().unwrap_or_default();
        Calls {
            // The conditions of the other kinds clear no write. They leave out those that the guard is not for.
            cleared: if entry == "status" { most(|it| it.cleared + it.sent) - most(|it| it.sent) } else { 0 },
            reviewed: most(|it| it.sent.saturating_sub(it.failed_open + it.failed_closed)),
            unjudged: most(|it| it.failed_open),
            since: self.started,
        }
    }
}

/// The guard and the kind of entry in a line's label, such as `name="backups.status-enforced.fencepost.dev"`.
fn entry_of(line: &str) -> Option<(&str, &str)> {
    let name = line.split_once(r#"name=""#)?.1.split_once('"')?.0;
    let (guard, entry) = name.strip_suffix(names::GROUP)?.strip_suffix('.')?.rsplit_once('.')?;
    Some((guard, entry.split('-').next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_counts_once_although_it_passes_two_phases() {
        let line = |metric: &str, entry: &str, phase: &str, value: &str| {
            format!("{metric}name=\"a.b.{entry}.fencepost.dev\",operation=\"UPDATE\",type=\"{phase}\"}} {value}\n")
        };
        let metrics = [
            line(CLEARED, "status", "admit", "1.2e+06"),
            line(CLEARED, "status-enforced", "admit", "7"),
            line(CLEARED, "status", "validate", "900"),
            line(SENT, "status", "validating", "13"),
            line(FAILED_OPEN, "status", "validating", "6"),
            line(&format!(r#"{REJECTED}error_type="calling_webhook_error","#), "status-enforced", "validating", "4"),
            line(&format!(r#"{REJECTED}error_type="no_error","#), "status-enforced", "validating", "2"),
            line(CLEARED, "strip", "admit", "5e+06"),
            line(CLEARED, "child", "validate", "40"),
            format!("{STARTED}1.00000000004e+09\n"),
        ];
        let counts = ServerCounts::parse(&metrics.concat());
        let since = Timestamp::from_second(1_000_000_000).unwrap();
        assert_eq!(
            counts.of_guard("StatusGuard", "a.b"),
            Calls { cleared: 1_199_994, reviewed: 3, unjudged: 6, since }
        );
        assert_eq!(counts.of_guard("ChildGuard", "a.b"), Calls { cleared: 0, reviewed: 0, unjudged: 0, since });
    }
}
