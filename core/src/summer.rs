//! Sums equal keys for as long as that pays.
//!
//! Frequent keys come early. Once the table has outgrown the cache and nearly every key is still a
//! new one, it takes no more keys: those that it lacks go into the batch as they come.

use crate::counts::{CountsBuilder, KeySpan};
use crate::table::CountTable;

const CACHED_KEYS: usize = 10_000;
/// The share of new keys is judged after every so many events.
const STRETCH_EVENTS: usize = 8192;

#[derive(Debug, Default)]
pub struct Summer {
    table: CountTable,
    unsummed: CountsBuilder,
    is_closed: bool,
    stretch_events: usize,
    keys_before_stretch: usize,
}

impl Summer {
    pub fn add_all(&mut self, text: &[u8], spans: &[KeySpan]) {
        if self.is_closed {
            return self.table.add_known(text, spans, |span| self.unsummed.push_span(text, span));
        }
        self.table.add_all(text, spans);
        self.stretch_events += spans.len();
        if self.stretch_events >= STRETCH_EVENTS {
            let new_keys = self.table.len() - self.keys_before_stretch;
            self.is_closed =
                self.table.len() >= CACHED_KEYS && new_keys * 5 >= self.stretch_events * 4;
            (self.stretch_events, self.keys_before_stretch) = (0, self.table.len());
        }
    }

    pub fn byte_len(&self) -> usize {
        self.table.key_bytes() + 3 * self.table.len() + self.unsummed.byte_len()
    }

    /// Takes all entries, and keeps the table's memory.
    pub fn take(&mut self) -> CountsBuilder {
        let mut all = std::mem::take(&mut self.unsummed);
        let (text, spans) = self.table.spans();
        spans.for_each(|span| all.push_span(text, span));
        self.table.clear();
        self.unsummed = all.with_same_room();
        (self.is_closed, self.stretch_events, self.keys_before_stretch) = (false, 0, 0);
        all
    }
}
