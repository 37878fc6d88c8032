//! `fencepost report`

pub(crate) mod aftermath;
pub(crate) mod calls;
pub(crate) mod config;
pub(crate) mod live;
pub(crate) mod look;
pub(crate) mod scope;
pub(crate) mod unready;
pub(crate) mod verdict;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use fencepost_cluster::Cluster;
use fencepost_protocol::kinds::GuardKind;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use self::{
    look::Look,
    verdict::{Advice, Thresholds, Verdict},
};
use crate::{
    connection::Connection,
    ui::{
        duration::duration,
        output::{Line, Output, Tone},
    },
};

pub(super) const DEFAULTS: Thresholds = Thresholds { age: Duration::from_hours(168), writes: 100, unjudged: 0 };

/// Say what each guard selects, what it has flagged and for whom, and whether it is safe to enforce
#[derive(Args)]
pub(crate) struct Report {
    /// One guard, as NAME or KIND/NAME [default: all]
    guard: Option<String>,
    /// How long a guard's rules must have been in force before it is ready to enforce [default: 168h]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    min_age: Option<Duration>,
    /// How many writes it must have judged
    #[arg(long, default_value_t = DEFAULTS.writes, value_name = "N")]
    min_writes: u64,
    /// How many writes may have passed it unjudged, as they do while the webhook is down
    #[arg(long, default_value_t = DEFAULTS.unjudged, value_name = "N")]
    max_unjudged: u64,
    /// For each sample with a mark, read its object with your rights and print the value that is there now
    #[arg(long)]
    show_values: bool,
}

impl Report {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<()> {
        let (cluster, _) = connection.open().await?;
        let guards = self.guards(&cluster).await?;
        let thresholds = Thresholds {
            age: self.min_age.unwrap_or(DEFAULTS.age),
            writes: self.min_writes,
            unjudged: self.max_unjudged,
        };
        let counts = live::server_counts(&cluster).await;
        let mut all = Vec::new();
        for (kind, guard) in &guards {
            let look = live::at_guard(&cluster, kind, guard, &counts).await;
            let look = Look { shows_values: self.show_values, ..look };
            all.push(Advice::new(kind, guard, look, thresholds, Timestamp::now()));
        }
        let blank = |index| (index > 0).then(|| Line(Tone::Plain, "", String::new()));
        output.emit(
            &json!({"guards": all}),
            all.iter().enumerate().flat_map(|(index, it)| blank(index).into_iter().chain(lines(it))),
        )
    }

    async fn guards(&self, cluster: &Cluster) -> Result<Vec<(String, Value)>> {
        let (kind, name) = match self.guard.as_deref().map(|text| text.rsplit_once('/').ok_or(text)) {
            Some(Ok((kind, name))) => {
                (Some(crate::connection::resolve(cluster, kind).await?.resource.plural), Some(name))
            }
            Some(Err(name)) => (None, Some(name)),
            None => (None, None),
        };
        let mut guards = Vec::new();
        for wanted in
            GuardKind::ALL.into_iter().filter(|it| kind.as_ref().is_none_or(|kind| *kind == it.resource().plural))
        {
            let stored = live::guards(cluster, wanted).await?.into_iter();
            let named = stored.filter(|guard| name.is_none_or(|name| guard["metadata"]["name"] == name));
            guards.extend(named.map(|guard| (wanted.resource().kind, guard)));
        }
        let which = self.guard.as_ref().map(|guard| format!(" {guard}")).unwrap_or_default();
        ensure!(!guards.is_empty(), "the cluster has no guard{which}: `kubectl get fencepost` lists them");
        Ok(guards)
    }
}

pub(super) fn lines(advice: &Advice) -> Vec<Line> {
    let tone = match advice.verdict {
        Verdict::ReadyToEnforce => Tone::Good,
        Verdict::TooEarly => Tone::Doubt,
        Verdict::Inert | Verdict::LookFirst => Tone::Bad,
    };
    let mut lines = vec![
        Line(Tone::Plain, "guard", format!("{} {} ({})", advice.kind, advice.name, advice.mode)),
        Line(tone, "verdict", format!("{}. {}", advice.verdict, advice.reason)),
    ];
    lines.extend(advice.facts(Timestamp::now()).into_iter().map(|(label, text)| Line(Tone::Plain, label, text)));
    lines.extend(advice.notes.iter().map(|note| Line(Tone::Doubt, "note", note.clone())));
    lines.extend(advice.next.iter().map(|next| Line(Tone::Doubt, "next", next.clone())));
    lines
}
