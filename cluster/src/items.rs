//! Cuts the JSON of a list into its items while it arrives.

use std::mem;

/// The items are the objects in the list's one top-level array.
#[derive(Default)]
pub(crate) struct Items {
    depth: usize,
    in_array: bool,
    state: ScanState,
    /// The part of an item that has arrived.
    item: Vec<u8>,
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
    pub(crate) fn feed(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut complete = Vec::new();
        let mut start = 0;
        for (index, byte) in chunk.iter().enumerate() {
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
        }
        if self.depth > 2 && self.in_array {
            self.item.extend_from_slice(&chunk[start..]);
        }
        complete
    }

    /// Whether the list is whole. One that is cut short must not pass for a shorter list.
    pub(crate) fn have_ended(&self) -> bool {
        self.state == ScanState::End
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_items_are_the_same_however_the_text_is_cut() {
        let expected = [r#"{"a":"}]\"{\\","items":[{"b":[]}]}"#, "{}", r#"{"é":1}"#];
        let list =
            format!(r#"{{"kind":"[","metadata":{{"a":{{}}}},"items":[{}],"z":{{"a":[1]}}}}"#, expected.join(", "));
        for size in 1..=list.len() {
            let mut items = Items::default();
            let mut found = Vec::new();
            for chunk in list.as_bytes().chunks(size) {
                assert!(!items.have_ended());
                found.extend(items.feed(chunk));
            }
            assert!(items.have_ended());
            assert_eq!(found, expected.map(str::as_bytes), "in chunks of {size}");
        }
    }
}
