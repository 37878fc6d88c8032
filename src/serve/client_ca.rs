//! Reads `--client-ca-file`, and follows its changes.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};

/// How often the file is read again.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The file with the CA that signs the certificates of the webhook's clients.
pub(crate) struct ClientCa {
    path: PathBuf,
    /// What the file held at the last read, or `None` if that read failed.
    pub(crate) pem: Option<Vec<u8>>,
}

impl ClientCa {
    pub(crate) fn read(path: PathBuf) -> Result<Self> {
        let pem = std::fs::read(&path).with_context(|| format!("cannot read {} (--client-ca-file)", path.display()))?;
        Ok(Self { path, pem: Some(pem) })
    }

    /// Yields what `load` makes of the file each time that it changes. An unusable file is logged once, and yields
    /// nothing.
    pub(crate) fn changes<T: Send + 'static>(
        self,
        load: impl Fn(&[u8]) -> Result<T, String> + Send + 'static,
    ) -> BoxStream<'static, T> {
        let changes = stream::unfold((self, load), |(mut file, load)| async move {
            loop {
                match file.next_change().await.and_then(|pem| load(&pem)) {
                    Ok(loaded) => {
                        tracing::info!(path = %file.path.display(), "loaded a new client CA");
                        return Some((loaded, (file, load)));
                    }
                    Err(error) => {
                        tracing::error!(path = %file.path.display(), error, "the new client CA is unusable, so the old one stays");
                    }
                }
            }
        });
        changes.boxed()
    }

    /// Waits until the file holds something else, or can no longer be read.
    async fn next_change(&mut self) -> Result<Vec<u8>, String> {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let read = tokio::fs::read(&self.path).await;
            if read.as_ref().ok() != self.pem.as_ref() {
                self.pem = read.as_ref().ok().cloned();
                return read.map_err(|error| error.to_string());
            }
        }
    }
}
