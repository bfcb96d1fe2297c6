//! Whatever was read from segments and is worth keeping, under one limit on memory.

use std::any::Any;
use std::sync::Arc;

use quick_cache::{OptionsBuilder, Weighter};
use shardtop_core::Result;
use shardtop_query::{Leaders, SharedTable};
use xxhash_rust::xxh3::xxh3_128;

use super::Section;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// A segment's number and an offset in it.
    Blob(u64, u64),
    Sum(SectionsId),
    /// With how many were asked for.
    Leaders(SectionsId, usize),
}

#[derive(Clone)]
struct Item {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone, Default)]
struct ByBytes;

impl Weighter<Key, Item> for ByBytes {
    fn weight(&self, _: &Key, item: &Item) -> u64 {
        item.bytes as u64 + 256
    }
}

pub struct Cache {
    items: quick_cache::sync::Cache<Key, Item, ByBytes>,
    bytes: u64,
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        let bytes = bytes as u64;
        // One shard, since no item may be larger than its shard.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1024)
            .weight_capacity(bytes)
            .build();
        let options = options.expect("both capacities are set");
        let items = quick_cache::sync::Cache::with_options(
            options,
            ByBytes,
            Default::default(),
            Default::default(),
        );
        Self { items, bytes }
    }

    /// How much memory one sum of small parts may take.
    pub fn summing_bytes(&self) -> u64 {
        self.bytes / 2
    }

    /// What stands at an offset of a segment. `load` returns it with its size in memory.
    pub fn blob<T: Any + Send + Sync>(
        &self,
        (segment, offset): (u64, u64),
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let key = Key::Blob(segment, offset);
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let (value, bytes) = load()?;
        let value = Arc::new(value);
        self.items.insert(key, Item { value: value.clone(), bytes });
        Ok(value)
    }

    pub fn known_blob<T: Any + Send + Sync>(
        &self,
        (segment, offset): (u64, u64),
    ) -> Option<Arc<T>> {
        self.get(Key::Blob(segment, offset))
    }

    pub fn sum_of(&self, sections: SectionsId) -> Option<SharedTable> {
        self.get(Key::Sum(sections))
    }

    pub fn keep_sum(&self, sections: SectionsId, sum: &SharedTable) {
        let bytes = sum.read().memory_bytes();
        self.items.insert(Key::Sum(sections), Item { value: sum.clone(), bytes });
    }

    pub fn leaders_of(&self, sections: SectionsId, size: usize) -> Option<Leaders> {
        self.get(Key::Leaders(sections, size)).map(Arc::unwrap_or_clone)
    }

    pub fn keep_leaders(&self, sections: SectionsId, size: usize, leaders: &Leaders) {
        let item = Item { value: Arc::new(leaders.clone()), bytes: 2 * leaders.entries.byte_len() };
        self.items.insert(Key::Leaders(sections, size), item);
    }

    fn get<T: Any + Send + Sync>(&self, key: Key) -> Option<Arc<T>> {
        self.items.get(&key)?.value.downcast().ok()
    }
}

/// The hash of a list of sections.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SectionsId(u128);

impl SectionsId {
    pub fn of<'a>(sections: impl Iterator<Item = &'a Section>) -> Self {
        let ids = sections.map(Section::id).flat_map(|(segment, offset)| [segment, offset]);
        Self(xxh3_128(&ids.flat_map(u64::to_ne_bytes).collect::<Vec<u8>>()))
    }
}
