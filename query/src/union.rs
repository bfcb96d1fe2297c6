//! Several sources as one, in which a key's count is the sum of its counts.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use futures::stream::{self, FuturesUnordered};
use futures::{StreamExt, TryStreamExt};
use shardtop_core::select::FirstK;
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{Counts, Result, limits};

use crate::exact::{prove, shares_below};
use crate::merge::Merge;
use crate::source::{Leaders, Pages, Source};
use crate::top::TopQuestion;

/// Merging this many takes a fraction of a millisecond.
const QUICK_ENTRIES: usize = 10_000;

/// A first round that could bring more than this would take too much memory, and a scan takes none.
const MOST_ENTRIES: usize = 2_000_000;

#[derive(Clone, Default)]
pub struct Union {
    parts: Arc<[Arc<dyn Source>]>,
}

impl FromIterator<Arc<dyn Source>> for Union {
    fn from_iter<I: IntoIterator<Item = Arc<dyn Source>>>(parts: I) -> Self {
        Self { parts: parts.into_iter().collect() }
    }
}

impl Union {
    pub fn parts(&self) -> &[Arc<dyn Source>] {
        &self.parts
    }

    /// Round one: asks all parts at once for their first `size` entries.
    #[tracing::instrument(name = "first_round", level = "debug", skip(self))]
    pub(crate) async fn ask_each(&self, size: usize) -> Result<Vec<Leaders>> {
        try_join_all(self.parts.iter().map(|part| part.top(size))).await
    }

    /// Sums saturate, and a total within the limit proves that none of them did.
    pub fn checked_total(&self) -> Result<u64> {
        self.parts.iter().try_fold(0, |sum, part| limits::add_weight(sum, part.total()))
    }
}

#[async_trait]
impl Source for Union {
    async fn top(&self, size: usize) -> Result<Leaders> {
        if let [only] = self.parts() {
            return only.top(size).await;
        }
        let question = TopQuestion::exact(size + 1);
        if question.size() * self.parts.len() > MOST_ENTRIES {
            let (mut first, mut pages) = (FirstK::new(size + 1), self.scan(1).await?);
            while let Some(page) = pages.try_next().await? {
                page.iter().for_each(|(key, count)| first.offer_key(key, count));
            }
            return Ok(Leaders::of(&first.into_sorted(), size));
        }
        if question.size() * self.parts.len() > QUICK_ENTRIES {
            crate::pause().await;
        }
        let replies = self.ask_each(question.size()).await?;
        Ok(Leaders::of(&prove(&self.parts, &replies, question.k, 0).await?.ranked, size))
    }

    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>> {
        let mut sums = vec![0u64; keys.len()];
        let mut replies: FuturesUnordered<_> =
            self.parts.iter().map(|part| part.lookup(keys)).collect();
        while let Some(counts) = replies.try_next().await? {
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
        }
        Ok(sums)
    }

    async fn scan(&self, at_least: u64) -> Result<Pages> {
        if let [only] = self.parts() {
            return only.scan(at_least).await;
        }
        // Any split is right. One by size keeps the scans short, as counts grow with the total.
        let sizes: Vec<u64> = self.parts.iter().map(|part| part.total().max(1)).collect();
        let bounds = shares_below(at_least, &sizes);
        let scans = self.parts.iter().zip(&bounds).map(|(part, bound)| part.scan(bound + 1));
        let merge = Merge::new(try_join_all(scans).await?);
        let pages =
            stream::try_unfold((merge, self.clone(), bounds), move |mut state| async move {
                let (merge, union, bounds) = &mut state;
                let page = if at_least <= 1 {
                    merge.next_page().await?
                } else if let Some(mut candidates) = merge.next_candidates().await? {
                    candidates.complete(union.parts(), bounds, at_least).await?;
                    Some(candidates.iter().filter(|&(_, count)| count >= at_least).collect())
                } else {
                    None
                };
                union.checked_total()?;
                Ok(page.map(|page| (page, state)))
            });
        Ok(pages.boxed())
    }

    async fn sketch(&self, kind: SketchKind) -> Result<Sketch> {
        let mut sketches: FuturesUnordered<_> =
            self.parts.iter().map(|part| part.sketch(kind)).collect();
        let mut merged = sketches.try_next().await?.unwrap_or_else(|| Sketch::new(kind));
        while let Some(sketch) = sketches.try_next().await? {
            merged.merge(&sketch)?;
        }
        Ok(merged)
    }

    fn total(&self) -> u64 {
        self.parts.iter().fold(0, |sum, part| sum.saturating_add(part.total()))
    }
}
