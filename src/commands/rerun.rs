//! `fencepost rerun`

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::approve::{read, record_name, write};
use crate::{
    connection::Connection,
    output::{Line, Output, Tone},
};

/// Permit one more run of a plan that has already run
#[derive(Args)]
pub(crate) struct Rerun {
    /// The JobRecord
    #[arg(value_parser = record_name)]
    record: String,
}

impl Rerun {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<()> {
        let (cluster, record) = read(connection, &self.record).await?;
        // Someone may have lowered it below what the last claim used.
        let used = record.status.as_ref().and_then(|status| status.claim.as_ref()).map_or(0, |claim| claim.rerun);
        let spec = json!({"rerun": record.spec.rerun.max(used).saturating_add(1)});
        write(&cluster, &record, spec.clone()).await?;
        let said = format!(
            "one more run of {}. A Job that is held may start; one that was skipped must be created again.",
            self.record
        );
        output.emit(&spec, [Line(Tone::Good, "permitted", said)])
    }
}
