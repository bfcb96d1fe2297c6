//! Stored sections never change, so their leaders are worked out once and then kept in the cache.

use std::sync::Arc;

use async_trait::async_trait;
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{Counts, Result};
use shardtop_query::{Leaders, Pages, Source, Union};

use crate::segment::{Cache, SectionsId};

pub struct Remembered {
    pub sections: Union,
    pub id: SectionsId,
    pub cache: Arc<Cache>,
}

#[async_trait]
impl Source for Remembered {
    async fn top(&self, size: usize) -> Result<Leaders> {
        if let Some(leaders) = self.cache.leaders_of(self.id, size) {
            return Ok(leaders);
        }
        self.sections
            .top(size)
            .await
            .inspect(|leaders| self.cache.keep_leaders(self.id, size, leaders))
    }

    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>> {
        self.sections.lookup(keys).await
    }

    async fn scan(&self, at_least: u64) -> Result<Pages> {
        self.sections.scan(at_least).await
    }

    async fn sketch(&self, kind: SketchKind) -> Result<Sketch> {
        self.sections.sketch(kind).await
    }

    fn total(&self) -> u64 {
        self.sections.total()
    }
}
