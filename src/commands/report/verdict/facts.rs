//! Puts what a guard selects and has seen into lines for people.

use std::collections::BTreeMap;

use fencepost_analysis::text::counted;
use k8s_openapi::jiff::Timestamp;

use super::{Advice, Followed, age_of, rough};
use crate::commands::report::{calls::Calls, scope::Selection};

impl Advice {
    /// What the guard selects and has seen, for people: each line with its label.
    pub(crate) fn facts(&self, now: Timestamp) -> Vec<(&'static str, String)> {
        let mut facts = Vec::new();
        if let Some(Selection { existing, objects, enforced, .. }) = &self.selects {
            let enforced = if *enforced > 0 { format!(", and enforceIn covers {enforced}") } else { String::new() };
            facts.push(("selects", format!("{objects} of {existing} {}{enforced}", self.target)));
        }
        if let Some(Calls { cleared, reviewed, unjudged, since }) = self.writes {
            let period = rough(age_of(since, now));
            facts.push(("writes", format!("{cleared} cleared by the pre-filter, {reviewed} reviewed and {unjudged} let pass unjudged, in the {period} since the API server started")));
        }
        facts.push(("14 days", format!("{}  {} flagged", chart(&self.days), self.days.values().sum::<i64>())));
        facts
            .extend(self.findings.iter().skip(1).take(20).map(|it| ("finding", format!("{}. {}", it.problem, it.fix))));
        for rule in &self.rules {
            let writers: Vec<_> = rule.writers.iter().map(|it| format!("{} ({})", it.name, it.violations)).collect();
            let state = match rule.last_violation {
                _ if !rule.in_force => "is not in force".to_owned(),
                None => format!("has flagged nothing in {}", rough(age_of(rule.since, now))),
                Some(last) => format!(
                    "has flagged {}, the last {} ago, by {}",
                    counted(rule.violations.unsigned_abs(), "write"),
                    rough(age_of(last, now)),
                    writers.join(", ")
                ),
            };
            facts.push(("rule", format!("{} {state}", rule.name)));
            facts.extend(rule.samples.iter().map(|Followed { sample, aftermath, value_now, .. }| {
                let it_is = value_now.as_ref().map(|value| format!("; it is now {value}")).unwrap_or_default();
                let what = match (sample.path.as_str(), sample.sent.as_str()) {
                    ("", _) => sample.message.clone(),
                    (path, "") => path.to_owned(),
                    (path, sent) => format!("{path} from {} to {sent}", sample.stored),
                };
                (
                    "",
                    format!(
                        "  {} ago, {}: {what} ({}); {aftermath}{it_is}",
                        rough(age_of(sample.time, now)),
                        sample.object(),
                        sample.consequence
                    ),
                )
            }));
        }
        facts
    }
}

/// One character for each day. The busiest day has the full height.
pub(super) fn chart(days: &BTreeMap<String, i64>) -> String {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let counts = || days.values().map(|count| usize::try_from(*count).unwrap_or_default());
    let most = counts().max().unwrap_or_default().max(1);
    counts().map(|count| BARS[count.saturating_mul(8).div_ceil(most)]).collect()
}
