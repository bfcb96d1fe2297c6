//! Sends numbered batches so that each counts exactly once.
//!
//! A batch is given to one shard, and goes to that shard until it is acknowledged: if the answer
//! is lost, only that shard can tell whether it has the batch.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use shardtop_core::model::{BatchId, Definition, Progress, Settings};
use shardtop_core::{Batch, Error, Result};
use shardtop_proto::v1::{PrepareRequest, WriteRequest, WriteResponse};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Client;

/// Each batch in flight is in memory here, at the coordinator and at its shard.
const MOST_IN_FLIGHT: usize = 16;

/// What has been acknowledged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sent {
    pub weight: u64,
    /// The part of the weight that was dropped for being older than the stream's retention.
    pub expired: u64,
    /// The weight of batches that were given up on, and that their shard may have counted.
    pub in_doubt: u64,
}

/// Cheap to clone; the clones share their batches in flight.
#[derive(Clone)]
pub struct BatchSender(Arc<Shared>);

struct Shared {
    client: Client,
    stream: String,
    definition: Option<Definition>,
    producer: String,
    settings: Settings,
    resumed: Progress,
    room: Arc<Semaphore>,
    most_in_flight: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    shard_ids: Vec<String>,
    in_flight: HashMap<String, usize>,
    turn: usize,
    acknowledged: Progress,
    sent: Sent,
    /// The cause of the retries that are going on.
    trouble: Option<Error>,
    failure: Option<Error>,
}

impl State {
    /// The least busy shard, so that one that is slow or down holds up little.
    fn next_shard(&mut self) -> String {
        self.turn = self.turn.wrapping_add(1);
        let in_turn = self.shard_ids.iter().cycle().skip(self.turn % self.shard_ids.len().max(1));
        let least_busy = in_turn
            .take(self.shard_ids.len())
            .min_by_key(|id| self.in_flight.get(*id).copied().unwrap_or(0));
        let shard_id = least_busy.cloned().unwrap_or_default();
        *self.in_flight.entry(shard_id.clone()).or_default() += 1;
        shard_id
    }
}

impl BatchSender {
    /// With a job, this shuts out its earlier runs, and [`Self::resumed`] tells how far they came.
    pub async fn begin(
        client: &Client,
        stream: &str,
        definition: Option<Definition>,
        job: Option<&str>,
    ) -> Result<Self> {
        let request = PrepareRequest {
            stream: stream.into(),
            definition: definition.clone(),
            job: job.unwrap_or_default().into(),
        };
        let prepared = client.prepare(request).await?;
        let resumed = prepared.progress.unwrap_or_default();
        let most_in_flight = (prepared.shard_ids.len() + 2).min(MOST_IN_FLIGHT);
        let state = State {
            shard_ids: prepared.shard_ids,
            turn: rand::random::<u16>().into(),
            acknowledged: resumed.clone(),
            ..State::default()
        };
        Ok(Self(Arc::new(Shared {
            client: client.clone(),
            stream: stream.into(),
            definition,
            producer: job
                .map_or_else(|| format!("run-{:024x}", rand::random::<u128>() >> 32), String::from),
            settings: prepared.settings.unwrap_or_default(),
            resumed,
            room: Arc::new(Semaphore::new(most_in_flight)),
            most_in_flight: most_in_flight as u32,
            state: Mutex::new(state),
        })))
    }

    /// The job that finishes this writer's work if it stops. Without a job of its own, a writer is
    /// remembered for a day.
    pub fn job(&self) -> &str {
        &self.0.producer
    }

    /// The batches that the cluster held when this run began.
    pub fn resumed(&self) -> &Progress {
        &self.0.resumed
    }

    /// Events before this time may be summed by the hour, since the stream keeps them so.
    pub fn hours_before(&self) -> i64 {
        self.0.settings.hours_before(shardtop_core::time::now())
    }

    pub fn sent(&self) -> Sent {
        self.0.state.lock().sent
    }

    /// Why batches are being sent again, if they are.
    pub fn trouble(&self) -> Option<Error> {
        self.0.state.lock().trouble.clone()
    }

    fn check(&self) -> Result<()> {
        self.0.state.lock().failure.clone().map_or(Ok(()), Err)
    }

    /// Waits for room for one more batch. Fails if an earlier batch has failed.
    pub async fn reserve(&self) -> Result<Slot> {
        let room = self.0.room.clone().acquire_owned().await.ok();
        self.check().map(|()| Slot { shared: self.0.clone(), room })
    }

    /// Waits until every batch sent so far is acknowledged, or has failed.
    pub async fn flush(&self) -> Result<Sent> {
        let _everything = self.0.room.acquire_many(self.0.most_in_flight).await;
        self.check().map(|()| self.sent())
    }
}

/// Room for one batch in flight.
pub struct Slot {
    shared: Arc<Shared>,
    room: Option<OwnedSemaphorePermit>,
}

impl Slot {
    /// Sends the batch in the background. Numbers run from 0, in any order and each once.
    pub fn send(self, sequence: u64, batch: Batch, checkpoint: Vec<u8>) {
        let Self { shared, room } = self;
        let request = {
            let mut state = shared.state.lock();
            let id = BatchId {
                producer: shared.producer.clone(),
                sequence,
                settled_below: state.acknowledged.first_gap().min(sequence),
                epoch: shared.resumed.epoch,
                checkpoint: checkpoint.into(),
            };
            WriteRequest {
                stream: shared.stream.clone(),
                batch: Some(batch),
                id: Some(id),
                shard_id: state.next_shard(),
                definition: shared.definition.clone(),
                ..WriteRequest::default()
            }
        };
        tokio::spawn(async move {
            shared.deliver(sequence, request).await;
            drop(room);
        });
    }
}

impl Shared {
    async fn deliver(&self, sequence: u64, request: WriteRequest) {
        let mut was_retried = false;
        let note_trouble = |error: &Error| {
            was_retried = true;
            self.state.lock().trouble = Some(error.clone());
        };
        let outcome =
            self.client.retrying(|| self.client.write(request.clone()), note_trouble).await;
        let mut state = self.state.lock();
        state.in_flight.entry(request.shard_id).and_modify(|count| *count -= 1);
        match outcome {
            Ok(WriteResponse { weight, expired, shard_ids, .. }) => {
                state.acknowledged.insert(sequence..sequence + 1);
                state.sent.weight = state.sent.weight.saturating_add(weight);
                state.sent.expired = state.sent.expired.saturating_add(expired);
                state.trouble = state.trouble.take().filter(|_| !was_retried);
                if !shard_ids.is_empty() {
                    state.shard_ids = shard_ids;
                }
            }
            Err(error) => {
                if was_retried || error.is_transient() {
                    let groups = request.batch.iter().flat_map(|batch| &batch.groups);
                    let weights =
                        groups.flat_map(|group| group.counts().iter()).map(|(_, weight)| weight);
                    state.sent.in_doubt = weights.fold(state.sent.in_doubt, u64::saturating_add);
                }
                state.failure.get_or_insert(error);
            }
        }
    }
}
