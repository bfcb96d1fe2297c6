//! A record lies on one shard only, so the k best of each hold the k best of all: one round is exact.

use futures::future::try_join_all;
use shardtop_core::ranking::{Hit, Ranking};
use shardtop_core::select::{Score, first_k};
use shardtop_core::{Error, Result};
use shardtop_proto::v1 as pb;

use super::{check_k, refuse_key_filter};
use crate::Coordinator;
use crate::remote::RemoteSource;

impl Coordinator {
    pub async fn best(&self, request: pb::BestRequest) -> Result<pb::BestResponse> {
        let (k, ranking) = (check_k(request.k)?, &request.ranking()?);
        let (scope, request) = (
            &request.scope.clone().unwrap_or_default(),
            &pb::BestRequest { k: Some(k as u64), ..request },
        );
        refuse_key_filter(scope)?;
        self.ask(scope.allow_partial, |session| async move {
            let reading = session.read_scope(scope)?;
            let replies =
                try_join_all(reading.shards.iter().map(|shard| ask(shard, request))).await?;
            let window = reading.describe_window(&reading.stream()?);
            check_fields(&replies)?;
            let (missing, skipped) =
                replies.iter().fold((0, 0), |sum, it| (sum.0 + it.missing, sum.1 + it.skipped));
            let hits = replies.into_iter().flat_map(|reply| reply.hits);
            let hits =
                hits.map(|hit| Hit { rank: Score(ranking.flip(hit.score)), record: hit.record });
            Ok(pb::BestResponse {
                hits: best_hits(hits, k, ranking),
                missing,
                skipped,
                shards: session.shards(),
                window,
            })
        })
        .await
    }
}

/// The first k of the hits that shards or threads found.
pub fn best_hits(hits: impl Iterator<Item = Hit>, k: usize, ranking: &Ranking) -> Vec<pb::Hit> {
    first_k(hits, k).into_iter().map(|hit| pb::Hit::of(hit, ranking)).collect()
}

async fn ask(shard: &RemoteSource, request: &pb::BestRequest) -> Result<pb::ShardBestResponse> {
    let request =
        pb::ShardBestRequest { selection: shard.selection(), request: Some(request.clone()) };
    let mut reply = shard.call(shard.link().client().best(request)).await?;
    shard.accept(reply.header.take()).map(|()| reply)
}

fn check_fields(replies: &[pb::ShardBestResponse]) -> Result<()> {
    let Some(sample) = replies.iter().find(|reply| !reply.some_fields.is_empty()) else {
        return Ok(());
    };
    match sample
        .unseen_fields
        .iter()
        .find(|name| replies.iter().all(|it| it.unseen_fields.contains(name)))
    {
        Some(name) => Err(Error::invalid(format!(
            "there is no field {name:?}; the fields are {:?}",
            sample.some_fields
        ))),
        None => Ok(()),
    }
}
