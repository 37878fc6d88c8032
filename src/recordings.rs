//! Reads and writes recordings, an event at a time.

use std::{
    fs::File,
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use fencepost_protocol::recording::Event;
use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use serde_json::value::RawValue;

use crate::{progress::Progress, shutdown};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const CHUNK: usize = 256 << 10;
/// The largest event, in MiB. The API server stores no object above 3 MiB, but indentation adds to that.
const MAX_EVENT_MIB: usize = 16;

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

/// Hands each event of `files` to `take`, until they end or the user presses Ctrl-C. With `namespace`, the objects of
/// other namespaces are left out.
pub(crate) fn replay(
    files: &[PathBuf],
    namespace: Option<&str>,
    mut take: impl FnMut(Event, Place<'_>) -> Result<()>,
) -> Result<Replayed> {
    let (stop, mut progress, mut replayed) = (shutdown::on_signal()?, Progress::start(), Replayed::default());
    let mut has_taken = false;
    for path in files {
        let (mut reader, before) = (Reader::open(path)?, replayed.events);
        while let Some((event, line)) = reader.next()? {
            let place = Place { file: &reader.file, line };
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
        let end = Place { file: &reader.file, line: reader.line };
        let how = if reader.is_cut_off { "is cut off before its first event ends" } else { "holds no watch event" };
        ensure!(replayed.events > before, "{end}: the recording {how}");
        if reader.is_cut_off {
            replayed.notes.push(format!("{end}: the recording is cut off here, and was read up to that line"));
        }
    }
    ensure!(has_taken, "the recording holds nothing of the namespace {}", namespace.unwrap_or_default());
    Ok(replayed)
}

/// Splits a stream of JSON into events, wherever its lines break.
struct Reader {
    file: String,
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    /// Where the unread part of the buffer starts, and its line.
    start: usize,
    line: usize,
    is_cut_off: bool,
}

impl Reader {
    fn open(path: &Path) -> Result<Self> {
        let from_stdin = path == Path::new("-");
        let file = if from_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        let open = || -> std::io::Result<Box<dyn Read>> {
            let source: Box<dyn Read> =
                if from_stdin { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
            let mut source = BufReader::with_capacity(CHUNK, source);
            Ok(if source.fill_buf()?.starts_with(&GZIP_MAGIC) {
                Box::new(MultiGzDecoder::new(source))
            } else {
                Box::new(source)
            })
        };
        let source = open().with_context(|| format!("cannot read {file}"))?;
        let source = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source));
        Ok(Self { file, source, buffer: Vec::new(), start: 0, line: 1, is_cut_off: false })
    }

    /// The next event, and the line that it starts on.
    fn next(&mut self) -> Result<Option<(Event, usize)>> {
        loop {
            self.advance(self.buffer[self.start..].iter().take_while(|byte| byte.is_ascii_whitespace()).count());
            let unread = &self.buffer[self.start..];
            // The parser takes a number that stops at one of these for a wrong one, and not for an unfinished one.
            let end = unread.iter().rposition(|byte| !b"+-.Ee".contains(byte)).map_or(0, |last| last + 1);
            match serde_json::Deserializer::from_slice(&unread[..end]).into_iter::<&RawValue>().next() {
                Some(Ok(text)) => {
                    let (line, length) = (self.line, text.get().len());
                    let event = Event::parse(text.get()).map_err(|why| anyhow!("{}:{line}: {why}", self.file))?;
                    self.advance(length);
                    return Ok(Some((event, line)));
                }
                Some(Err(error)) if !error.is_eof() => {
                    let why = error.to_string();
                    let why = why.rsplit_once(" at line ").map_or(why.as_str(), |(why, _)| why);
                    let fix = "If it was cut off, remove it";
                    bail!("{}:{}: the event that starts on this line is not JSON ({why}). {fix}", self.file, self.line)
                }
                _ if unread.len() > MAX_EVENT_MIB << 20 => {
                    bail!("{}:{}: this event is larger than {MAX_EVENT_MIB} MiB", self.file, self.line)
                }
                unfinished => {
                    let is_in_an_event = unfinished.is_some();
                    if !self.fill()? {
                        self.is_cut_off |= is_in_an_event;
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn advance(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.buffer[self.start..self.start + length]).count();
        self.start += length;
    }

    /// Reads more, and returns false at the end.
    fn fill(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        // An unfinished event is scanned again after each read, so a large one gets larger reads.
        let (kept, mut source) = (self.buffer.len(), self.source.by_ref());
        let read = if kept > CHUNK {
            (&mut source).take(kept as u64).read_to_end(&mut self.buffer).map(drop)
        } else {
            self.buffer.resize(kept + CHUNK, 0);
            let read = source.read(&mut self.buffer[kept..]);
            self.buffer.truncate(kept + read.as_ref().map_or(0, |length| *length));
            read.map(drop)
        };
        match read {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.is_cut_off = true,
            other => other.with_context(|| format!("{}:{}: cannot read on", self.file, self.line))?,
        }
        Ok(self.buffer.len() > kept)
    }
}

/// Writes a recording. Each event is flushed, so that a killed run loses nothing.
pub(crate) struct Recorder {
    path: PathBuf,
    file: Box<dyn Write + Send>,
}

impl Recorder {
    /// Only its owner may read a new file. One that is named `.gz` is compressed.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        ensure!(path != Path::new("-"), "--record needs a file, because the report goes to standard output");
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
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
