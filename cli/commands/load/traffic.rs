//! Sends writes and questions on a schedule, and times them from when they were due.

use std::sync::Arc;
use std::time::Duration;

use hdrhistogram::Histogram;
use parking_lot::Mutex;
use rand::prelude::*;
use rand_distr::weighted::WeightedAliasIndex;
use shardtop_client::Client;
use shardtop_core::model::{BatchId, Progress};
use shardtop_core::{Batch, Error, ErrorKind, Result};
use shardtop_proto::v1 as pb;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Args;
use super::ledger::Ledger;

/// A client with this many calls unanswered falls behind its schedule, and that counts as latency.
const MOST_UNANSWERED: usize = 8;

#[derive(Default, Clone, serde::Serialize)]
pub struct Calls {
    pub answered: u64,
    /// Shed by the server, and not sent again.
    pub refused: u64,
    /// Failed for a passing cause. A write is sent again until it is answered.
    pub failed: u64,
    /// Still behind the schedule when the time was up.
    pub not_sent: u64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

struct Tally(Mutex<(Calls, Histogram<u64>)>);

impl Tally {
    fn new() -> Self {
        Self(Mutex::new((Calls::default(), Histogram::new(3).expect("three digits are in range"))))
    }

    fn note<T>(&self, due: Instant, outcome: &Result<T>) {
        let (calls, microseconds) = &mut *self.0.lock();
        match outcome.as_ref().map_err(|error| error.kind) {
            Ok(_) => *microseconds += due.elapsed().as_micros() as u64,
            Err(ErrorKind::Overloaded) => calls.refused += 1,
            Err(_) => calls.failed += 1,
        }
    }

    fn calls(&self) -> Calls {
        let (calls, microseconds) = &*self.0.lock();
        let [p50_ms, p90_ms, p99_ms, max_ms] =
            [0.5, 0.9, 0.99, 1.0].map(|it| microseconds.value_at_quantile(it) as f64 / 1e3);
        Calls { answered: microseconds.len(), p50_ms, p90_ms, p99_ms, max_ms, ..*calls }
    }
}

pub struct Traffic {
    pub ledger: Ledger,
    stream: String,
    keys: WeightedAliasIndex<f64>,
    shard_ids: Mutex<Vec<String>>,
    writes: Tally,
    queries: Tally,
    duration: Duration,
    /// Between two writes of one client; none to write whenever the last is answered.
    write_gap: Option<Duration>,
    query_gap: Option<Duration>,
    batch: u32,
    seed: u64,
}

impl Traffic {
    pub fn new(args: &Args, stream: &str, shard_ids: Vec<String>) -> Result<Self> {
        let weights = (1..=args.keys).map(|rank| f64::from(rank).powf(-args.zipf)).collect();
        let gap = |calls_a_second: f64| {
            (calls_a_second > 0.0)
                .then(|| Duration::from_secs_f64(1.0 / calls_a_second).max(Duration::from_nanos(1)))
        };
        Ok(Self {
            ledger: Ledger::new(args.keys),
            stream: stream.into(),
            keys: WeightedAliasIndex::new(weights)
                .map_err(|_| Error::invalid("--zipf must be a number such as 1.1"))?,
            shard_ids: Mutex::new(shard_ids),
            writes: Tally::new(),
            queries: Tally::new(),
            duration: args.duration,
            write_gap: gap(args.rate as f64 / f64::from(args.batch) / f64::from(args.clients)),
            query_gap: gap(args.query_rate as f64),
            batch: args.batch,
            seed: args.seed,
        })
    }

    pub fn calls(&self) -> [Calls; 2] {
        [self.writes.calls(), self.queries.calls()]
    }

    /// Returns the seconds that it took, with the wait for the last answers.
    pub async fn run(
        self: &Arc<Self>,
        writers: Vec<Client>,
        reader: Client,
        question: pb::TopRequest,
    ) -> Result<f64> {
        let (start, clients, mut tasks) = (Instant::now(), writers.len() as u32, JoinSet::new());
        for (number, client) in (0..).zip(writers) {
            let (traffic, first) =
                (self.clone(), start + self.write_gap.unwrap_or_default() / clients * number);
            let mut random = StdRng::seed_from_u64(self.seed << 16 | u64::from(number));
            let (producer, settled) = (
                format!("load-{:032x}", rand::random::<u128>()),
                Arc::new(Mutex::new(Progress::default())),
            );
            tasks.spawn(async move {
                let write = |sequence, due| {
                    let id = BatchId { producer: producer.clone(), sequence, settled_below: settled.lock().first_gap(), ..Default::default() };
                    let (writing, settled) = (traffic.clone().write(client.clone(), id, traffic.draw(&mut random), due), settled.clone());
                    async move { writing.await.map(|()| settled.lock().insert(sequence..sequence + 1)) }
                };
                on_schedule(first, start + traffic.duration, traffic.write_gap, &traffic.writes, write).await
            });
        }
        if let (traffic, Some(gap)) = (self.clone(), self.query_gap) {
            tasks.spawn(async move {
                let ask = |_, due| traffic.clone().ask(reader.clone(), question.clone(), due);
                on_schedule(start, start + traffic.duration, Some(gap), &traffic.queries, ask).await
            });
        }
        tasks
            .join_all()
            .await
            .into_iter()
            .collect::<Result<()>>()
            .map(|()| start.elapsed().as_secs_f64())
    }

    fn draw(&self, random: &mut StdRng) -> Vec<(u32, u64)> {
        let mut keys: Vec<u32> = (0..self.batch).map(|_| self.keys.sample(random) as u32).collect();
        keys.sort_unstable();
        keys.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u64)).collect()
    }

    async fn write(
        self: Arc<Self>,
        client: Client,
        id: BatchId,
        events: Vec<(u32, u64)>,
        due: Instant,
    ) -> Result<()> {
        let batch =
            Batch::of(events.iter().map(|(key, count)| (key.to_string(), *count)).collect());
        let shard_id = self.shard_ids.lock().choose(&mut rand::rng()).cloned().unwrap_or_default();
        let request = pb::WriteRequest {
            stream: self.stream.clone(),
            batch: Some(batch),
            id: Some(id),
            shard_id,
            ..Default::default()
        };
        self.ledger.attempt(&events);
        let mut outcome = client.write(request.clone()).await;
        self.writes.note(due, &outcome);
        match &outcome {
            Err(error) if error.kind == ErrorKind::Overloaded => return Ok(()),
            Err(error) if error.is_transient() => {
                outcome = client.retrying(|| client.write(request.clone()), |_| ()).await;
                self.writes.note(due, &outcome);
            }
            _ => {}
        }
        let shard_ids = outcome?.shard_ids;
        self.ledger.acknowledge(&events);
        if !shard_ids.is_empty() {
            *self.shard_ids.lock() = shard_ids;
        }
        Ok(())
    }

    async fn ask(
        self: Arc<Self>,
        client: Client,
        question: pb::TopRequest,
        due: Instant,
    ) -> Result<()> {
        let (before, k) = (self.ledger.before_question(), question.k());
        let outcome = client.top(question).await;
        self.queries.note(due, &outcome);
        match outcome {
            Err(error) if error.is_transient() => Ok(()),
            outcome => outcome.map(|answer| self.ledger.check_answer(before, &answer, k)),
        }
    }
}

async fn on_schedule<F>(
    first: Instant,
    end: Instant,
    gap: Option<Duration>,
    tally: &Tally,
    mut call: impl FnMut(u64, Instant) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (mut unanswered, mut due) = (JoinSet::new(), first);
    for sequence in 0.. {
        while unanswered.len() >= if gap.is_some() { MOST_UNANSWERED } else { 1 } {
            unanswered.join_next().await.and_then(Result::ok).transpose()?;
        }
        if due >= end || Instant::now() >= end {
            break;
        }
        let is_early = due > Instant::now();
        if is_early {
            tokio::time::sleep_until(due).await;
        }
        // The timer wakes up to a millisecond late, which is not the server's doing.
        unanswered
            .spawn(call(sequence, if is_early || gap.is_none() { Instant::now() } else { due }));
        due += gap.unwrap_or_default();
    }
    tally.0.lock().0.not_sent += gap.map_or(0.0, |gap| (end - due).div_duration_f64(gap)) as u64;
    unanswered.join_all().await.into_iter().collect()
}
