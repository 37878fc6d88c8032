//! `trial.yaml`, which has all that a replay needs but the operator and its CRDs.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use fencepost_analysis::search::{Difference, Mask, Trial};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{inputs::Given, pace::Pace};
use crate::files;

#[derive(Serialize, Deserialize)]
pub(crate) enum Format {
    #[serde(rename = "fencepost.dev/trial/v1")]
    V1,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TrialFile {
    pub(crate) format: Format,
    /// The worst difference that the trial showed.
    pub(crate) finding: Difference,
    pub(crate) trial: Trial,
    pub(crate) samples: Vec<Value>,
    pub(crate) pace: Pace,
    pub(crate) mask: Mask,
}

impl TrialFile {
    /// Also gives the samples, as if they came from `--sample`.
    pub(crate) fn read(path: &Path) -> Result<(Self, Vec<Given>)> {
        let document = files::read_one(path)?;
        let file: Self = serde_path_to_error::deserialize(&document.value)
            .map_err(|error| anyhow!("{} is no trial.yaml that this version can replay: {error}", path.display()))?;
        if let Some(why) = file.trial.problem(file.samples.len()) {
            bail!("{} cannot be replayed: {why}", path.display());
        }
        let samples =
            file.samples.iter().map(|sample| Given::of(&document.with_value(sample.clone()))).collect::<Result<_>>()?;
        Ok((file, samples))
    }
}
