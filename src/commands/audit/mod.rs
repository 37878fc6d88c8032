//! `fencepost audit`

mod live;
mod survey;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

use self::survey::Survey;
use crate::{
    connection::Connection,
    files::{self, recordings, rulebook::Rulebook},
    ui::{duration::duration, output::Output, show_values::ShowValues},
};

/// Watch resources, and report their stale writes and hot loops. Needs nothing installed, and only list and watch rights
///
/// Exits with 1 for a finding. Otherwise it exits with 2 if it skipped a kind, missed writes or could not judge.
#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
pub(crate) struct Audit {
    /// The resources, named as kubectl names them
    #[arg(group = "source", value_delimiter = ',', value_name = "RESOURCE")]
    resources: Vec<String>,
    /// Watch every kind that has a status. Cluster-scoped kinds need -A
    #[arg(long, group = "source")]
    all: bool,
    /// Judge recordings, with no cluster. - is standard input
    #[arg(long, group = "source", num_args = 1.., conflicts_with_all = ["duration", "record"], value_name = "FILE")]
    replay: Vec<PathBuf>,
    /// The guards to judge by: a file, a folder, or - [default: the ready guard, or else Kubernetes' conventions]
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    duration: Option<Duration>,
    /// Also write a recording, for `suggest --from` and `check --replay`. It holds whole objects, but no Secret's values
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    values: ShowValues,
}

impl Audit {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<ExitCode> {
        let rulebook = Rulebook::new(&files::read(&self.files)?)?;
        ensure!(!rulebook.is_given || !rulebook.given().is_empty(), "there is no StatusGuard in these files");
        let mut survey = Survey::new(&rulebook, self.values.marker()?, &connection.fencepost_namespace, output);
        if self.replay.is_empty() {
            live::watch(&self, connection, &mut survey).await?;
        } else {
            let replayed = recordings::replay(&self.replay, connection.namespace.as_deref(), |event, place| {
                survey.take(event, Some(place))
            })?;
            survey.end_replay(replayed)?;
        }
        survey.conclude()
    }
}
