//! Turns a file into documents: all at once for manifests, and one at a time for a recording, which may be endless.

use std::{marker::PhantomData, path::Path};

use anyhow::{Result, anyhow, ensure};
use fencepost_protocol::depth;

use super::{
    document::{Document, Lines},
    limits::{MAX_EVENT_MIB, MAX_FILE_MIB, Meter, SyntaxError},
    split::{Splitter, Text},
    yaml,
};

/// All the documents of a file, with lists unpacked.
pub(super) fn read(path: &Path) -> Result<Vec<Document>> {
    let mut texts = Splitter::open(path, MAX_FILE_MIB)?;
    texts.load()?;
    let mut meter = Meter::default();
    while let Some(text) = texts.next()? {
        meter.measure(&text)?;
    }
    ensure!(!texts.is_cut_off, "{}:{}: the file ends before what starts on this line does", texts.file, texts.line);
    texts.rewind();
    let mut documents = Vec::new();
    while let Some(text) = texts.next()? {
        // JSON is YAML too, and only that parser tells the line of each field.
        documents.extend(yaml::parse(&text)?.into_iter().flat_map(Document::unpacked));
    }
    Ok(documents)
}

/// The documents of a file, with lists unpacked. The limits apply to each document, and not to the file.
pub(crate) struct Stream {
    texts: Splitter,
    parsed: std::vec::IntoIter<Document>,
    /// The line of a last YAML document that is not whole.
    cut_off_at: Option<usize>,
}

impl Stream {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self { texts: Splitter::open(path, MAX_EVENT_MIB)?, parsed: Vec::new().into_iter(), cut_off_at: None })
    }

    pub(crate) fn next(&mut self) -> Result<Option<Document>> {
        while self.parsed.as_slice().is_empty() {
            let Some(text) = self.texts.next()? else { break };
            let documents = if text.is_json {
                vec![parse_json(&text)?]
            } else {
                match Meter::default().measure(&text).and_then(|()| yaml::parse(&text)) {
                    Err(error) if text.may_be_cut_off && error.is::<SyntaxError>() => {
                        self.cut_off_at = Some(text.first_line);
                        break;
                    }
                    parsed => parsed?,
                }
            };
            self.parsed = documents.into_iter().flat_map(Document::unpacked).collect::<Vec<_>>().into_iter();
        }
        Ok(self.parsed.next())
    }

    /// The file, and the line up to which it has been read.
    pub(crate) fn place(&self) -> String {
        format!("{}:{}", self.texts.file, self.cut_off_at.unwrap_or(self.texts.line))
    }

    /// Whether the file has ended inside a document.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.texts.is_cut_off || self.cut_off_at.is_some()
    }
}

/// This is many times faster than the YAML parser, and takes whatever the API server can store.
fn parse_json(text: &Text<'_>) -> Result<Document> {
    let value = depth::parse(text.content, PhantomData).map_err(|error| anyhow!("{}: {error}", text.place(1)))?;
    Ok(Document::new(value, Lines { line: 1, below: Vec::new() }, text.file.clone(), text.first_line))
}
