//! A count table as a source.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::RwLock;
use shardtop_core::filter::KeyFilter;
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{CountTable, Counts, Result};

use crate::source::{Leaders, Pages, Source};

/// A table that a writer may add to while queries read it.
pub type SharedTable = Arc<RwLock<CountTable>>;

pub struct TableSource {
    pub table: SharedTable,
    pub filter: KeyFilter,
}

#[async_trait]
impl Source for TableSource {
    async fn top(&self, size: usize) -> Result<Leaders> {
        let is_quick = self.table.read().leaders_hold(size + 1) && self.filter.admits_all();
        if !is_quick {
            crate::pause().await;
        }
        Ok(Leaders::of(&self.table.read().top(size + 1, &self.filter), size))
    }

    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>> {
        Ok(self.table.read().lookup(keys))
    }

    async fn scan(&self, at_least: u64) -> Result<Pages> {
        crate::pause().await;
        let table = self.table.clone();
        let ids = table.read().sorted_ids(at_least, &self.filter);
        let mut done = 0;
        // The lock is taken for each page, so that a slow reader does not hold up writers.
        let pages = std::iter::from_fn(move || {
            let (page, taken) = table.read().page(&ids[done..]);
            done += taken;
            (taken > 0).then_some(Ok(page))
        });
        Ok(futures::stream::iter(pages).boxed())
    }

    async fn sketch(&self, kind: SketchKind) -> Result<Sketch> {
        let mut sketch = Sketch::new(kind);
        sketch.add_all(self.table.read().iter().filter(|(key, _)| self.filter.admits(key)));
        Ok(sketch)
    }

    fn total(&self) -> u64 {
        self.table.read().total()
    }
}
