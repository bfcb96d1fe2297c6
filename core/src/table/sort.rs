//! A table's entries in key order.
//!
//! Keys are sorted eight bytes at a time, as numbers, and only those that tie are read further.
//! Comparing whole keys would miss the cache at every comparison.

use super::memory::prefetch;
use super::{CountTable, EntryId, sort_prefix};
use crate::counts::CountsBuilder;
use crate::filter::KeyFilter;
use crate::model::Counts;

const PREFETCH_AHEAD: usize = 16;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Item {
    prefix: u64,
    id: EntryId,
}

impl CountTable {
    /// The memory that sorting takes for each key.
    pub const SORT_BYTES_PER_KEY: usize = size_of::<Item>() + size_of::<EntryId>();

    /// The entries that pass the filter and have at least this count, in key order.
    pub fn sorted_ids(&self, at_least: u64, filter: &KeyFilter) -> Vec<EntryId> {
        let wanted = |(id, key, count): (EntryId, &[u8], u64)| {
            (count >= at_least && filter.admits(key))
                .then(|| Item { prefix: sort_prefix(key, 0), id })
        };
        let mut items = Vec::with_capacity(if at_least <= 1 { self.len() } else { 0 });
        if at_least >= self.leaders.floor() {
            let leaders = self.leaders.ids().iter().map(|&id| (id, self.entry(id)));
            items.extend(leaders.filter_map(|(id, (key, count))| wanted((id, key, count))));
        } else {
            items.extend(self.iter_with_ids().filter_map(wanted));
        }
        self.sort(&mut items);
        items.iter().map(|item| item.id).collect()
    }

    fn sort(&self, items: &mut [Item]) {
        let mut unsorted = vec![(items, 0)];
        while let Some((items, depth)) = unsorted.pop() {
            items.sort_unstable_by_key(|item| item.prefix);
            for tied in items.chunk_by_mut(|a, b| { a.prefix } == { b.prefix }) {
                if tied.len() == 1 {
                    continue;
                }
                let depth = depth + 8;
                let mut longest = 0;
                for at in 0..tied.len() {
                    self.prefetch_entry(tied.get(at + PREFETCH_AHEAD).map(|item| item.id));
                    let key = self.entry(tied[at].id).0;
                    tied[at].prefix = sort_prefix(key, depth);
                    longest = longest.max(key.len());
                }
                // Keys that end within the prefix differ only in trailing NULs.
                if longest <= depth || tied.len() <= 4 {
                    tied.sort_unstable_by_key(|item| self.entry(item.id).0);
                } else {
                    unsorted.push((tied, depth));
                }
            }
        }
    }

    /// Packs a page of entries off the front of `ids`, and says how many it took.
    pub fn page(&self, ids: &[EntryId]) -> (Counts, usize) {
        let mut page = CountsBuilder::default();
        let mut taken = 0;
        while taken < ids.len() && !page.fills_a_page() {
            self.prefetch_entry(ids.get(taken + PREFETCH_AHEAD).copied());
            let (key, count) = self.entry(ids[taken]);
            page.push(key, count);
            taken += 1;
        }
        (page.finish(), taken)
    }

    #[inline]
    fn prefetch_entry(&self, id: Option<EntryId>) {
        if let Some(id) = id {
            prefetch(self.entries.bytes(), id.offset());
            prefetch(self.entries.bytes(), id.offset() + 32);
        }
    }
}
