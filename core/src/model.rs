//! The messages of `model.proto`, which travel between machines and stand in the log.

use crate::time::{self, HOUR};

include!(concat!(env!("OUT_DIR"), "/shardtop.v1.rs"));

impl Settings {
    pub const DEFAULT_MINUTES_KEPT_SECONDS: i64 = 48 * HOUR;

    pub fn minutes_kept(&self) -> i64 {
        self.minutes_kept_seconds.unwrap_or(Self::DEFAULT_MINUTES_KEPT_SECONDS)
    }

    /// Counts before this time are kept by the hour.
    pub fn hours_before(&self, now: i64) -> i64 {
        time::floor(now.saturating_sub(self.minutes_kept()), HOUR)
    }

    /// Counts before this time have expired. Whole hours go, so that no bucket is ever split.
    pub fn expired_before(&self, now: i64) -> i64 {
        self.retention_seconds.map_or(i64::MIN, |kept| time::floor(now.saturating_sub(kept), HOUR))
    }
}

impl StreamState {
    pub fn settings(&self) -> Settings {
        self.settings.unwrap_or_default()
    }

    pub fn holds_records(&self) -> bool {
        self.definition.as_ref().is_some_and(|definition| definition.records)
    }

    /// The change that drops the counts which have outlived the retention, if there are any.
    pub fn expiry(&self, now: i64) -> Option<Change> {
        let (oldest, horizon) =
            (self.earliest?.max(self.expired_before.unwrap_or(i64::MIN)), self.horizon(now));
        (oldest < horizon).then(|| Change::new(&self.name, change::Kind::ExpireBefore(horizon)))
    }

    /// Counts before this time are gone, or as good as gone.
    pub fn horizon(&self, now: i64) -> i64 {
        self.settings().expired_before(now).max(self.expired_before.unwrap_or(i64::MIN))
    }
}

impl BatchId {
    /// What the producer starts with if it stands for an idempotency key.
    pub const KEY_PREFIX: &str = "key ";
}

impl Change {
    pub fn new(stream: &str, kind: change::Kind) -> Self {
        Self { stream: stream.into(), kind: Some(kind), origin: None }
    }

    /// A replica goes by the coordinator's clock, as its twins do.
    pub fn arrival(&self, now: i64) -> i64 {
        self.origin.as_ref().map_or(now, |origin| origin.arrival)
    }

    pub fn batch(&self) -> Option<&Batch> {
        match &self.kind {
            Some(change::Kind::Write(write)) => write.batch.as_ref(),
            _ => None,
        }
    }
}
