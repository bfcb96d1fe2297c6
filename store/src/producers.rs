//! What a stream remembers of its writers, to recognise a batch that comes twice.

use std::collections::BTreeMap;

use shardtop_core::model::{BatchId, Progress};
use shardtop_core::select::kth_largest;
use shardtop_core::time::{DAY, MINUTE};
use shardtop_core::{Error, ErrorKind, Result};

const MAX_NAME_BYTES: usize = 256;
const MAX_CHECKPOINT_BYTES: usize = 64 << 10;
const MAX_GAPS: usize = 10_000;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Producers {
    /// Clients, idempotency keys and jobs are kept apart, so that a flood of one pushes out no other.
    #[prost(btree_map = "string, message", tag = 1)]
    writers: BTreeMap<String, Producer>,
    #[prost(btree_map = "string, message", tag = 2)]
    jobs: BTreeMap<String, Producer>,
    /// Forgetting goes by the times in the log, so that a replay and a replica forget alike.
    #[prost(sint64, tag = 3)]
    last_forgetting: i64,
    #[prost(btree_map = "string, message", tag = 4)]
    keys: BTreeMap<String, Producer>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Producer {
    #[prost(message, required, tag = 1)]
    progress: Progress,
    #[prost(sint64, tag = 2)]
    last_seen: i64,
}

impl Producers {
    /// Whether the batch has been counted already.
    pub fn is_repeat(&self, id: &BatchId) -> Result<bool> {
        let fits = (1..=MAX_NAME_BYTES).contains(&id.producer.len())
            && id.checkpoint.len() <= MAX_CHECKPOINT_BYTES
            && (id.settled_below..u64::MAX).contains(&id.sequence);
        if !fits {
            return Err(Error::invalid(
                "the batch id is malformed: a producer has 1 to 256 bytes, a checkpoint at most \
                 64 KiB, and settled_below is not above the sequence number",
            ));
        }
        let known =
            [&self.jobs, &self.writers, &self.keys].into_iter().find_map(|it| it.get(&id.producer));
        let Some(Producer { progress, .. }) = known else { return Ok(false) };
        if id.epoch < progress.epoch {
            return Err(taken_over(&id.producer));
        }
        if id.sequence + 1 == progress.end() && id.checkpoint != progress.checkpoint {
            return Err(Error::taken(format!(
                "{:?} has already been used for other events; give each write a key of its own",
                id.producer
            )));
        }
        if progress.held.len() > 2 * MAX_GAPS && id.settled_below <= progress.first_gap() {
            let message = format!(
                "producer {:?} has left more than {MAX_GAPS} gaps in its sequence numbers; set settled_below",
                id.producer
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(progress.holds(id.sequence))
    }

    pub fn record(&mut self, id: &BatchId, now: i64) {
        if now >= self.last_forgetting + MINUTE {
            self.forget_old(now);
        }
        let known = match id.epoch {
            0 if id.producer.starts_with(BatchId::KEY_PREFIX) => &mut self.keys,
            0 => &mut self.writers,
            _ => &mut self.jobs,
        };
        let Producer { progress, last_seen } = known.entry(id.producer.clone()).or_default();
        if id.sequence >= progress.end() {
            // A copy, as the original shares its memory with the whole batch.
            progress.checkpoint = id.checkpoint.to_vec().into();
        }
        progress.counted += 1;
        progress.insert(0..id.settled_below);
        progress.insert(id.sequence..id.sequence + 1);
        (progress.epoch, *last_seen) = (id.epoch, now);
    }

    /// The job's progress. With an epoch, also shuts out every earlier run. A writer that had no
    /// job can be finished as a job of its name.
    pub fn begin_job(&mut self, job: &str, epoch: u64, now: i64) -> Result<Progress> {
        if epoch > 0 {
            let writer = self.writers.remove(job);
            let known = self.jobs.entry(job.into()).or_insert_with(|| writer.unwrap_or_default());
            if epoch <= known.progress.epoch {
                return Err(taken_over(job));
            }
            (known.progress.epoch, known.last_seen) = (epoch, now);
        }
        Ok(self.jobs.get(job).map(|known| known.progress.clone()).unwrap_or_default())
    }

    fn forget_old(&mut self, now: i64) {
        self.last_forgetting = now;
        for (known, seconds, most) in [
            (&mut self.writers, DAY, 100_000),
            (&mut self.keys, DAY, 100_000),
            (&mut self.jobs, 30 * DAY, 10_000),
        ] {
            let crowded_out = kth_largest(known.values().map(|it| it.last_seen as u64), most);
            let oldest_kept = (now - seconds).max(crowded_out as i64);
            known.retain(|_, producer| producer.last_seen >= oldest_kept);
        }
    }
}

fn taken_over(job: &str) -> Error {
    Error::conflict(format!("another run has taken over job {job:?}; let that run finish it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(producer: impl ToString, epoch: u64) -> BatchId {
        BatchId { producer: producer.to_string(), epoch, ..BatchId::default() }
    }

    #[test]
    fn a_flood_of_writers_stays_bounded_and_spares_the_jobs() {
        let mut producers = Producers::default();
        producers.record(&id("nightly", 1), 0);
        (0..150_000).for_each(|key| producers.record(&id(key, 0), key / 10));
        producers.forget_old(15_000);
        assert_eq!(producers.writers.len(), 100_000);
        assert_eq!(producers.is_repeat(&id(149_999, 0)), Ok(true));
        producers.forget_old(2 * DAY);
        assert!(producers.writers.is_empty());
        assert_eq!(producers.is_repeat(&id("nightly", 1)), Ok(true));
        producers.forget_old(31 * DAY);
        assert!(producers.jobs.is_empty());
    }

    #[test]
    fn a_new_run_shuts_out_the_old_one() {
        let mut producers = Producers::default();
        producers.record(&id("nightly", 1), 0);
        assert!(producers.begin_job("nightly", 1, 0).is_err());
        assert!(producers.begin_job("nightly", 2, 0).unwrap().holds(0));
        assert!(producers.is_repeat(&BatchId { sequence: 1, ..id("nightly", 1) }).is_err());
    }
}
