//! The one thread that changes a store: it admits changes, logs them with one fsync for all that
//! are waiting, adds them to the live tables, and only then answers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use shardtop_core::model::{Change, Receipt};
use shardtop_core::{Batch, KeySpan, Result, time};

use crate::catalog::{Checked, Effect};
use crate::log::Log;
use crate::part::{Part, Place};
use crate::state::{Frozen, Shared};
use crate::summary::Summary;

/// Bounds the replay after a crash to a second or two.
const MAX_LOG_BYTES: u64 = 256 << 20;
/// Writers wait for the merges beyond this.
const MAX_SEGMENTS: usize = 100;
/// One fsync covers waiting changes up to this size.
const GROUP_BYTES: usize = 4 << 20;
/// A query waits for a table for no longer than this many keys take.
const KEYS_PER_LOCK: usize = 2048;
/// A table's place in the map and its allocations.
const TABLE_OVERHEAD_BYTES: usize = 256;
const TICK: Duration = Duration::from_millis(250);
const FLUSH_AFTER: Duration = Duration::from_secs(60);
/// Segments are quicker to query and take less memory, so tables of some size go when writes rest.
const FLUSH_AFTER_REST: Duration = Duration::from_secs(1);
const FLUSH_AT_REST_BYTES: usize = 1 << 20;

pub enum Request {
    Commit(Box<Checked>, oneshot::Sender<Result<Receipt>>),
    /// Answers once everything before it is in a segment.
    Flush(oneshot::Sender<Result<Receipt>>),
}

pub struct Writer {
    shared: Arc<Shared>,
    log: Option<Log>,
    /// When the oldest change that is not yet frozen came.
    dirty_since: Option<Instant>,
    /// Something was deleted or has expired, and stays on disk until the next flush.
    holds_garbage: bool,
}

impl Writer {
    /// Replays the log, if the store has one.
    pub fn recover(shared: Arc<Shared>) -> Result<Self> {
        let mut writer =
            Self { shared: shared.clone(), log: None, dirty_since: None, holds_garbage: false };
        if let Some(folder) = &shared.folder {
            let first_log = shared.manifest.lock().first_log;
            let log = Log::recover(folder, &shared.shard_id, first_log, |arrival, change| {
                let checked = Checked::new(change)?;
                let (_, effect) = shared.state.write().catalog.admit(&checked, arrival)?;
                writer.apply(&checked.change, effect);
                Ok(())
            })?;
            writer.log = Some(log);
        }
        Ok(writer)
    }

    pub fn run(mut self, requests: &Receiver<Request>) {
        let mut last_tick = Instant::now();
        loop {
            match requests.recv_timeout(TICK) {
                Ok(first) => self.serve(std::iter::once(first).chain(requests.try_iter())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.log.is_some() && last_tick.elapsed() >= TICK {
                last_tick = Instant::now();
                self.expire();
                // A failure is kept for the next writer to hear.
                _ = self.guard(Self::flush_if_due);
            }
        }
    }

    fn serve(&mut self, requests: impl Iterator<Item = Request>) {
        let (mut group, mut replies, mut flush, mut bytes) = (Vec::new(), Vec::new(), None, 0);
        for request in requests {
            match request {
                Request::Commit(checked, reply) => {
                    bytes += checked.change.batch().map_or(0, Batch::byte_len);
                    group.push(*checked);
                    replies.push(reply);
                }
                Request::Flush(reply) => flush = Some(reply),
            }
            if bytes >= GROUP_BYTES || flush.is_some() {
                break;
            }
        }
        let outcomes = self.guard(|writer| writer.commit(&group));
        let outcomes = outcomes.unwrap_or_else(|failure| vec![Err(failure); replies.len()]);
        drop(group);
        // A caller that has left needs no answer.
        replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| _ = reply.send(outcome));
        if let Some(reply) = flush {
            let flushed =
                self.guard(|writer| writer.freeze().and_then(|()| writer.wait_for_flusher()));
            _ = reply.send(flushed.map(|()| Receipt::default()));
        }
    }

    /// Runs a step that writes, unless one has failed before.
    fn guard<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.shared.check_writable()?;
        step(self).map_err(|cause| self.shared.fail(&cause))
    }

    /// The outer error is the disk's; the inner ones are refusals.
    fn commit(&mut self, group: &[Checked]) -> Result<Vec<Result<Receipt>>> {
        let is_full = self.shared.live_bytes.load(Relaxed) >= self.shared.budget.table_bytes;
        if is_full || self.log.as_ref().is_some_and(|log| log.byte_len() >= MAX_LOG_BYTES) {
            self.freeze()?;
        }
        let arrival = time::now();
        let admit = |checked| self.shared.state.write().catalog.admit(checked, arrival);
        let admitted: Vec<_> = group.iter().map(admit).collect();
        if let Some(log) = &mut self.log {
            let before = log.byte_len();
            for (checked, outcome) in group.iter().zip(&admitted) {
                let moves_a_replica = checked.change.origin.is_some();
                if outcome
                    .as_ref()
                    .is_ok_and(|(_, effect)| moves_a_replica || !matches!(effect, Effect::Repeat))
                {
                    log.append(arrival, &checked.change)?;
                }
            }
            if log.byte_len() > before {
                log.sync()?;
            }
        }
        let finish = |(checked, outcome): (&Checked, Result<(Receipt, Effect)>)| {
            let (receipt, effect) = outcome?;
            self.apply(&checked.change, effect);
            Ok(receipt)
        };
        let receipts = group.iter().zip(admitted).map(finish).collect();
        self.shared.work.lock().last_write = Instant::now();
        Ok(receipts)
    }

    fn apply(&mut self, change: &Change, effect: Effect) {
        match effect {
            Effect::Repeat if change.origin.is_none() => return,
            Effect::Repeat | Effect::CatalogOnly => {}
            Effect::Count(places) => {
                change.batch().into_iter().for_each(|it| self.count(it, &places))
            }
            Effect::Summarize { stream, capacity } => {
                let new = || Arc::new(Summary::new(capacity).into());
                let summary =
                    self.shared.state.write().summaries.entry(stream).or_insert_with(new).clone();
                change.batch().into_iter().for_each(|batch| summary.write().add(batch));
            }
            Effect::Delete { stream } => {
                self.shared.state.write().summaries.remove(&stream);
                self.holds_garbage = true;
            }
            Effect::Expire { stream, window } => {
                let mut state = self.shared.state.write();
                let expired: u64 = state.parts(stream, None, window).iter().map(Part::total).sum();
                let known = state.catalog.streams.get_mut(&change.stream).map(|it| &mut it.state);
                known
                    .filter(|it| it.generation == stream)
                    .into_iter()
                    .for_each(|it| it.total -= expired);
                self.holds_garbage |= expired > 0;
            }
        }
        self.dirty_since.get_or_insert_with(Instant::now);
    }

    fn count(&self, batch: &Batch, places: &[Option<Place>]) {
        let mut spans: Vec<KeySpan> = Vec::new();
        for (group, place) in batch.groups.iter().zip(places) {
            let Some(place) = *place else { continue };
            let table = self.shared.state.write().live.table(place, group.missing);
            let held =
                |table: &shardtop_core::CountTable| table.memory_bytes() + TABLE_OVERHEAD_BYTES;
            let before = Some(table.read()).filter(|it| !it.is_empty()).map_or(0, |it| held(&it));
            let mut entries = group.counts().spans();
            loop {
                spans.clear();
                spans.extend(entries.by_ref().take(KEYS_PER_LOCK));
                if spans.is_empty() {
                    break;
                }
                table.write().add_all(&group.counts().keys, &spans);
            }
            self.shared.live_bytes.fetch_add(held(&table.read()).saturating_sub(before), Relaxed);
        }
    }

    /// Logs the passing of time for each stream that has counts older than its retention. A replica
    /// is told through its log.
    fn expire(&mut self) {
        let state = self.shared.state.read();
        let streams = state.catalog.streams.values().filter(|_| state.catalog.origin.is_none());
        let changes: Vec<_> =
            streams.filter_map(|it| Checked::new(it.state.expiry(time::now())?).ok()).collect();
        drop(state);
        if !changes.is_empty() {
            _ = self.guard(|writer| writer.commit(&changes));
        }
    }

    fn flush_if_due(&mut self) -> Result<()> {
        let (is_flushing, rested) = {
            let work = self.shared.work.lock();
            (work.to_flush.is_some(), work.last_write.elapsed())
        };
        let is_due = self.holds_garbage
            || self.dirty_since.is_some_and(|since| since.elapsed() >= FLUSH_AFTER)
            || (rested >= FLUSH_AFTER_REST
                && self.shared.live_bytes.load(Relaxed) >= FLUSH_AT_REST_BYTES);
        if is_due && !is_flushing { self.freeze() } else { Ok(()) }
    }

    /// This is where writers that outrun the disk are slowed.
    fn wait_for_flusher(&self) -> Result<()> {
        let mut work = self.shared.work.lock();
        self.shared.work_changed.wait_while(&mut work, |work| {
            let is_behind =
                work.to_flush.is_some() || self.shared.state.read().segments.len() > MAX_SEGMENTS;
            is_behind && work.failure.is_none()
        });
        work.failure.clone().map_or(Ok(()), Err)
    }

    /// Hands the live tables to the flusher, and starts new ones with a new log.
    fn freeze(&mut self) -> Result<()> {
        if self.dirty_since.is_none() {
            return Ok(());
        }
        self.wait_for_flusher()?;
        if let (Some(log), Some(folder)) = (&mut self.log, &self.shared.folder) {
            log.rotate(folder, &self.shared.shard_id)?;
        }
        let mut state = self.shared.state.write();
        let tables = Arc::new(std::mem::take(&mut state.live));
        state.frozen = Some(tables.clone());
        let state = parking_lot::RwLockWriteGuard::downgrade(state);
        let catalog = Arc::new(state.catalog.clone());
        let summaries = state
            .summaries
            .iter()
            .map(|(&stream, summary)| (stream, summary.read().store()))
            .collect();
        drop(state);
        let next_log = self.log.as_ref().map_or(0, |log| log.number);
        self.shared.live_bytes.store(0, Relaxed);
        (self.dirty_since, self.holds_garbage) = (None, false);
        self.shared.update_work(|work| {
            work.to_flush = Some(Frozen { tables, catalog, summaries, next_log })
        });
        Ok(())
    }
}
