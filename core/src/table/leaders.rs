//! The entries with the highest counts, kept up to date so that a query need not scan the table.
//!
//! Invariant: the list holds exactly the entries whose count is at least the floor. Counts only
//! grow, so an entry joins at the one moment when it crosses the floor.

use super::EntryId;
use crate::select::kth_largest;

/// Enough for the first round of k = 1000.
const KEPT: usize = 2048;

#[derive(Debug)]
pub struct Leaders {
    floor: u64,
    ids: Vec<EntryId>,
}

impl Default for Leaders {
    fn default() -> Self {
        Self { floor: 1, ids: Vec::new() }
    }
}

impl Leaders {
    #[inline]
    pub fn note(&mut self, id: EntryId, before: u64, after: u64) {
        // One comparison for `before < floor && floor <= after`, which is rarely true.
        if after.wrapping_sub(self.floor) < after - before {
            self.ids.push(id);
        }
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.ids.len() >= 2 * KEPT
    }

    /// Raises the floor until at most [`KEPT`] entries reach it.
    #[cold]
    pub fn thin_out(&mut self, count_of: impl Fn(EntryId) -> u64) {
        self.floor = kth_largest(self.ids.iter().map(|&id| count_of(id)), KEPT + 1) + 1;
        self.ids.retain(|&id| count_of(id) >= self.floor);
    }

    pub fn floor(&self) -> u64 {
        self.floor
    }

    pub fn ids(&self) -> &[EntryId] {
        &self.ids
    }

    pub fn memory_bytes(&self) -> usize {
        self.ids.capacity() * size_of::<EntryId>()
    }
}
