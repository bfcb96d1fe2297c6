//! A replica: applies its partition to its store, through the store's ordinary path.
//!
//! Each change is stored with its position, in one log entry. Whether a change is refused depends
//! only on the changes before it, so all replicas refuse alike.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all, ready};
use parking_lot::Mutex;
use prost::Message;
use shardtop_core::model::change::{Kind, Mark};
use shardtop_core::model::{Change, Origin, Receipt};
use shardtop_core::{Error, ErrorKind, Result};
use shardtop_proto::v1 as pb;
use shardtop_store::Store;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::partition::{Entry, PIECE_REACH, Partition};

const READ_AHEAD: u64 = 16;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The copy that answers may be a moment behind the one that acknowledged.
const RETRY_PAUSE: Duration = Duration::from_millis(1);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A replica that is further behind leaves the call to its twin.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const KEPT_OUTCOMES: usize = 4096;
const KEPT_PIECES: usize = 32;
/// The position is stored this often when nothing changes, so that the log can be trimmed.
const MARK_EVERY: u64 = 256;

pub struct Follower {
    partition: Partition,
    store: Arc<Store>,
    /// The position that queries see, or why the replica has stopped.
    applied: watch::Sender<Result<u64>>,
    /// No query has seen anything later.
    begun: AtomicU64,
    stored: AtomicU64,
    /// The log reaches at least to here.
    known_end: AtomicU64,
    wake: Notify,
    outcomes: Mutex<BTreeMap<u64, Result<Receipt>>>,
}

/// What only the following task needs.
#[derive(Default)]
struct Reading {
    origin: Origin,
    pieces: BTreeMap<u64, Bytes>,
    last_check: Option<Instant>,
    checks_ahead: u32,
}

impl Follower {
    pub fn start(partition: Partition, store: Arc<Store>) -> Result<Arc<Self>> {
        let origin = match store.origin() {
            Some(origin) if origin.partition == partition.name => origin,
            Some(origin) => {
                return Err(Error::invalid(format!(
                    "the folder is a replica of partition {}",
                    origin.partition
                )));
            }
            None if store.streams().is_empty() && store.membership().is_none() => {
                Origin { partition: partition.name.clone(), ..Origin::default() }
            }
            None => {
                return Err(Error::invalid(
                    "the folder holds a shard that has no replicas; give a replica a new folder",
                ));
            }
        };
        let [begun, stored, known_end] = [origin.position; 3].map(AtomicU64::new);
        let applied = watch::Sender::new(Ok(origin.position));
        let follower = Arc::new(Self {
            partition,
            store,
            applied,
            begun,
            stored,
            known_end,
            wake: Notify::new(),
            outcomes: Mutex::default(),
        });
        tokio::spawn(follower.clone().follow(Reading { origin, ..Reading::default() }));
        Ok(follower)
    }

    pub fn partition(&self) -> &str {
        &self.partition.name
    }

    pub fn begun(&self) -> u64 {
        self.begun.load(SeqCst)
    }

    /// Adds what is particular to a replica, and returns the position that is on its disk.
    pub fn describe(&self, status: &mut pb::ShardStatus) -> u64 {
        match &*self.applied.borrow() {
            Ok(applied) => status.lag = Some(self.known_end.load(SeqCst).saturating_sub(*applied)),
            Err(error) => status.error = Some(error.message.clone()),
        }
        self.stored.load(SeqCst)
    }

    /// Waits until queries see everything up to the position.
    pub async fn reach(&self, wanted: Option<&pb::LogPosition>) -> Result<()> {
        let name = self.partition();
        let Some(&pb::LogPosition { position, .. }) = wanted.filter(|it| it.partition == name)
        else {
            return Err(Error::conflict(format!(
                "this is a replica of partition {name}; only a coordinator that lists it so, with --nats, can ask it"
            )));
        };
        if self.known_end.fetch_max(position, SeqCst) < position {
            self.wake.notify_one();
        }
        let mut applied = self.applied.subscribe();
        let is_settled =
            |state: &Result<u64>| !state.as_ref().is_ok_and(|&applied| applied < position);
        _ = tokio::time::timeout(LONGEST_WAIT, applied.wait_for(is_settled)).await;
        match self.applied.borrow().clone()? {
            applied if applied >= position => Ok(()),
            applied => Err(Error::new(
                ErrorKind::Unavailable,
                format!("the replica is {} messages behind its log", position - applied),
            )),
        }
    }

    /// What became of the change at the position.
    pub async fn outcome(&self, at: &pb::LogPosition) -> Result<Receipt> {
        self.reach(Some(at)).await?;
        let outcome = self.outcomes.lock().get(&at.position).cloned();
        outcome.unwrap_or_else(|| {
            Err(Error::new(
                ErrorKind::Unavailable,
                "the replica no longer knows what became of the change",
            ))
        })
    }

    async fn follow(self: Arc<Self>, mut reading: Reading) {
        let mut last_trouble = None;
        loop {
            let trouble = match self.step(&mut reading).await {
                Ok(true) => continue,
                Ok(false) => None,
                Err(error) if error.is_transient() && self.store.usage().failure.is_none() => {
                    Some(error)
                }
                Err(error) => {
                    tracing::error!("{error}");
                    self.applied.send_modify(|state| {
                        *state = Err(Error::new(ErrorKind::Unavailable, error.message))
                    });
                    return;
                }
            };
            trouble
                .iter()
                .filter(|_| last_trouble.is_none())
                .for_each(|error| tracing::warn!("{error}"));
            let is_behind =
                trouble.is_none() && self.known_end.load(SeqCst) > reading.origin.position;
            last_trouble = trouble;
            _ = tokio::time::timeout(
                if is_behind { RETRY_PAUSE } else { POLL_INTERVAL },
                self.wake.notified(),
            )
            .await;
        }
    }

    /// Returns whether more is known to be waiting.
    async fn step(&self, reading: &mut Reading) -> Result<bool> {
        if reading.last_check.is_none() {
            self.check_log(reading).await?;
        }
        let first = reading.origin.position + 1;
        let last = self.known_end.load(SeqCst).clamp(first, first + READ_AHEAD - 1);
        let entries = join_all((first..=last).map(|position| self.partition.read(position))).await;
        let (mut commits, mut trouble) = (Vec::new(), None);
        for (position, entry) in (first..).zip(entries) {
            let taken = match entry {
                Ok(Some(entry)) => self.take(reading, position, entry).await,
                Ok(None) => break,
                Err(error) => Err(error),
            };
            match taken {
                Ok(commit) => commits.extend(commit.map(|commit| (position, commit))),
                Err(error) => {
                    trouble = Some(error);
                    break;
                }
            }
        }
        self.finish(reading.origin.position, commits).await?;
        let has_moved = reading.origin.position >= first;
        if reading.last_check.is_some_and(|last| last.elapsed() >= CHECK_INTERVAL)
            && (!has_moved || self.known_end.load(SeqCst) < first)
        {
            // Asking takes a leader, which reading does not, so reading is not held up for it.
            let checked = tokio::time::timeout(POLL_INTERVAL, self.check_log(reading)).await;
            reading.last_check = Some(Instant::now());
            checked.unwrap_or(Ok(()))?;
        }
        trouble.map_or(Ok(has_moved && self.known_end.load(SeqCst) > reading.origin.position), Err)
    }

    async fn check_log(&self, reading: &mut Reading) -> Result<()> {
        let (info, name) = (self.partition.info().await?, self.partition());
        let log = info.config.description.unwrap_or_default();
        // A leader that has just been elected may be a moment behind.
        let is_ahead = info.state.last_sequence < reading.origin.position;
        reading.checks_ahead = if is_ahead { reading.checks_ahead + 1 } else { 0 };
        if reading.checks_ahead > 10 || (reading.origin.position > 0 && reading.origin.log != log) {
            return Err(Error::conflict(format!(
                "the log of partition {name} has lost messages that this replica applied; bring back JetStream's data"
            )));
        }
        if info.state.first_sequence > reading.origin.position + 1 {
            return Err(self.too_far_behind());
        }
        self.known_end.fetch_max(info.state.last_sequence, SeqCst);
        (reading.origin.log, reading.last_check) = (log, Some(Instant::now()));
        Ok(())
    }

    fn too_far_behind(&self) -> Error {
        Error::conflict(format!(
            "the log of partition {} no longer reaches back to this replica; stop it, take a `shardtop backup` \
             of another replica, and `shardtop restore` that as its folder",
            self.partition()
        ))
    }

    /// Queues the entry's change, if it has one.
    async fn take(
        &self,
        reading: &mut Reading,
        position: u64,
        entry: Entry,
    ) -> Result<Option<BoxFuture<'static, Result<Receipt>>>> {
        let origin = Some(Origin { position, arrival: entry.arrival, ..reading.origin.clone() });
        let commit = if entry.arrival == 0 {
            reading.pieces.extend((!entry.data.is_empty()).then_some((position, entry.data)));
            if reading.pieces.len() > KEPT_PIECES {
                reading.pieces.pop_first();
            }
            let mark = Change { stream: String::new(), kind: Some(Kind::Mark(Mark {})), origin };
            position.is_multiple_of(MARK_EVERY).then(|| self.store.commit(mark).boxed())
        } else if entry
            .pieces
            .iter()
            .any(|&piece| !(position.saturating_sub(PIECE_REACH)..position).contains(&piece))
        {
            Some(
                ready(Err(Error::new(
                    ErrorKind::Overloaded,
                    "the batch was overtaken by too many others; try again",
                )))
                .boxed(),
            )
        } else {
            let change = self.assemble(reading, entry).await?;
            self.begun.store(position, SeqCst);
            Some(self.store.commit(Change { origin, ..change }).boxed())
        };
        reading.origin.position = position;
        Ok(commit)
    }

    async fn assemble(&self, reading: &mut Reading, entry: Entry) -> Result<Change> {
        let mut pieces = Vec::new();
        for position in entry.pieces {
            pieces.push(match reading.pieces.remove(&position) {
                Some(piece) => piece,
                None => match self.partition.read(position).await? {
                    Some(piece) => piece.data,
                    None if self.partition.info().await?.state.first_sequence > position => {
                        return Err(self.too_far_behind());
                    }
                    None => {
                        return Err(Error::new(
                            ErrorKind::Unavailable,
                            "a copy of the log is behind",
                        ));
                    }
                },
            });
        }
        pieces.push(entry.data);
        let change = Change::decode(Bytes::from(pieces.concat()))
            .ok()
            .filter(|change| change.kind.is_some());
        change.ok_or_else(|| {
            Error::conflict(
                "the log has a change that this replica cannot read; use a newer shardtop",
            )
        })
    }

    async fn finish(
        &self,
        position: u64,
        commits: Vec<(u64, BoxFuture<'static, Result<Receipt>>)>,
    ) -> Result<()> {
        for (at, commit) in commits {
            let outcome = commit.await;
            if let Some(failure) = outcome.as_ref().err().and_then(|_| self.store.usage().failure) {
                return Err(failure);
            }
            if outcome.is_ok() {
                self.stored.store(at, SeqCst);
            }
            let mut outcomes = self.outcomes.lock();
            outcomes.insert(at, outcome);
            if outcomes.len() > KEPT_OUTCOMES {
                outcomes.pop_first();
            }
        }
        self.applied
            .send_if_modified(|state| std::mem::replace(state, Ok(position)) != Ok(position));
        Ok(())
    }
}
