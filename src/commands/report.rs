//! `fencepost report`

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use fencepost_cluster::{Cluster, Doing};
use fencepost_protocol::{
    advice::{Advice, Look, Thresholds, Verdict},
    job::Explanation,
    kinds::GUARD_KINDS,
    registration::Kind,
};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::{Value, json};

use crate::{
    connection::Connection,
    flags::duration,
    list, look,
    output::{Line, Output, Tone},
};

const DEFAULTS: Thresholds = Thresholds { age: Duration::from_hours(168), writes: 100, unjudged: 0 };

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
        let (counts, mut all) = (look::server_counts(&cluster).await, Vec::new());
        for (kind, guard) in &guards {
            let look = look::at_guard(&cluster, kind, guard, &counts).await;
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
        for resource in
            GUARD_KINDS.iter().map(Kind::resource).filter(|it| kind.as_ref().is_none_or(|kind| *kind == it.plural))
        {
            let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &resource);
            let wanted = |guard: DynamicObject| {
                name.is_none_or(|name| name == guard.name_any()).then(|| (resource.kind.clone(), json!(guard)))
            };
            match list::filter_map(&api, ListParams::default(), wanted)
                .await
                .doing(format_args!("list {}s", resource.kind))
            {
                Err(error) if error.has_code(404) => {}
                found => guards.extend(found?),
            }
        }
        let which = self.guard.as_ref().map(|guard| format!(" {guard}")).unwrap_or_default();
        ensure!(!guards.is_empty(), "the cluster has no guard{which}: `kubectl get fencepost` lists them");
        Ok(guards)
    }
}

fn lines(advice: &Advice) -> Vec<Line> {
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

/// The same report, as `explain` gives it.
pub(super) async fn explain(cluster: &Cluster, kind: &str, guard: &Value) -> Explanation {
    let look = look::at_guard(cluster, kind, guard, &look::server_counts(cluster).await).await;
    let advice = Advice::new(kind, guard, look, DEFAULTS, Timestamp::now());
    let facts = lines(&advice).into_iter().filter(|Line(_, label, _)| *label != "next");
    Explanation {
        fine: matches!(advice.verdict, Verdict::TooEarly | Verdict::ReadyToEnforce),
        facts: facts.map(|Line(_, label, text)| format!("{label:<8}{text}")).collect(),
        next: advice.next,
    }
}
