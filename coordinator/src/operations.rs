//! The calls for whoever runs the cluster: its status, and backups.

use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use shardtop_core::Result;
use shardtop_proto::status::to_error;
use shardtop_proto::v1 as pb;

use crate::{Coordinator, Role};

impl Coordinator {
    pub async fn status(&self) -> pb::StatusResponse {
        let roll = self.call_roll(false).await;
        let error = self
            .adopt(&roll)
            .await
            .err()
            .filter(|error| !error.is_transient())
            .map(|error| error.message);
        let entries = |(link, shard): (&crate::Link, Result<pb::DescribeResponse>)| {
            let own = match shard {
                Ok(shard) if !shard.replicas.is_empty() => return shard.replicas,
                Ok(shard) => shard.status.unwrap_or_default(),
                Err(error) => pb::ShardStatus { error: Some(error.message), ..Default::default() },
            };
            vec![pb::ShardStatus { shard: link.address.clone(), ..own }]
        };
        let shards: Vec<_> = self.links().iter().zip(roll).flat_map(entries).collect();
        pb::StatusResponse {
            healthy: error.is_none() && shards.iter().all(|it| it.error.is_none()),
            error,
            shards,
        }
    }

    pub async fn backup(&self) -> Result<BoxStream<'static, Result<pb::BackupChunk>>> {
        self.adopt(&self.call_roll(false).await).await?;
        // All shards pin their files first, so that the copies are of nearly the same moment.
        let pin = async |link: &crate::Link| {
            link.call(link.client().backup(pb::BackupRequest {}), crate::link::NEARLY_ALL).await
        };
        let shards = try_join_all(self.links().iter().map(pin)).await?;
        let coordinator = self.clone();
        let label = move |(at, chunks): (usize, tonic::Streaming<pb::BackupChunk>)| {
            let coordinator = coordinator.clone();
            let shard = (coordinator.0.role == Role::Cluster).then_some(at as u32);
            chunks
                .map_ok(move |chunk| pb::BackupChunk { shard, ..chunk })
                .map_err(move |status| coordinator.links()[at].blame(to_error(status)))
        };
        Ok(stream::iter(shards).enumerate().flat_map(label).boxed())
    }
}
