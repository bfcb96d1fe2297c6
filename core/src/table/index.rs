//! From a hash to the entries that may hold its key: open addressing in buckets of one cache line.
//!
//! ```text
//! bucket   [ 8 tags: the high 32 bits of a hash; 0 is free | 8 entry ids ]
//! ```
//!
//! All tags of a bucket are compared at once, without a branch. A bucket's place is the top bits of
//! its tags, so growing needs neither the keys nor their hashes, and runs through memory in order.

use wide::u32x8;

use super::EntryId;
use super::memory::{Region, prefetch};

const SLOTS: usize = 8;

/// The tags, and then the ids.
type Bucket = [[u32; SLOTS]; 2];

#[derive(Debug)]
pub struct Index(Region);

#[inline]
pub fn tag_of(hash: u64) -> u32 {
    (hash >> 32) as u32 | 1
}

#[inline]
fn home(buckets: &[Bucket], tag: u32) -> usize {
    ((u64::from(tag) * buckets.len() as u64) >> 32) as usize
}

/// A bit for each slot that has the tag.
#[inline]
fn matches(bucket: &Bucket, tag: u32) -> u32 {
    u32x8::from_array(bucket[0]).simd_eq(u32x8::splat(tag)).to_bitmask()
}

impl Index {
    pub fn with_room_for(keys: usize) -> Self {
        // Up to three quarters full, few buckets overflow into the next.
        Self(Region::zeroed(keys.div_ceil(SLOTS * 3 / 4).next_power_of_two() * size_of::<Bucket>()))
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.bytes().len()
    }

    pub fn clear(&mut self) {
        self.0.bytes_mut().fill(0);
    }

    #[inline]
    pub fn reserve(&mut self, keys: usize) {
        if keys > self.read().0.len() * (SLOTS * 3 / 4) {
            self.grow(keys);
        }
    }

    #[cold]
    fn grow(&mut self, keys: usize) {
        let mut grown = Self::with_room_for(keys);
        let mut slots = grown.write();
        for [tags, ids] in self.read().0 {
            for (&tag, &id) in tags.iter().zip(ids).take_while(|(tag, _)| **tag != 0) {
                if let Err(free) = slots.read().find(tag, |_| false) {
                    slots.fill(free, tag, EntryId(id));
                }
            }
        }
        *self = grown;
    }

    #[inline]
    pub fn read(&self) -> Slots<'_> {
        Slots(bytemuck::cast_slice(self.0.bytes()))
    }

    #[inline]
    pub fn write(&mut self) -> SlotsMut<'_> {
        SlotsMut(bytemuck::cast_slice_mut(self.0.bytes_mut()))
    }
}

#[derive(Clone, Copy)]
pub struct Slots<'a>(&'a [Bucket]);

pub struct SlotsMut<'a>(&'a mut [Bucket]);

/// A bucket, and a slot in it.
pub struct FreeSlot(usize, usize);

impl Slots<'_> {
    #[inline]
    pub fn prefetch(self, tag: u32) {
        prefetch(self.0, home(self.0, tag));
    }

    /// The likeliest entry, and whether there is one. If not, the id is 0.
    #[inline]
    pub fn first_match(self, tag: u32) -> (EntryId, bool) {
        let bucket = &self.0[home(self.0, tag)];
        let found = matches(bucket, tag);
        let id = bucket[1][(found | 1 << (SLOTS - 1)).trailing_zeros() as usize % SLOTS];
        (EntryId(std::hint::select_unpredictable(found != 0, id, 0)), found != 0)
    }

    /// The entry that `is_key` accepts, or else the slot where the key belongs.
    #[inline(always)]
    pub fn find(self, tag: u32, is_key: impl Fn(EntryId) -> bool) -> Result<EntryId, FreeSlot> {
        let mut place = home(self.0, tag);
        loop {
            let bucket = &self.0[place];
            let mut found = matches(bucket, tag);
            while found != 0 {
                let id = EntryId(bucket[1][found.trailing_zeros() as usize % SLOTS]);
                if is_key(id) {
                    return Ok(id);
                }
                found &= found - 1;
            }
            match matches(bucket, 0) {
                0 => place = (place + 1) & (self.0.len() - 1),
                free => return Err(FreeSlot(place, free.trailing_zeros() as usize % SLOTS)),
            }
        }
    }
}

impl SlotsMut<'_> {
    #[inline]
    pub fn read(&self) -> Slots<'_> {
        Slots(self.0)
    }

    #[inline]
    pub fn fill(&mut self, FreeSlot(place, slot): FreeSlot, tag: u32, id: EntryId) {
        (self.0[place][0][slot], self.0[place][1][slot]) = (tag, id.0);
    }
}
