//! The count table: keys to counts, tuned against page faults and cache misses.
//!
//! ```text
//! entries  [ count: u64 | length: u32 | key | padding to 4 ] ...     in order of arrival
//! ```
//!
//! A new key touches one line of the index and the end of the entries, and growing moves no entry.
//! Keys are added in groups, a step at a time: all are hashed and prefetched before any is probed,
//! and those that are known are added before those that are new, so that few branches surprise.

mod index;
mod key;
mod leaders;
mod memory;
mod sort;

use self::index::{Index, tag_of};
use self::key::BLOCK_BYTES;
pub use self::key::{KeyHasher, sort_prefix};
use self::leaders::Leaders;
use self::memory::{Region, prefetch};
use crate::counts::KeySpan;
use crate::filter::KeyFilter;
use crate::model::Counts;
use crate::select::{Ranked, first_k};

const GROUP_KEYS: usize = 64;
const HEADER_BYTES: usize = 12;
const ALIGN_BYTES: usize = 4;

/// Names an entry for as long as the table lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EntryId(u32);

impl EntryId {
    #[inline]
    fn offset(self) -> usize {
        self.0 as usize * ALIGN_BYTES
    }
}

/// Callers keep the total weight within [`crate::limits::MAX_TOTAL`], so that no count wraps, and
/// the memory within [`CountTable::MAX_BYTES`].
#[derive(Debug)]
pub struct CountTable {
    index: Index,
    entries: Region,
    entry_bytes: usize,
    len: usize,
    total: u64,
    leaders: Leaders,
    hasher: KeyHasher,
}

impl Default for CountTable {
    fn default() -> Self {
        Self {
            index: Index::with_room_for(0),
            entries: Region::zeroed(0),
            // No entry has the id 0.
            entry_bytes: ALIGN_BYTES,
            len: 0,
            total: 0,
            leaders: Leaders::default(),
            hasher: KeyHasher::default(),
        }
    }
}

impl CountTable {
    /// Half of what an [`EntryId`] can address.
    pub const MAX_BYTES: usize = 8 << 30;

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// The bytes of all keys, or slightly more.
    pub fn key_bytes(&self) -> usize {
        self.entry_bytes - self.len * HEADER_BYTES
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + self.index.memory_bytes()
            + self.entries.resident_bytes(self.entry_bytes)
            + self.leaders.memory_bytes()
    }

    /// Empties the table and keeps its memory.
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.index.clear();
            (self.entry_bytes, self.len, self.total) = (ALIGN_BYTES, 0, 0);
            self.leaders = Leaders::default();
        }
    }

    pub fn add_counts(&mut self, counts: &Counts) {
        self.add_spans(&counts.keys, counts.spans());
    }

    pub fn add_table(&mut self, other: &Self) {
        let (text, spans) = other.spans();
        self.add_spans(text, spans);
    }

    /// The entries as spans of one text, for a table of less than 4 GiB.
    pub(crate) fn spans(&self) -> (&[u8], impl Iterator<Item = KeySpan>) {
        assert!(u32::try_from(self.entry_bytes).is_ok(), "a span cannot reach so far");
        let span = |(id, key, count): (EntryId, &[u8], u64)| {
            KeySpan::new(id.offset() + HEADER_BYTES, key.len(), count)
        };
        (self.entries.bytes(), self.iter_with_ids().map(span))
    }

    fn add_spans(&mut self, text: &[u8], mut spans: impl Iterator<Item = KeySpan>) {
        let mut group = [KeySpan::default(); GROUP_KEYS];
        loop {
            let filled = group.iter_mut().zip(&mut spans).map(|(slot, span)| *slot = span).count();
            self.add_all(text, &group[..filled]);
            if filled < GROUP_KEYS {
                return;
            }
        }
    }

    /// Adds the keys that lie in `text`. A weight of 0 adds nothing.
    pub fn add_all(&mut self, text: &[u8], spans: &[KeySpan]) {
        for group in spans.chunks(GROUP_KEYS) {
            let mut tags = [0; GROUP_KEYS];
            let others = self.add_to_likely_entries(text, group, &mut tags);
            if others != 0 {
                self.find_or_insert(text, group, &tags, others);
            }
            self.thin_out_leaders();
        }
    }

    /// Adds nearly all keys that the table has already, and hands back the others.
    pub fn add_known(&mut self, text: &[u8], spans: &[KeySpan], mut other: impl FnMut(KeySpan)) {
        for group in spans.chunks(GROUP_KEYS) {
            set_bits(self.add_to_likely_entries(text, group, &mut [0; GROUP_KEYS]))
                .for_each(|at| other(group[at]));
            self.thin_out_leaders();
        }
    }

    /// Returns a bit for each key that is not in the first place where it could be.
    fn add_to_likely_entries(
        &mut self,
        text: &[u8],
        group: &[KeySpan],
        tags: &mut [u32; GROUP_KEYS],
    ) -> u64 {
        let (slots, entries) = (self.index.read(), self.entries.bytes_mut());
        for (tag, &span) in tags.iter_mut().zip(group) {
            *tag = tag_of(self.hasher.hash(text, span));
            slots.prefetch(*tag);
        }
        let (mut ids, mut likely) = ([EntryId(0); GROUP_KEYS], 0);
        for (at, (id, &tag)) in ids.iter_mut().zip(&tags[..group.len()]).enumerate() {
            let is_found;
            (*id, is_found) = slots.first_match(tag);
            likely |= u64::from(is_found) << at;
            prefetch(entries, id.offset());
            prefetch(entries, id.offset() + HEADER_BYTES + BLOCK_BYTES - 1);
        }
        let (mut others, mut weight) = (!likely & u64::MAX >> (GROUP_KEYS - group.len()), 0);
        for at in set_bits(likely) {
            let (id, span) = (ids[at], group[at]);
            if holds_key(entries, id, text, span) {
                add_to_entry(entries, &mut self.leaders, id, span.weight);
                weight += span.weight;
            } else {
                others |= 1 << at;
            }
        }
        self.total += weight;
        others
    }

    fn find_or_insert(
        &mut self,
        text: &[u8],
        group: &[KeySpan],
        tags: &[u32; GROUP_KEYS],
        chosen: u64,
    ) {
        self.index.reserve(self.len + chosen.count_ones() as usize);
        let added: usize = group.iter().map(|span| entry_size(span.len as usize)).sum();
        self.reserve_entries(self.entry_bytes + added + BLOCK_BYTES);
        let (mut slots, entries) = (self.index.write(), self.entries.bytes_mut());
        let (mut entry_bytes, mut len, mut total) = (self.entry_bytes, self.len, self.total);
        for (span, tag) in
            set_bits(chosen).map(|at| (group[at], tags[at])).filter(|(span, _)| span.weight > 0)
        {
            total += span.weight;
            match slots.read().find(tag, |id| holds_key(entries, id, text, span)) {
                Ok(id) => add_to_entry(entries, &mut self.leaders, id, span.weight),
                Err(free) => {
                    let id = EntryId((entry_bytes / ALIGN_BYTES) as u32);
                    let (header, key) = entries[entry_bytes..].split_at_mut(HEADER_BYTES);
                    header[..8].copy_from_slice(&span.weight.to_ne_bytes());
                    header[8..].copy_from_slice(&span.len.to_ne_bytes());
                    key::copy(text, span, key);
                    slots.fill(free, tag, id);
                    self.leaders.note(id, 0, span.weight);
                    entry_bytes += entry_size(span.len as usize);
                    len += 1;
                }
            }
        }
        (self.entry_bytes, self.len, self.total) = (entry_bytes, len, total);
    }

    #[inline]
    fn reserve_entries(&mut self, bytes: usize) {
        let room = self.entries.bytes().len();
        if bytes > room {
            assert!(bytes <= 2 * Self::MAX_BYTES, "a count table outgrew its entry ids");
            self.entries.grow(bytes.next_power_of_two(), self.entry_bytes.min(room));
        }
    }

    #[inline]
    fn thin_out_leaders(&mut self) {
        if self.leaders.is_crowded() {
            let entries = self.entries.bytes();
            self.leaders.thin_out(|id| read_entry(entries, id).1);
        }
    }

    /// The count of each key of `keys`, in order; 0 for an absent one.
    pub fn lookup(&self, keys: &Counts) -> Vec<u64> {
        let (slots, entries) = (self.index.read(), self.entries.bytes());
        let count = |span| {
            let tag = tag_of(self.hasher.hash(&keys.keys, span));
            slots
                .find(tag, |id| holds_key(entries, id, &keys.keys, span))
                .map_or(0, |id| read_entry(entries, id).1)
        };
        keys.spans().map(count).collect()
    }

    #[inline]
    pub fn entry(&self, id: EntryId) -> (&[u8], u64) {
        read_entry(self.entries.bytes(), id)
    }

    /// The entries in order of arrival.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.iter_with_ids().map(|(_, key, count)| (key, count))
    }

    #[inline]
    fn iter_with_ids(&self) -> impl Iterator<Item = (EntryId, &[u8], u64)> {
        let entries = self.entries.bytes();
        let mut offset = ALIGN_BYTES;
        (0..self.len).map(move |_| {
            let id = EntryId((offset / ALIGN_BYTES) as u32);
            let (key, count) = read_entry(entries, id);
            offset += entry_size(key.len());
            (id, key, count)
        })
    }

    /// Whether the first `n` entries can be had without a scan.
    pub fn leaders_hold(&self, n: usize) -> bool {
        self.leaders.ids().len() >= n.min(self.len)
    }

    /// The first `n` entries that pass the filter, in the order of an answer.
    pub fn top(&self, n: usize, filter: &KeyFilter) -> Vec<Ranked<&[u8]>> {
        let rank = |(key, count)| filter.admits(key).then(|| Ranked::new(key, count));
        let leaders = self.leaders.ids();
        let top = first_k(leaders.iter().map(|&id| self.entry(id)).filter_map(rank), n);
        if top.len() == n || leaders.len() == self.len {
            return top;
        }
        first_k(self.iter().filter_map(rank), n)
    }
}

#[inline]
fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(at)
    })
}

#[inline]
fn entry_size(key_len: usize) -> usize {
    (HEADER_BYTES + key_len).next_multiple_of(ALIGN_BYTES)
}

#[inline(always)]
fn add_to_entry(entries: &mut [u8], leaders: &mut Leaders, id: EntryId, weight: u64) {
    let count = &mut entries[id.offset()..][..8];
    let before: u64 = bytemuck::pod_read_unaligned(count);
    count.copy_from_slice(&(before + weight).to_ne_bytes());
    leaders.note(id, before, before + weight);
}

#[inline]
fn read_entry(entries: &[u8], id: EntryId) -> (&[u8], u64) {
    let (header, rest) = entries[id.offset()..].split_at(HEADER_BYTES);
    let len: u32 = bytemuck::pod_read_unaligned(&header[8..]);
    (&rest[..len as usize], bytemuck::pod_read_unaligned(&header[..8]))
}

#[inline(always)]
fn holds_key(entries: &[u8], id: EntryId, text: &[u8], span: KeySpan) -> bool {
    let (header, stored) = entries[id.offset()..].split_at(HEADER_BYTES);
    header[8..] == span.len.to_ne_bytes() && key::equal(text, span, stored)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;

    /// Keys of every length around the block size, with shared prefixes and NULs.
    fn awkward_key(random: &mut StdRng, variety: u32) -> Vec<u8> {
        let number = random.random_range(0..variety).min(random.random_range(0..variety));
        let mut key = vec![b'p'; [0, 7, 8, 26, 70][number as usize % 5]];
        key.extend(number.to_string().bytes().take(number as usize / 5));
        key.extend(vec![0; number as usize % 3]);
        key
    }

    #[test]
    fn a_table_agrees_with_a_btree() {
        let mut random = StdRng::seed_from_u64(7);
        let mut table = CountTable::default();
        for (variety, events) in [(1, 5), (40, 900), (9000, 60_000), (900_000, 200_000), (9, 0)] {
            table.clear();
            let mut truth = BTreeMap::<Vec<u8>, u64>::new();
            let events: Counts = (0..events)
                .map(|_| (awkward_key(&mut random, variety), random.random_range(0..4)))
                .collect();
            table.add_counts(&events);
            for (key, weight) in events.iter().filter(|&(_, weight)| weight > 0) {
                *truth.entry(key.to_vec()).or_default() += weight;
            }
            assert_eq!((table.len(), table.total()), (truth.len(), truth.values().sum()));
            let expected = events.iter().map(|(key, _)| truth.get(key).copied().unwrap_or(0));
            assert!(table.lookup(&events).into_iter().eq(expected));

            let entries = || truth.iter().map(|(key, &count)| (key.as_slice(), count));
            for filter in [KeyFilter::default(), KeyFilter::new("1", "^p{9}").unwrap()] {
                let admitted = || entries().filter(|(key, _)| filter.admits(key));
                for at_least in [1, 3, 20] {
                    let sorted = table.sorted_ids(at_least, &filter);
                    let wanted = admitted().filter(|&(_, count)| count >= at_least);
                    assert!(sorted.iter().map(|&id| table.entry(id)).eq(wanted));
                }
                let mut ranked: Vec<_> = admitted().map(|(key, n)| Ranked::new(key, n)).collect();
                ranked.sort();
                for n in [1, 100, 10_000] {
                    assert_eq!(table.top(n, &filter), ranked[..n.min(ranked.len())]);
                }
            }
        }
    }
}
