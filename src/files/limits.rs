//! Measures YAML before any value is built, so that a file past a limit costs little time and memory.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail};
use serde_saphyr::granit_parser::{self, Event, Parser};

use super::split::Text;

/// The largest file, in MiB. All the CRDs of a large cluster fit in one.
pub(super) const MAX_FILE_MIB: usize = 64;
/// The largest document of a recording. The API server stores no object above 3 MiB, but indentation adds to that.
pub(super) const MAX_EVENT_MIB: usize = 16;
const MAX_DOCUMENTS: usize = 100_000;
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 128;

/// Says where a text stops being YAML, and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct SyntaxError(String);

/// What the texts that were measured would take to hold. An anchor and each of its aliases count as a copy.
#[derive(Default)]
pub(super) struct Meter {
    documents: usize,
    total: Size,
}

#[derive(Clone, Copy, Default)]
struct Size {
    /// Keys count too.
    values: usize,
    bytes: usize,
}

impl Meter {
    /// Fails if the text is no YAML, or takes the total past a limit.
    pub(super) fn measure(&mut self, text: &Text<'_>) -> Result<()> {
        // Each open list or map has its anchor here, which is 0 for none, and the total before it.
        let mut open = Vec::new();
        let mut anchors = HashMap::new();
        let options = granit_parser::options! { emit_comments: false };
        for event in Parser::new_from_str_with_options(text.content, options) {
            let (event, span) = event.map_err(|error| match error.info() {
                // The scanner reads ahead, so its own limit on nesting may come first.
                why if why.contains("recursion limit") => {
                    anyhow!("{}: {}", text.place(error.marker().line()), too_deep())
                }
                why => anyhow!(SyntaxError(format!("{}: {why}", text.place(error.marker().line())))),
            })?;
            let before = self.total;
            let mut ended = None;
            match event {
                Event::DocumentStart(..) => self.documents += 1,
                Event::Scalar(scalar, _, anchor, _) => {
                    self.add(Size { values: 1, bytes: scalar.len() });
                    ended = Some((anchor, before));
                }
                Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                    self.add(Size { values: 1, bytes: 0 });
                    open.push((anchor, before));
                }
                Event::SequenceEnd | Event::MappingEnd => ended = open.pop(),
                Event::Alias(anchor) => self.add(anchors.get(&anchor).copied().unwrap_or_default()),
                _ => {}
            }
            if let Some((anchor @ 1.., start)) = ended {
                let size = Size { values: self.total.values - start.values, bytes: self.total.bytes - start.bytes };
                anchors.insert(anchor, size);
                self.add(size);
            }
            if let Some(excess) = self.excess(open.len()) {
                bail!("{}: {excess}", text.place(span.start.line()));
            }
        }
        Ok(())
    }

    fn add(&mut self, size: Size) {
        self.total.values += size.values;
        self.total.bytes += size.bytes;
    }

    fn excess(&self, depth: usize) -> Option<String> {
        let too_much = if depth > MAX_DEPTH {
            return Some(too_deep());
        } else if self.documents > MAX_DOCUMENTS {
            format!("{MAX_DOCUMENTS} documents")
        } else if self.total.values > MAX_VALUES {
            format!("{MAX_VALUES} keys and values")
        } else if self.total.bytes > MAX_FILE_MIB << 20 {
            format!("{MAX_FILE_MIB} MiB of text, with its aliases written out")
        } else {
            return None;
        };
        Some(format!("the file has more than {too_much}: split it into several files"))
    }
}

fn too_deep() -> String {
    format!("this is nested past the greatest depth, which is {MAX_DEPTH}")
}
