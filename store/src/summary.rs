//! A fixed-memory stream: a Misra-Gries summary and sketches in place of exact counts. It lives in
//! memory, and each flush stores it in the manifest.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::RwLock;
use shardtop_core::filter::KeyFilter;
use shardtop_core::sketch::{MisraGries, Sketch, SketchKind};
use shardtop_core::{Batch, Counts, Error, Result};
use shardtop_query::{Leaders, Pages, Source};

pub type SharedSummary = Arc<RwLock<Summary>>;

pub struct Summary {
    leaders: MisraGries,
    /// In the order of [`SketchKind::ALL`].
    sketches: Vec<Sketch>,
    total: u64,
    pub missing: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct StoredSummary {
    #[prost(message, required, tag = 1)]
    counts: Counts,
    #[prost(uint64, tag = 2)]
    error: u64,
    #[prost(bytes = "bytes", repeated, tag = 3)]
    sketches: Vec<Bytes>,
    #[prost(uint64, tag = 4)]
    total: u64,
    #[prost(uint64, tag = 5)]
    missing: u64,
}

impl Summary {
    pub fn new(capacity: u64) -> Self {
        let leaders = MisraGries::new(capacity as usize, &Counts::default(), 0);
        Self { leaders, sketches: SketchKind::ALL.map(Sketch::new).into(), total: 0, missing: 0 }
    }

    pub fn load(capacity: u64, stored: &StoredSummary) -> Result<Self> {
        let sketches = SketchKind::ALL
            .into_iter()
            .zip(&stored.sketches)
            .map(|(kind, bytes)| Sketch::from_bytes(kind, bytes));
        let leaders = MisraGries::new(capacity as usize, &stored.counts, stored.error);
        Ok(Self {
            leaders,
            sketches: sketches.collect::<Result<_>>()?,
            total: stored.total,
            missing: stored.missing,
        })
    }

    pub fn store(&self) -> StoredSummary {
        let sketches = self.sketches.iter().map(|sketch| sketch.to_bytes().into()).collect();
        let (total, missing) = (self.total, self.missing);
        StoredSummary {
            counts: self.leaders.counts.iter().collect(),
            error: self.leaders.error,
            sketches,
            total,
            missing,
        }
    }

    pub fn add(&mut self, batch: &Batch) {
        for counts in batch.groups.iter().map(|group| group.counts()) {
            self.leaders.add(counts);
            self.sketches
                .iter_mut()
                .for_each(|it| it.add_all(counts.iter().filter(|&(_, weight)| weight > 0)));
            self.total += counts.iter().map(|(_, weight)| weight).sum::<u64>();
        }
        self.missing += batch.missing();
    }
}

pub fn refuse(what: &str) -> Error {
    Error::invalid(format!(
        "a stream with a fixed capacity keeps no {what}; it answers top, count --approx, distinct and compare, over all time"
    ))
}

pub struct SummarySource {
    pub summary: SharedSummary,
    pub filter: KeyFilter,
}

#[async_trait]
impl Source for SummarySource {
    async fn top(&self, size: usize) -> Result<Leaders> {
        let MisraGries { counts, error, .. } = &self.summary.read().leaders;
        let leaders = Leaders::of(&counts.top(size + 1, &self.filter), size);
        Ok(Leaders { rest: leaders.rest + error, slack: Some(*error), ..leaders })
    }

    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>> {
        if keys.is_empty() { Ok(Vec::new()) } else { Err(refuse("exact counts")) }
    }

    async fn scan(&self, _: u64) -> Result<Pages> {
        Err(refuse("list of its keys"))
    }

    async fn sketch(&self, kind: SketchKind) -> Result<Sketch> {
        if !self.filter.admits_all() && kind != SketchKind::CountMin {
            return Err(refuse("list of its keys to match"));
        }
        let (mut copy, summary) = (Sketch::new(kind), self.summary.read());
        let mut kept =
            SketchKind::ALL.iter().zip(&summary.sketches).filter(|(held, _)| **held == kind);
        kept.try_for_each(|(_, sketch)| copy.merge(sketch)).map(|()| copy)
    }

    fn total(&self) -> u64 {
        self.summary.read().total
    }
}
