//! Merges scans by key, holding one page of each.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use futures::TryStreamExt;
use shardtop_core::counts::Position;
use shardtop_core::table::sort_prefix;
use shardtop_core::{Counts, CountsBuilder, KeySpan, Result};

use crate::candidates::Candidates;
use crate::source::Pages;

/// Where one scan stands.
struct Cursor {
    source: usize,
    pages: Pages,
    page: Counts,
    position: Position,
    entry: KeySpan,
}

/// A cursor in the heap. Most comparisons are settled by the prefix.
struct Head {
    prefix: u64,
    cursor: Box<Cursor>,
}

impl Head {
    #[inline]
    fn key(&self) -> &[u8] {
        self.cursor.entry.key(&self.cursor.page.keys)
    }

    /// Moves on within the page; false at its end.
    #[inline]
    fn step(&mut self) -> bool {
        let cursor = &mut *self.cursor;
        let Some(entry) = cursor.page.next_span(&mut cursor.position) else { return false };
        cursor.entry = entry;
        self.prefix = sort_prefix(self.key(), 0);
        true
    }
}

/// Reversed, so that the least key is on top of the heap.
impl Ord for Head {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.prefix.cmp(&self.prefix).then_with(|| other.key().cmp(self.key()))
    }
}

impl PartialOrd for Head {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

pub struct Merge {
    sources: usize,
    heads: BinaryHeap<Head>,
    /// Cursors at the end of their page. The merge cannot go on until they have the next.
    drained: Vec<Head>,
    key: Vec<u8>,
    /// The entries taken from all scans so far.
    pub entries_read: u64,
}

impl Merge {
    pub fn new(scans: Vec<Pages>) -> Self {
        let start = |(source, pages)| {
            let (page, position, entry) = Default::default();
            Head { prefix: 0, cursor: Box::new(Cursor { source, pages, page, position, entry }) }
        };
        let drained: Vec<Head> = scans.into_iter().enumerate().map(start).collect();
        Self {
            sources: drained.len(),
            heads: BinaryHeap::new(),
            drained,
            key: Vec::new(),
            entries_read: 0,
        }
    }

    /// Returns whether any key is left.
    async fn turn_pages(&mut self) -> Result<bool> {
        while let Some(mut head) = self.drained.pop() {
            while let Some(page) = head.cursor.pages.try_next().await? {
                (head.cursor.page, head.cursor.position) = (page, Position::default());
                if head.step() {
                    self.heads.push(head);
                    break;
                }
            }
        }
        Ok(!self.heads.is_empty())
    }

    /// Takes the least key from every scan that has it, and names each of those to `sent_by`.
    #[inline]
    fn next_key(&mut self, mut sent_by: impl FnMut(usize)) -> Option<(&[u8], u64)> {
        let least = self.heads.peek().filter(|_| self.drained.is_empty())?;
        let prefix = least.prefix;
        self.key.clear();
        self.key.extend_from_slice(least.key());
        let mut sum = 0u64;
        loop {
            let mut head = self.heads.peek_mut()?;
            sum = sum.saturating_add(head.cursor.entry.weight);
            sent_by(head.cursor.source);
            self.entries_read += 1;
            if head.step() {
                drop(head);
            } else {
                self.drained.push(PeekMut::pop(head));
            }
            if !self
                .heads
                .peek()
                .is_some_and(|next| next.prefix == prefix && next.key() == self.key)
            {
                return Some((&self.key, sum));
            }
        }
    }

    /// The next keys and their sums.
    pub async fn next_page(&mut self) -> Result<Option<Counts>> {
        crate::pause().await;
        let mut page = CountsBuilder::default();
        while !page.fills_a_page() && self.turn_pages().await? {
            while let Some((key, sum)) = self.next_key(|_| ()) {
                page.push(key, sum);
                if page.fills_a_page() {
                    break;
                }
            }
        }
        Ok(Some(page.finish()).filter(|page| !page.is_empty()))
    }

    /// The next keys and their sums, with the scans that each came from.
    pub async fn next_candidates(&mut self) -> Result<Option<Candidates>> {
        crate::pause().await;
        let mut candidates = Candidates::new(self.sources);
        while !candidates.is_full() && self.turn_pages().await? {
            while !candidates.is_full() {
                let at = candidates.len();
                let Some((key, sum)) = self.next_key(|source| candidates.note_sent(source, at))
                else {
                    break;
                };
                candidates.push(key, sum);
            }
        }
        Ok(Some(candidates).filter(|candidates| candidates.len() > 0))
    }
}
