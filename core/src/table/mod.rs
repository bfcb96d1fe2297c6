//! The count table: keys to counts, tuned against page faults and cache misses.
//!
//! ```text
//! slots    [ high 32 bits of the hash | entry id ] ...     open addressing; 0 is an empty slot
//! entries  [ count: u64 | length: u32 | key | padding to 4 ] ...     in order of arrival
//! ```
//!
//! A new key touches one random slot and the end of the entries. Growing moves only the slots, in
//! order and without hashing, because a slot's place is the top bits of what it holds. Keys are
//! added in groups: all are hashed and prefetched before any is probed.

mod key;
mod leaders;
mod memory;
mod sort;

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
/// Below this many slots the table stays in the cache, and prefetching only costs.
const CACHED_SLOTS: usize = 1 << 15;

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
    slots: Region,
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
            slots: Region::zeroed(4 * 8),
            entries: Region::zeroed(0),
            // No entry has the id 0, so that no slot in use is 0.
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
            + self.slots.bytes().len()
            + self.entries.resident_bytes(self.entry_bytes)
            + self.leaders.memory_bytes()
    }

    /// Empties the table and keeps its memory.
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.slots.words_mut().fill(0);
            (self.entry_bytes, self.len, self.total) = (ALIGN_BYTES, 0, 0);
            self.leaders = Leaders::default();
        }
    }

    pub fn add_counts(&mut self, counts: &Counts) {
        self.add_spans(&counts.keys, counts.spans());
    }

    pub fn add_table(&mut self, other: &Self) {
        let span = |(id, key, count): (EntryId, &[u8], u64)| {
            KeySpan::new(id.offset() + HEADER_BYTES, key.len(), count)
        };
        assert!(u32::try_from(other.entry_bytes).is_ok(), "only small tables are added whole");
        self.add_spans(other.entries.bytes(), other.iter_with_ids().map(span));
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
            self.reserve(group);
            self.add_group(text, group);
            if self.leaders.is_crowded() {
                let entries = self.entries.bytes();
                self.leaders.thin_out(|id| read_entry(entries, id).1);
            }
        }
    }

    fn add_group(&mut self, text: &[u8], group: &[KeySpan]) {
        let (slots, entries) = (self.slots.words_mut(), self.entries.bytes_mut());
        let shift = place_shift(slots);
        let mut hashes = [0; GROUP_KEYS];
        for (hash, &span) in hashes.iter_mut().zip(group) {
            *hash = self.hasher.hash(text, span);
            prefetch(slots, (*hash >> shift) as usize);
        }
        if slots.len() > CACHED_SLOTS {
            for &hash in &hashes[..group.len()] {
                let slot = slots[(hash >> shift) as usize];
                let id = if same_tag(slot, hash) { slot as u32 } else { 0 };
                prefetch(entries, EntryId(id).offset());
                prefetch(entries, EntryId(id).offset() + HEADER_BYTES + BLOCK_BYTES - 1);
            }
        }
        for (&hash, &span) in hashes.iter().zip(group).filter(|(_, span)| span.weight > 0) {
            let (id, before) = match find(slots, entries, hash, text, span) {
                Ok(id) => (id, read_count(entries, id)),
                Err(place) => {
                    let id = EntryId((self.entry_bytes / ALIGN_BYTES) as u32);
                    let entry = &mut entries[self.entry_bytes..];
                    entry[8..HEADER_BYTES].copy_from_slice(&span.len.to_ne_bytes());
                    key::copy(text, span, &mut entry[HEADER_BYTES..]);
                    slots[place] = hash >> 32 << 32 | u64::from(id.0);
                    self.entry_bytes += entry_size(span.len as usize);
                    self.len += 1;
                    (id, 0)
                }
            };
            let count = before + span.weight;
            entries[id.offset()..][..8].copy_from_slice(&count.to_ne_bytes());
            self.leaders.note(id, before, count);
            self.total += span.weight;
        }
    }

    /// Makes room as though every key of the group were new.
    #[inline]
    fn reserve(&mut self, group: &[KeySpan]) {
        let added: usize = group.iter().map(|span| entry_size(span.len as usize)).sum();
        let needed = self.entry_bytes + added + BLOCK_BYTES;
        if needed > self.entries.bytes().len() {
            assert!(needed <= 2 * Self::MAX_BYTES, "a count table outgrew its entry ids");
            self.entries
                .grow(needed.next_power_of_two(), self.entry_bytes.min(self.entries.bytes().len()));
        }
        // Slots are small, and at half full nearly every probe ends at its first.
        let needed = 2 * (self.len + group.len());
        if needed > self.slots.words().len() {
            self.grow_slots(needed.next_power_of_two());
        }
    }

    #[cold]
    fn grow_slots(&mut self, count: usize) {
        let mut grown = Region::zeroed(count * 8);
        let slots = grown.words_mut();
        let shift = place_shift(slots);
        let mut used = [0; GROUP_KEYS];
        for old in self.slots.words().chunks(GROUP_KEYS) {
            // Half of the slots are empty, at random: gather the others without a branch.
            let mut filled = 0;
            for &slot in old {
                used[filled % GROUP_KEYS] = slot;
                filled += usize::from(slot != 0);
            }
            for &slot in &used[..filled] {
                let mut place = (slot >> shift) as usize;
                while slots[place] != 0 {
                    place = (place + 1) & (count - 1);
                }
                slots[place] = slot;
            }
        }
        self.slots = grown;
    }

    /// The count of each key of `keys`, in order; 0 for an absent one.
    pub fn lookup(&self, keys: &Counts) -> Vec<u64> {
        let (slots, entries) = (self.slots.words(), self.entries.bytes());
        let count = |span| {
            let found = find(slots, entries, self.hasher.hash(&keys.keys, span), &keys.keys, span);
            found.map_or(0, |id| read_count(entries, id))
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
fn place_shift(slots: &[u64]) -> u32 {
    64 - slots.len().trailing_zeros()
}

#[inline]
fn same_tag(slot: u64, hash: u64) -> bool {
    (slot ^ hash) >> 32 == 0
}

#[inline]
fn entry_size(key_len: usize) -> usize {
    (HEADER_BYTES + key_len).next_multiple_of(ALIGN_BYTES)
}

#[inline]
fn read_count(entries: &[u8], id: EntryId) -> u64 {
    bytemuck::pod_read_unaligned(&entries[id.offset()..][..8])
}

#[inline]
fn read_entry(entries: &[u8], id: EntryId) -> (&[u8], u64) {
    let (header, rest) = entries[id.offset()..].split_at(HEADER_BYTES);
    let len: u32 = bytemuck::pod_read_unaligned(&header[8..]);
    (&rest[..len as usize], bytemuck::pod_read_unaligned(&header[..8]))
}

/// The key's entry, or else the empty slot where it belongs.
#[inline(always)]
fn find(
    slots: &[u64],
    entries: &[u8],
    hash: u64,
    text: &[u8],
    span: KeySpan,
) -> Result<EntryId, usize> {
    let mut place = (hash >> place_shift(slots)) as usize;
    loop {
        let slot = slots[place];
        if slot == 0 {
            return Err(place);
        }
        if same_tag(slot, hash) {
            let id = EntryId(slot as u32);
            let (header, stored) = entries[id.offset()..].split_at(HEADER_BYTES);
            if header[8..] == span.len.to_ne_bytes() && key::equal(text, span, stored) {
                return Ok(id);
            }
        }
        place = (place + 1) & (slots.len() - 1);
    }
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
