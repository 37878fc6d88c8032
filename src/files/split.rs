//! Splits a file into the texts of its documents. As for kubectl, JSON values may follow each other directly, and
//! `---` separates YAML documents.

use std::{
    fs::File,
    io::{BufRead, BufReader, ErrorKind, Read},
    path::Path,
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr2};
use serde_json::value::RawValue;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const CHUNK: usize = 256 << 10;

/// The text of one document.
pub(super) struct Text<'a> {
    pub(super) content: &'a str,
    pub(super) file: &'a Rc<str>,
    pub(super) first_line: usize,
    pub(super) is_json: bool,
    /// Whether the file ends in the middle of this text's last line.
    pub(super) may_be_cut_off: bool,
}

impl Text<'_> {
    /// Where in the file this line of the text is.
    pub(super) fn place(&self, line: usize) -> String {
        format!("{}:{}", self.file, self.first_line + line.saturating_sub(1))
    }
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(super) struct Splitter {
    pub(super) file: Rc<str>,
    source: Box<dyn Read>,
    /// The most MiB that may wait in the buffer.
    limit_mib: usize,
    buffer: Vec<u8>,
    /// Where the unread part of the buffer starts, and its line.
    start: usize,
    pub(super) line: usize,
    follows_json: bool,
    is_loaded: bool,
    is_at_end: bool,
    /// Whether the file ends inside a JSON value, or inside its compressed data.
    pub(super) is_cut_off: bool,
}

/// What the unread bytes start with, and its length.
enum Next {
    /// Blank lines, a comment or a directive.
    Filler(usize),
    Separator,
    Json(usize),
    Yaml(usize),
    BrokenJson(serde_json::Error),
    /// It takes more bytes to tell.
    Unfinished,
}

impl Splitter {
    /// Opens a file, or for `-` standard input. It may be gzipped, and in UTF-8 or UTF-16.
    pub(super) fn open(path: &Path, limit_mib: usize) -> Result<Self> {
        let from_stdin = path == Path::new("-");
        let file: Rc<str> = if from_stdin { "<stdin>".into() } else { path.display().to_string().into() };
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
        Ok(Self {
            file,
            source,
            limit_mib,
            buffer: Vec::new(),
            start: 0,
            line: 1,
            follows_json: false,
            is_loaded: false,
            is_at_end: false,
            is_cut_off: false,
        })
    }

    /// Reads the whole file at once, so that it can be split more than once.
    pub(super) fn load(&mut self) -> Result<()> {
        self.is_loaded = true;
        while !self.is_at_end {
            self.fill()?;
            let Self { file, limit_mib, .. } = self;
            let fix = "split it into several files";
            ensure!(self.buffer.len() <= *limit_mib << 20, "{file} is larger than {limit_mib} MiB: {fix}");
        }
        Ok(())
    }

    /// Goes back to the start of a file that has been loaded.
    pub(super) fn rewind(&mut self) {
        self.start = 0;
        self.line = 1;
        self.follows_json = false;
    }

    pub(super) fn next(&mut self) -> Result<Option<Text<'_>>> {
        loop {
            match self.peek() {
                Next::Filler(length) => self.advance(length),
                Next::Separator => {
                    self.advance("---".len());
                    self.follows_json = false;
                }
                Next::Json(length) => return self.take(length, true).map(Some),
                Next::Yaml(length) => return self.take(length, false).map(Some),
                Next::BrokenJson(error) => {
                    let why = error.to_string();
                    let why = why.rsplit_once(" at line ").map_or(why.as_str(), |(why, _)| why);
                    let fix = "If it was cut off, remove it";
                    bail!("{}:{}: what starts on this line is not JSON ({why}). {fix}", self.file, self.line)
                }
                Next::Unfinished if self.is_at_end => {
                    self.is_cut_off |= !self.buffer[self.start..].trim_ascii().is_empty();
                    return Ok(None);
                }
                Next::Unfinished => {
                    self.require_within_limit(self.buffer.len() - self.start)?;
                    self.fill()?;
                }
            }
        }
    }

    fn peek(&self) -> Next {
        let unread = &self.buffer[self.start..];
        let content = unread.trim_ascii_start();
        let indent = unread.len() - content.len();
        if let Some(line_break) = memrchr2(b'\n', b'\r', &unread[..indent]) {
            return Next::Filler(line_break + 1);
        }
        let or_the_end = |end: Option<usize>| end.or(self.is_at_end.then_some(unread.len()));
        let Some(first) = content.first() else { return Next::Unfinished };
        if b"#%".contains(first) {
            return or_the_end(memchr2(b'\n', b'\r', unread)).map_or(Next::Unfinished, Next::Filler);
        }
        if *first == b'-' && unread.len() <= "---".len() && !self.is_at_end {
            return Next::Unfinished;
        }
        if self.is_separator(unread) {
            return Next::Separator;
        }
        // A manifest that looks like JSON may be written by hand, with YAML's liberties. A recording is not.
        let must_be_json = self.follows_json || (!self.is_loaded && content.starts_with(b"{\""));
        if b"{[".contains(first) || must_be_json {
            // The parser takes a number that stops at one of these for a wrong one, and not for an unfinished one.
            let end = unread.iter().rposition(|byte| !b"+-.Ee".contains(byte)).map_or(0, |last| last + 1);
            match serde_json::Deserializer::from_slice(&unread[..end]).into_iter::<&RawValue>().next() {
                Some(Ok(text)) => return Next::Json(indent + text.get().len()),
                Some(Err(error)) if !error.is_eof() && must_be_json => return Next::BrokenJson(error),
                // YAML has braces and brackets too.
                Some(Err(error)) if !error.is_eof() => {}
                _ => return Next::Unfinished,
            }
        }
        let mut lines = memmem::find_iter(unread, "\n---").map(|line_break| line_break + 1);
        or_the_end(lines.find(|line| self.is_separator(&unread[*line..]))).map_or(Next::Unfinished, Next::Yaml)
    }

    fn is_separator(&self, line: &[u8]) -> bool {
        line.strip_prefix(b"---").is_some_and(|rest| rest.first().map_or(self.is_at_end, u8::is_ascii_whitespace))
    }

    fn take(&mut self, length: usize, is_json: bool) -> Result<Text<'_>> {
        self.require_within_limit(length)?;
        let start = self.start;
        let first_line = self.line;
        self.advance(length);
        self.follows_json = is_json;
        let bytes = &self.buffer[start..self.start];
        let content = str::from_utf8(bytes).ok().filter(|_| memchr(0, bytes).is_none());
        let content = content.with_context(|| format!("{} is not valid UTF-8: save it as UTF-8", self.file))?;
        let may_be_cut_off = !is_json && !content.ends_with('\n');
        Ok(Text { content, file: &self.file, first_line, is_json, may_be_cut_off })
    }

    fn require_within_limit(&self, length: usize) -> Result<()> {
        let Self { file, line, limit_mib, .. } = self;
        ensure!(length <= limit_mib << 20, "{file}:{line}: this document is larger than {limit_mib} MiB");
        Ok(())
    }

    fn advance(&mut self, length: usize) {
        self.line += memchr_iter(b'\n', &self.buffer[self.start..self.start + length]).count();
        self.start += length;
    }

    /// Reads more, but no more than it takes to see that the limit is passed.
    fn fill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let kept = self.buffer.len();
        // An unfinished document is scanned again after each read, so a large one gets larger reads.
        let read = if kept > CHUNK {
            let wanted = kept.min((self.limit_mib << 20) + 1 - kept);
            self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer).map(drop)
        } else {
            self.buffer.extend_from_slice(&vec![0; CHUNK]);
            let read = self.source.read(&mut self.buffer[kept..]);
            self.buffer.truncate(kept + read.as_ref().map_or(0, |length| *length));
            read.map(drop)
        };
        match read {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.is_cut_off = true,
            other => other.with_context(|| format!("{}:{}: cannot read on", self.file, self.line))?,
        }
        self.is_at_end = self.buffer.len() == kept;
        Ok(())
    }
}
