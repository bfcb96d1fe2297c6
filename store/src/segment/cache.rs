//! Whatever was read from segments and is worth keeping, under one limit on memory.

use std::any::Any;
use std::sync::Arc;

use quick_cache::{OptionsBuilder, Weighter};
use shardtop_core::Result;
use shardtop_query::SharedTable;
use xxhash_rust::xxh3::Xxh3;

use super::Section;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// A segment's number and an offset in it.
    Blob(u64, u64),
    /// The hash of a list of sections.
    Sum(u128),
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

    pub fn sum_of<'a>(&self, sections: impl Iterator<Item = &'a Section>) -> Option<SharedTable> {
        self.get(sum_key(sections))
    }

    pub fn keep_sum<'a>(&self, sections: impl Iterator<Item = &'a Section>, sum: &SharedTable) {
        let bytes = sum.read().memory_bytes();
        self.items.insert(sum_key(sections), Item { value: sum.clone(), bytes });
    }

    fn get<T: Any + Send + Sync>(&self, key: Key) -> Option<Arc<T>> {
        self.items.get(&key)?.value.downcast().ok()
    }
}

fn sum_key<'a>(sections: impl Iterator<Item = &'a Section>) -> Key {
    let mut hasher = Xxh3::new();
    for (segment, offset) in sections.map(Section::id) {
        hasher.update(&(u128::from(segment) << 64 | u128::from(offset)).to_ne_bytes());
    }
    Key::Sum(hasher.digest128())
}
