//! Reads and writes recordings, an event at a time.

use std::{
    collections::HashSet,
    fs::{File, Permissions},
    io::Write,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use fencepost_protocol::recording::{Event, EventType};
use flate2::{Compression, write::GzEncoder};

use super::Stream;
use crate::{files, shutdown, ui::progress::Progress};

/// The mode of a recording, which holds whole objects.
const OWNER_ONLY: u32 = 0o600;

/// Where an event starts.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) file: &'a str,
    pub(crate) line: usize,
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// How far a replay has come.
#[derive(Default)]
pub(crate) struct Replayed {
    pub(crate) events: u64,
    /// One line for each part that was left out.
    pub(crate) notes: Vec<String>,
    /// Whether Ctrl-C ended it.
    pub(crate) is_interrupted: bool,
}

/// Hands each event of `paths` to `take`, until they end or the user presses Ctrl-C. With `namespace`, the objects of
/// other namespaces are left out.
pub(crate) fn replay(
    paths: &[PathBuf],
    namespace: Option<&str>,
    mut take: impl FnMut(Event, Place<'_>) -> Result<()>,
) -> Result<Replayed> {
    let files = paths.iter().map(|path| files::recordings(path)).collect::<Result<Vec<_>>>()?;
    let stop = shutdown::on_signal()?;
    let mut progress = Progress::start();
    let mut replayed = Replayed::default();
    let mut has_taken = false;
    for path in files.iter().flatten() {
        let mut documents = Stream::open(path)?;
        let mut bare_uids = HashSet::new();
        let before = replayed.events;
        while let Some(document) = documents.next()? {
            let place = Place { line: document.line(""), file: &document.file };
            let is_bare = Event::is_bare(&document.value);
            let mut event = Event::from_document(document.value).map_err(|why| anyhow!("{place}: {why}"))?;
            // A watch starts with a list, and any number of writes may lie before what a list shows.
            if is_bare && (bare_uids.insert(event.object["metadata"]["uid"].to_string()) || document.is_listed) {
                event.kind = EventType::Added;
            }
            if namespace.zip(event.object["metadata"]["namespace"].as_str()).is_none_or(|(wanted, its)| wanted == its) {
                take(event, place)?;
                has_taken = true;
            }
            replayed.events += 1;
            progress.report(|| format!("{} events, up to {place}", replayed.events));
            if stop.is_cancelled() {
                replayed.notes.push(format!("{place}: the replay was interrupted here"));
                return Ok(Replayed { is_interrupted: true, ..replayed });
            }
        }
        let end = documents.place();
        let how =
            if documents.is_cut_off() { "is cut off before its first event ends" } else { "holds no watch event" };
        ensure!(replayed.events > before, "{end}: the recording {how}");
        if documents.is_cut_off() {
            replayed.notes.push(format!("{end}: the recording is cut off here, and was read up to that line"));
        }
    }
    ensure!(has_taken, "the recording holds nothing of the namespace {}", namespace.unwrap_or_default());
    Ok(replayed)
}

/// Writes a recording. Each event is flushed, so that a killed run loses nothing.
pub(crate) struct Recorder {
    path: PathBuf,
    file: Box<dyn Write + Send>,
}

impl Recorder {
    /// Only its owner may read the file. One that is named `.gz` is compressed.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        ensure!(path != Path::new("-"), "--record needs a file, because the report goes to standard output");
        let open = || -> std::io::Result<File> {
            let file = File::options().write(true).create(true).truncate(false).mode(OWNER_ONLY).open(path)?;
            // A pipe or a device keeps nothing, and its mode is not this command's to change.
            if file.metadata()?.is_file() {
                file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
                file.set_len(0)?;
            }
            Ok(file)
        };
        let file = open().with_context(|| format!("cannot write {}", path.display()))?;
        let is_compressed = path.extension().is_some_and(|extension| extension == "gz");
        let file: Box<dyn Write + Send> =
            if is_compressed { Box::new(GzEncoder::new(file, Compression::fast())) } else { Box::new(file) };
        Ok(Self { path: path.to_owned(), file })
    }

    pub(crate) fn record(&mut self, event: &Event) -> Result<()> {
        let line = serde_json::to_string(&event.clone().redacted())? + "\n";
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.flush());
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
