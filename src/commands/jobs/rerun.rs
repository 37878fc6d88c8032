//! `fencepost rerun`

use anyhow::Result;
use clap::Args;
use fencepost_protocol::job::record::Record;
use serde_json::json;

use super::record;
use crate::{
    connection::Connection,
    ui::output::{Line, Output, Tone},
};

/// Permit one more run of a plan that has already run
#[derive(Args)]
pub(crate) struct Rerun {
    /// The JobRecord
    #[arg(value_parser = record::name)]
    record: String,
}

impl Rerun {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<()> {
        let (cluster, record) = record::read(connection, &self.record).await?;
        let spec = json!({"rerun": Record::from(&record).next_rerun()});
        record::write(&cluster, &record, spec.clone()).await?;
        let message = format!(
            "one more run of {}. A Job that is held may start; one that was skipped must be created again.",
            self.record
        );
        output.emit(&spec, [Line(Tone::Good, "permitted", message)])
    }
}
