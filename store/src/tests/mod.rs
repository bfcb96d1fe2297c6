//! Whole stores on real files, against brute force.

mod damage;
mod refusals;
mod spilling;
mod windows;

use std::collections::BTreeMap;
use std::path::Path;

use futures::TryStreamExt;
use pollster::block_on;
use shardtop_core::model::change::{Kind, Write};
use shardtop_core::model::{Change, Receipt};
use shardtop_core::{Batch, Counts, Result};
use shardtop_query::{Selection, Source};

use crate::Store;
use crate::merge_policy::Pace;

type Truth = BTreeMap<Vec<u8>, u64>;

const STREAM: &str = "s";

fn open(path: &Path) -> Store {
    Store::open(path, 64 << 20).unwrap()
}

fn commit(store: &Store, kind: Kind) -> Result<Receipt> {
    block_on(store.commit(Change::new(STREAM, kind)))
}

fn write(store: &Store, batch: Batch) -> Result<Receipt> {
    commit(store, Kind::Write(Write { batch: Some(batch), ..Write::default() }))
}

fn batch<K: AsRef<[u8]>>(entries: impl IntoIterator<Item = (K, u64)>) -> Batch {
    Batch::of(entries.into_iter().collect())
}

/// Flushes, and waits until no merge is left to do.
fn settle(store: &Store) {
    block_on(store.flush()).unwrap();
    while crate::maintenance::merge_once(&store.shared, Pace::Rested).unwrap()
        || !store.shared.work.lock().merging.is_empty()
    {
        std::thread::yield_now();
    }
}

fn scan(source: &dyn Source, at_least: u64) -> Result<Vec<(Vec<u8>, u64)>> {
    let pages: Vec<Counts> = block_on(block_on(source.scan(at_least))?.try_collect())?;
    Ok(pages.iter().flat_map(Counts::iter).map(|(key, count)| (key.to_vec(), count)).collect())
}

fn everything(store: &Store) -> Result<Truth> {
    Ok(scan(&store.select(&Selection::all(STREAM))?.counts, 1)?.into_iter().collect())
}

/// Checks every call of a source, for sizes on both sides of a section's head.
fn assert_source_is(source: &dyn Source, truth: &Truth) {
    let mut ranked: Vec<_> = truth.iter().map(|(key, &count)| (key.as_slice(), count)).collect();
    ranked.sort_by_key(|&(key, count)| (std::cmp::Reverse(count), key));
    for size in [1, 30, 6000] {
        let leaders = block_on(source.top(size)).unwrap();
        assert!(leaders.entries.iter().eq(ranked.iter().copied().take(size)), "top {size}");
        assert_eq!(leaders.rest, ranked.get(size).map_or(0, |entry| entry.1));
        let at_least = leaders.rest + 1;
        let expected = truth.clone().into_iter().filter(|entry| entry.1 >= at_least);
        assert!(scan(source, at_least).unwrap().into_iter().eq(expected), "scan from {at_least}");
    }
    for step in [37, truth.len() / 9 + 1] {
        let keys: Counts = truth.iter().step_by(step).map(|(key, &count)| (key, count)).collect();
        assert!(block_on(source.lookup(&keys)).unwrap().into_iter().eq(keys.iter().map(|it| it.1)));
    }
}
