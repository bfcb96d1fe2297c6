//! Anything that holds counts: a table, a stored section, a shard, or several of them.

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use shardtop_core::select::Ranked;
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{Counts, Result};

/// Entries in key order, a page at a time.
pub type Pages = BoxStream<'static, Result<Counts>>;

/// A source's first entries.
#[derive(Debug, Clone, Default)]
pub struct Leaders {
    /// In the order of an answer.
    pub entries: Counts,
    /// No key that was left out has more than this. 0 if none was left out.
    pub rest: u64,
    /// Set by a fixed-memory summary: each count may be this much below the truth.
    pub slack: Option<u64>,
}

impl Leaders {
    /// From the first `size + 1` entries of a source, or all of them if it has no more.
    pub fn of<K: AsRef<[u8]>>(ranked: &[Ranked<K>], size: usize) -> Self {
        Self {
            entries: ranked.iter().take(size).map(|entry| (&entry.1, entry.count())).collect(),
            rest: ranked.get(size).map_or(0, Ranked::count),
            slack: None,
        }
    }
}

/// Counts may grow between calls and during them, but never shrink.
#[async_trait]
pub trait Source: Send + Sync {
    async fn top(&self, size: usize) -> Result<Leaders>;

    /// The count of each key, in order; 0 for an absent one. The counts in `keys` are ignored.
    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>>;

    /// The keys that have at least this count.
    async fn scan(&self, at_least: u64) -> Result<Pages>;

    async fn sketch(&self, kind: SketchKind) -> Result<Sketch>;

    /// The weight of all events, whatever the key filter, read after every count returned so far.
    fn total(&self) -> u64;
}

/// For sources that keep no sketch.
pub async fn sketch_by_scan(source: &dyn Source, kind: SketchKind) -> Result<Sketch> {
    let mut sketch = Sketch::new(kind);
    let mut pages = source.scan(1).await?;
    while let Some(page) = pages.try_next().await? {
        sketch.add_all(page.iter());
    }
    Ok(sketch)
}
