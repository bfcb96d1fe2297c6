//! Writes events one at a time, and sends them in summed batches.

use shardtop_core::batch_builder::GroupId;
use shardtop_core::{BatchBuilder, Labels, Result};

use crate::{BatchSender, Client, Sent};

const BATCH_BYTES: usize = 2 << 20;

/// Events are sent when a batch is full, and by [`Writer::flush`]. Those that are not flushed when
/// the writer is dropped are lost. Each batch counts exactly once, however often it is retried.
pub struct Writer {
    sender: BatchSender,
    builder: BatchBuilder,
    next_sequence: u64,
}

impl Client {
    /// Makes the stream if it does not exist.
    pub async fn writer(&self, stream: &str) -> Result<Writer> {
        let sender = BatchSender::begin(self, stream, None, None).await?;
        let mut builder = BatchBuilder::default();
        builder.hours_before = sender.hours_before();
        Ok(Writer { sender, builder, next_sequence: 0 })
    }
}

impl Writer {
    /// Adds an event with no labels. Its time is when its batch arrives.
    pub async fn add(&mut self, key: &str, weight: u64) -> Result<()> {
        self.builder.add(GroupId::default(), key.as_bytes(), weight)?;
        self.send_from(BATCH_BYTES).await
    }

    /// `time` is in seconds since the Unix epoch.
    pub async fn add_event(
        &mut self,
        key: &str,
        weight: u64,
        time: Option<i64>,
        labels: &Labels,
    ) -> Result<()> {
        self.builder.add_event(key.as_bytes(), weight, time, labels)?;
        self.send_from(BATCH_BYTES).await
    }

    /// Waits until every event is on a shard's disk, and so in every later answer.
    pub async fn flush(&mut self) -> Result<Sent> {
        self.send_from(0).await?;
        self.sender.flush().await
    }

    async fn send_from(&mut self, bytes: usize) -> Result<()> {
        if self.builder.total() == 0 || self.builder.byte_len() < bytes {
            return Ok(());
        }
        // The batch is taken only once there is room, so that a caller who gives up loses nothing.
        let slot = self.sender.reserve().await?;
        slot.send(self.next_sequence, self.builder.take(), Vec::new());
        self.next_sequence += 1;
        Ok(())
    }
}
