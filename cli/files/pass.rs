//! One reading of some files into a store, on all cores.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::executor::block_on;
use shardtop_core::filter::KeyFilter;
use shardtop_core::model::Change;
use shardtop_core::model::change::{Kind, Write};
use shardtop_core::sieve::SievePass;
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{BatchBuilder, Result, limits};
use shardtop_input::{InputFile, Reader, Spec, Tally, Worker, read_in_parallel};
use shardtop_store::Store;

use super::STREAM;
use crate::progress::Progress;

/// A thread's table stays within the shared cache up to about here.
const BATCH_BYTES: usize = 3 << 20;
const BYTES_PER_THREAD: u64 = 256 << 10;

pub struct Pass<'a> {
    spec: Arc<Spec>,
    files: &'a [InputFile],
    store: &'a Store,
    threads: usize,
    batch_bytes: usize,
    /// If it is set, the keys that pass the filter go into a sketch, and not to the store.
    pub sketched: Option<(SketchKind, KeyFilter)>,
}

#[derive(Default)]
pub struct Outcome {
    pub tally: Tally,
    /// The weight of all events, sifted out or not.
    pub total: u64,
    pub missing: u64,
    pub sketch: Option<Sketch>,
    pub shares: Vec<SievePass>,
}

impl Outcome {
    pub fn merge(mut self, other: Self) -> Result<Self> {
        self.tally.merge(other.tally);
        self.shares.extend(other.shares);
        match (&mut self.sketch, other.sketch) {
            (Some(ours), Some(theirs)) => ours.merge(&theirs)?,
            (ours, theirs) => *ours = ours.take().or(theirs),
        }
        Ok(Self {
            missing: self.missing + other.missing,
            total: limits::add_weight(self.total, other.total)?,
            ..self
        })
    }
}

impl<'a> Pass<'a> {
    pub fn new(spec: &Arc<Spec>, files: &'a [InputFile], store: &'a Store, memory: usize) -> Self {
        let size: Option<u64> = files.iter().map(|file| file.size).sum();
        let threads = crate::cores()
            .min(size.map_or(usize::MAX, |size| size.div_ceil(BYTES_PER_THREAD) as usize));
        Self {
            spec: spec.clone(),
            files,
            store,
            threads,
            sketched: None,
            batch_bytes: BATCH_BYTES.min(memory / 32 / threads),
        }
    }

    pub fn run(&self, sieve: Option<&SievePass>) -> Result<Outcome> {
        self.read(sieve, u64::MAX)
    }

    /// Reads about so many bytes from the start.
    pub fn sample(&self, sieve: &SievePass, bytes: u64) -> Result<Outcome> {
        self.read(Some(sieve), bytes)
    }

    fn read(&self, sieve: Option<&SievePass>, most_bytes: u64) -> Result<Outcome> {
        let progress = Progress::of_files(self.files);
        let reader =
            Reader::new(self.spec.clone(), self.files).counting(progress.bytes_read.clone());
        let goes_on = || progress.bytes_read.load(Relaxed) < most_bytes;
        let (outcomes, tally) =
            read_in_parallel(reader, self.threads, |worker| self.count(worker, sieve, goes_on))?;
        outcomes.into_iter().try_fold(Outcome { tally, ..Outcome::default() }, Outcome::merge)
    }

    fn count(
        &self,
        worker: &mut Worker,
        sieve: Option<&SievePass>,
        goes_on: impl Fn() -> bool,
    ) -> Result<Outcome> {
        let (mut events, mut total, mut in_flight) = (BatchBuilder::default(), 0, None);
        events.sieve = sieve.cloned();
        let (mut missing, mut sketch) =
            (0, self.sketched.as_ref().map(|(kind, _)| Sketch::new(*kind)));
        loop {
            let has_more = goes_on() && worker.advance()?;
            match has_more {
                true => worker.extract(&mut events)?,
                false => worker.extractor.drain(&mut events)?,
            }
            if has_more && events.byte_len() < self.batch_bytes {
                continue;
            }
            total = limits::add_weight(total, events.total())?;
            let batch = events.take();
            missing += batch.missing();
            if let (Some(sketch), Some((_, filter))) = (&mut sketch, &self.sketched) {
                let entries = batch.groups.iter().flat_map(|group| group.counts().iter());
                sketch.add_all(entries.filter(|&(key, weight)| weight > 0 && filter.admits(key)));
            } else {
                let change = Change::new(
                    STREAM,
                    Kind::Write(Write { batch: Some(batch), ..Write::default() }),
                );
                // The store adds one batch while this thread sums the next.
                in_flight.take().map(block_on).transpose()?;
                in_flight = Some(self.store.commit(change));
            }
            if !has_more {
                in_flight.map(block_on).transpose()?;
                return Ok(Outcome {
                    total,
                    missing,
                    sketch,
                    shares: Vec::from_iter(events.sieve),
                    tally: Tally::default(),
                });
            }
        }
    }
}
