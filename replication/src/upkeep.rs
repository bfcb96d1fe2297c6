//! What a coordinator does for a replicated shard from time to time: it trims the log, and lets
//! counts expire through the log, so that all replicas drop them at the same position.

use std::sync::Arc;
use std::time::Duration;

use shardtop_core::{Result, time};
use shardtop_proto::v1 as pb;

use crate::ReplicaSet;
use crate::partition::PIECE_REACH;

const INTERVAL: Duration = Duration::from_secs(2);

pub async fn run(set: Arc<ReplicaSet>, keep_bytes: u64) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let replicas = set.describe_each(true).await;
        for outcome in [expire(&set, &replicas).await, trim(&set, &replicas, keep_bytes).await] {
            outcome.unwrap_or_else(|error| tracing::debug!("upkeep must wait: {error}"));
        }
    }
}

async fn expire(set: &ReplicaSet, replicas: &[Result<pb::DescribeResponse>]) -> Result<()> {
    let current = replicas.iter().flatten().max_by_key(|replica| replica.stored);
    for change in current.iter().flat_map(|it| &it.streams).filter_map(|it| it.expiry(time::now()))
    {
        set.apply(&change).await?;
    }
    Ok(())
}

/// Only behind what every replica has on its disk, so never while one does not answer.
async fn trim(
    set: &ReplicaSet,
    replicas: &[Result<pb::DescribeResponse>],
    keep_bytes: u64,
) -> Result<()> {
    let stored = replicas.iter().map(|it| it.as_ref().map_or(0, |it| it.stored)).min().unwrap_or(0);
    let log = set.partition.info().await?.state;
    let excess = log.bytes.saturating_sub(keep_bytes) as f64 / log.bytes.max(1) as f64;
    let position = (log.first_sequence + (log.messages as f64 * excess) as u64)
        .min(stored.saturating_sub(PIECE_REACH));
    if position > log.first_sequence { set.partition.trim_before(position).await } else { Ok(()) }
}
