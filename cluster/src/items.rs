//! Cuts the JSON of a list into its items while it arrives, so that the whole list is never in memory.

use std::{collections::VecDeque, io, mem};

use futures::{AsyncBufRead, AsyncBufReadExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;

/// Reads the API server's response to a list.
pub(crate) struct ListReader<Body> {
    body: Body,
    items: Items,
    arrived: VecDeque<Vec<u8>>,
}

impl<Body: AsyncBufRead + Unpin> ListReader<Body> {
    pub(crate) fn new(body: Body) -> Self {
        Self { body, items: Items::default(), arrived: VecDeque::new() }
    }

    /// The JSON of the next item. This reads to the end of the response, or its connection could not be used again.
    pub(crate) async fn next(&mut self) -> kube::Result<Option<String>> {
        while self.arrived.is_empty() {
            let chunk = self.body.fill_buf().await.map_err(kube::Error::ReadEvents)?;
            match chunk.len() {
                0 if self.items.have_ended() => break,
                0 => return Err(kube::Error::ReadEvents(io::ErrorKind::UnexpectedEof.into())),
                length => {
                    self.arrived.extend(self.items.feed(chunk));
                    self.body.consume_unpin(length);
                }
            }
        }
        self.arrived.pop_front().map(String::from_utf8).transpose().map_err(kube::Error::FromUtf8)
    }

    /// The list's own metadata, once all items have been read. A custom resource has it after them.
    pub(crate) fn metadata(&self) -> kube::Result<ListMeta> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
        }
        let list: List = serde_json::from_slice(&self.items.rest).map_err(kube::Error::SerdeError)?;
        Ok(list.metadata)
    }
}

/// The items are the objects in the list's one top-level array.
#[derive(Default)]
struct Items {
    depth: usize,
    in_array: bool,
    state: ScanState,
    /// The part of an item that has arrived.
    item: Vec<u8>,
    /// The list without its items.
    rest: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ScanState {
    #[default]
    Structure,
    InString,
    AfterBackslash,
    End,
}

impl Items {
    /// Takes the next bytes, and returns the items that they complete.
    fn feed(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut complete = Vec::new();
        let mut start = 0;
        for (index, byte) in chunk.iter().enumerate() {
            let was_among_items = self.is_among_items();
            match (self.state, byte) {
                (ScanState::InString, b'\\') => self.state = ScanState::AfterBackslash,
                (ScanState::InString, b'"') => self.state = ScanState::Structure,
                (ScanState::AfterBackslash, _) | (ScanState::Structure, b'"') => self.state = ScanState::InString,
                (ScanState::Structure, b'[' | b'{') => {
                    self.depth += 1;
                    match self.depth {
                        2 => self.in_array = *byte == b'[',
                        3 => start = index,
                        _ => {}
                    }
                }
                (ScanState::Structure, b']' | b'}') => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.depth == 0 {
                        self.state = ScanState::End;
                    } else if self.depth == 2 && self.in_array {
                        self.item.extend_from_slice(&chunk[start..=index]);
                        complete.push(mem::take(&mut self.item));
                    }
                }
                _ => {}
            }
            if !(was_among_items && self.is_among_items()) {
                self.rest.push(*byte);
            }
        }
        if self.depth > 2 && self.in_array {
            self.item.extend_from_slice(&chunk[start..]);
        }
        complete
    }

    fn is_among_items(&self) -> bool {
        self.in_array && self.depth >= 2
    }

    /// Whether the list is whole. One that is cut short must not pass for a shorter list.
    fn have_ended(&self) -> bool {
        self.state == ScanState::End
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, io::BufReader};

    use super::*;

    const ITEMS: [&str; 3] = [r#"{"a":"}]\"{\\","items":[{"b":[]}]}"#, "{}", r#"{"é":1}"#];

    fn list() -> String {
        let items = ITEMS.join(", ");
        format!(r#"{{"kind":"[","y":{{"a":{{}}}},"items":[{items}],"z":{{"a":[1]}},"metadata":{{"continue":"]"}}}}"#)
    }

    fn read(text: &[u8], chunk_size: usize) -> kube::Result<(Vec<String>, ListMeta)> {
        let mut reader = ListReader::new(BufReader::with_capacity(chunk_size, text));
        let mut items = Vec::new();
        while let Some(item) = reader.next().now_or_never().unwrap()? {
            items.push(item);
        }
        Ok((items, reader.metadata()?))
    }

    #[test]
    fn the_items_and_the_metadata_are_the_same_however_the_text_is_cut() {
        let list = list() + "\n";
        for size in 1..=list.len() {
            let (items, metadata) = read(list.as_bytes(), size).unwrap();
            assert_eq!(items, ITEMS, "in chunks of {size}");
            assert_eq!(metadata.continue_.as_deref(), Some("]"), "in chunks of {size}");
        }
    }

    #[test]
    fn a_list_that_is_cut_short_is_an_error() {
        let list = list();
        for length in 0..list.len() {
            assert!(matches!(read(&list.as_bytes()[..length], 7), Err(kube::Error::ReadEvents(_))), "at {length}");
        }
    }
}
