//! What each rule of a guard has flagged. It lasts in the guard's status, and no writer can make it grow past a bound.

use std::collections::BTreeSet;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Consequence;
use crate::json;

/// How many days have a count of their own.
pub(crate) const DAYS: usize = 14;
const WRITERS: usize = 8;
const SAMPLES: usize = 5;

/// A rule as it is written now.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleId {
    /// The rule's name.
    pub name: String,
    /// It changes when the rule does. An empty one stands for the rule of that name, whatever it says.
    pub digest: String,
}

impl RuleId {
    /// `content` is all that decides what the rule flags.
    pub(crate) fn new(name: &str, content: &serde_json::Value) -> Self {
        let digest = data_encoding::HEXLOWER.encode(&Sha256::digest(json::text(content).as_bytes())[..8]);
        Self { name: name.to_owned(), digest }
    }
}

/// What one rule has flagged since it was last changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleStatus {
    /// The rule's name.
    #[schemars(length(max = 63))]
    pub name: String,
    /// Whether the API server applies the rule. The Ready condition says why not.
    pub in_force: bool,
    /// A hash of the rule. When it changes, the evidence starts afresh.
    #[schemars(length(max = 64))]
    pub digest: String,
    /// When the rule came into force as it is.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// How many writes have violated it. Dry runs do not count.
    pub violations: i64,
    /// When the last of them came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_violation: Option<Timestamp>,
    /// The count for each of the last 14 days that had any, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 14))]
    pub days: Vec<DayCount>,
    /// The users who sent the most. A rare one may have been replaced by a later one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub writers: Vec<WriterCount>,
    /// The latest violations, newest first, with at most one for each object and writer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5))]
    pub samples: Vec<Sample>,
}

/// The violations of one day.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DayCount {
    /// The date in UTC, such as 2026-03-01.
    #[schemars(length(max = 16))]
    pub day: String,
    /// How many writes violated the rule.
    pub violations: i64,
}

/// The violations of one user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WriterCount {
    /// The user's name.
    #[schemars(length(max = 256))]
    pub name: String,
    /// How many of its writes violated the rule.
    pub violations: i64,
}

/// One write that violated a rule. It never holds a Secret's value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// When it came.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// Who sent it.
    pub writer: String,
    /// What was done about it, such as "refused" or "would be refused".
    pub consequence: String,
    /// The object's API version.
    #[serde(rename = "apiVersion")]
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name, or its generateName.
    pub name: String,
    /// The object's UID, if it had one yet.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// Where in the object the rule was broken, or which write of a child broke it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// The value that was stored there. Free text is replaced by a mark, such as <3f9a1c>.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stored: String,
    /// The value that was sent.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sent: String,
    /// What was wrong.
    pub message: String,
}

impl Sample {
    /// Whether this is what was done about the write.
    pub fn was(&self, consequence: Consequence) -> bool {
        self.consequence == consequence.as_str()
    }

    /// Whether it has a mark in place of some free text.
    pub fn has_marks(&self) -> bool {
        self.path.contains('<') || self.stored.starts_with('<') || self.sent.starts_with('<')
    }

    /// Whether the guard kept the write from landing as it was sent.
    pub fn was_stopped(&self) -> bool {
        self.was(Consequence::Refused) || self.was(Consequence::Dropped) || self.was(Consequence::Repaired)
    }

    /// `namespace/name`, or just the name of a cluster-scoped object.
    pub fn object(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }
}

/// The day in UTC, as the counts name it.
pub fn day_of(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

/// The last [`DAYS`] days up to that of `now`, oldest first.
pub fn recent_days(now: Timestamp) -> Vec<String> {
    let days = std::iter::successors(Some(now), |time| time.checked_sub(SignedDuration::from_hours(24)).ok());
    let mut days: Vec<_> = days.take(DAYS).map(day_of).collect();
    days.reverse();
    days
}

pub(super) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

impl RuleStatus {
    /// A rule that has flagged nothing yet.
    pub(super) fn new(rule: &RuleId, now: Timestamp) -> Self {
        Self {
            name: rule.name.clone(),
            in_force: true,
            digest: rule.digest.clone(),
            since: whole_seconds(now),
            violations: 0,
            last_violation: None,
            days: Vec::new(),
            writers: Vec::new(),
            samples: Vec::new(),
        }
    }

    /// The evidence of one write. Its text is cut and put on one line, because a review can hold anything.
    pub fn of_one(rule: &RuleId, mut sample: Sample) -> Self {
        let Sample {
            time,
            writer,
            consequence: _,
            api_version,
            kind,
            namespace,
            name,
            uid,
            path,
            stored,
            sent,
            message,
        } = &mut sample;
        *time = whole_seconds(*time);
        for text in [writer, api_version, kind, namespace, name, uid, path, stored, sent, message] {
            let mut line = json::one_line(text, 255);
            line.truncate(line.floor_char_boundary(256));
            *text = line;
        }
        Self {
            violations: 1,
            last_violation: Some(sample.time),
            days: vec![DayCount { day: day_of(sample.time), violations: 1 }],
            writers: vec![WriterCount { name: sample.writer.clone(), violations: 1 }],
            samples: vec![sample.clone()],
            ..Self::new(rule, sample.time)
        }
    }

    /// Adds more evidence of the same rule.
    pub fn add(&mut self, more: &Self) {
        self.violations = self.violations.saturating_add(more.violations);
        self.last_violation = self.last_violation.max(more.last_violation);

        for count in &more.days {
            match self.days.iter_mut().find(|known| known.day == count.day) {
                Some(known) => known.violations = known.violations.saturating_add(count.violations),
                None => self.days.push(count.clone()),
            }
        }
        if self.days.len() > 1 {
            let recent = self.last_violation.map(recent_days).unwrap_or_default();
            self.days.retain(|count| recent.contains(&count.day));
            self.days.sort_by(|a, b| a.day.cmp(&b.day));
        }

        // A new writer takes the place of the rarest, so that it can become a main one.
        for count in more.writers.iter().rev() {
            if let Some(known) = self.writers.iter_mut().find(|known| known.name == count.name) {
                known.violations = known.violations.saturating_add(count.violations);
            } else {
                self.writers.truncate(WRITERS - 1);
                self.writers.push(count.clone());
            }
            self.writers.sort_by_key(|count| std::cmp::Reverse(count.violations));
        }

        let mut samples: Vec<_> = more.samples.iter().cloned().chain(self.samples.drain(..)).collect();
        samples.sort_by_key(|sample| std::cmp::Reverse(sample.time));
        let mut seen = BTreeSet::new();
        samples.retain(|sample| seen.insert((sample.object(), sample.writer.clone())));
        // Under enforceIn, retries of refused writes must not push out all of the writes that were let through.
        let room_for_stopped = SAMPLES - samples.iter().filter(|sample| !sample.was_stopped()).count().min(2);
        let mut stopped = 0;
        samples.retain(|sample| {
            if !sample.was_stopped() {
                return true;
            }
            stopped += 1;
            stopped <= room_for_stopped
        });
        samples.truncate(SAMPLES);
        self.samples = samples;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_leave_room_for_a_write_that_was_let_through() {
        let rule = RuleId::new("a", &serde_json::Value::Null);
        let mut status = RuleStatus::new(&rule, Timestamp::UNIX_EPOCH);
        for second in 0..9 {
            let consequence = if second == 0 { "would be refused" } else { "refused" }.to_owned();
            let time = Timestamp::from_second(second).unwrap();
            status.add(&RuleStatus::of_one(
                &rule,
                Sample { time, consequence, name: second.to_string(), ..Sample::default() },
            ));
        }
        assert_eq!(status.samples.iter().map(|it| &it.name).collect::<Vec<_>>(), ["8", "7", "6", "5", "0"]);
    }

    #[test]
    fn a_hot_loop_over_a_month_stays_small_and_keeps_its_main_writer() {
        let rule = RuleId::new("a", &serde_json::Value::Null);
        let mut status = RuleStatus::new(&rule, Timestamp::UNIX_EPOCH);
        for hour in 0..24 * 30 {
            let writer = if hour % 2 == 0 { "main".to_owned() } else { format!("{hour}\n{}", "é".repeat(5000)) };
            let time = Timestamp::from_second(hour * 3600).unwrap();
            status
                .add(&RuleStatus::of_one(&rule, Sample { time, writer, name: hour.to_string(), ..Sample::default() }));
        }
        assert_eq!(
            (status.violations, &status.writers[0]),
            (720, &WriterCount { name: "main".into(), violations: 360 })
        );
        assert_eq!((status.days.len(), &status.days[0]), (14, &DayCount { day: "1970-01-17".into(), violations: 24 }));
        assert_eq!(status.samples.iter().map(|it| &it.name).collect::<Vec<_>>(), ["719", "718", "717", "716", "715"]);
        assert!(serde_json::to_string(&status).unwrap().len() < 5000);
    }
}
