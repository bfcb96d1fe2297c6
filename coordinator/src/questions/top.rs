use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, try_join};
use shardtop_core::{Result, limits};
use shardtop_proto::v1 as pb;
use shardtop_query::TopQuestion;

use super::{check_k, distinct, for_each_value};
use crate::Coordinator;
use crate::reading::{Reading, key_and_parts};

/// Generous guesses at what a question holds for each shard.
const ENTRY_BYTES: usize = 256;
const COUNT_MIN_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Asked {
    question: TopQuestion,
    with_distinct: bool,
}

impl Coordinator {
    pub async fn top(&self, request: pb::TopRequest) -> Result<pb::TopResponse> {
        let pb::TopRequest { scope, k, one_round, shard_size, with_distinct, min_count, by } =
            request;
        let shard_size =
            shard_size.map(|size| limits::check_size("the shard size", size)).transpose()?;
        let asked = Asked {
            question: TopQuestion { k: check_k(k)?, shard_size, one_round, min_count },
            with_distinct,
        };
        let sketch_bytes = if one_round { COUNT_MIN_BYTES } else { 0 };
        let bytes = (asked.question.size() * ENTRY_BYTES + sketch_bytes) * self.links().len();
        let _memory = self
            .0
            .query_memory
            .enter(if by.is_empty() { bytes } else { bytes * super::GROUPS_AT_ONCE })
            .await?;
        let (scope, by) = (&scope.unwrap_or_default(), &by);
        self.ask(scope.allow_partial, |session| async move {
            let reading = session.read_scope(scope)?;
            let answer = if by.is_empty() {
                rank(&reading, asked).await?
            } else {
                rank_by(&reading, by, asked).await?
            };
            let window = reading.describe_window(&reading.stream()?);
            Ok(pb::TopResponse { shards: session.shards(), window, ..answer })
        })
        .await
    }
}

async fn rank(reading: &Reading, asked: Asked) -> Result<pb::TopResponse> {
    let distinct = OptionFuture::from(asked.with_distinct.then(|| distinct::estimate(reading)));
    let top = shardtop_query::top(&reading.counts, &asked.question);
    let (answer, distinct) = try_join(top, distinct.map(Option::transpose)).await?;
    let stream = reading.stream()?;
    if let Some(label) = reading.ranked_by(&stream) {
        return Ok(pb::TopResponse { distinct, ..rank_by(reading, &label, asked).await? });
    }
    let is_whole = !reading.session.is_partial();
    let bucket = |bucket: shardtop_query::TopBucket| {
        let (key, key_parts) = key_and_parts(bucket.key, &stream);
        pb::TopBucket {
            key,
            key_parts,
            doc_count: bucket.doc_count,
            doc_count_error_upper_bound: is_whole.then_some(bucket.doc_count_error_upper_bound),
            upper_bound: is_whole.then_some(bucket.upper_bound),
            certain: is_whole && bucket.certain,
        }
    };
    Ok(pb::TopResponse {
        buckets: answer.buckets.into_iter().map(bucket).collect(),
        doc_count_error_upper_bound: is_whole.then_some(answer.doc_count_error_upper_bound),
        sum_other_doc_count: answer.sum_other_doc_count,
        omitted_upper_bound: is_whole.then_some(answer.omitted_upper_bound),
        exact: is_whole && answer.exact,
        total: answer.total,
        missing: reading.missing(),
        distinct,
        rounds: answer.rounds,
        entries_sent: answer.entries_sent,
        ..Default::default()
    })
}

fn rank_by<'a>(
    reading: &'a Reading,
    label: &'a str,
    asked: Asked,
) -> BoxFuture<'a, Result<pb::TopResponse>> {
    Box::pin(async move {
        let mut groups = for_each_value(reading, label, |group, value| async move {
            Ok(pb::TopResponse { value: Some(value), ..rank(&group, asked).await? })
        })
        .await?;
        groups.retain(|group| group.total > 0 || group.missing > 0);
        let sum = |figure: fn(&pb::TopResponse) -> u64| {
            groups.iter().map(figure).try_fold(0, limits::add_weight)
        };
        let most = |figure: fn(&pb::TopResponse) -> Option<u64>| {
            reading.session.upper_bound(groups.iter().filter_map(figure).fold(0, u64::max))
        };
        Ok(pb::TopResponse {
            doc_count_error_upper_bound: most(|group| group.doc_count_error_upper_bound),
            sum_other_doc_count: sum(|group| group.sum_other_doc_count)?,
            omitted_upper_bound: most(|group| group.omitted_upper_bound),
            exact: !reading.session.is_partial() && groups.iter().all(|group| group.exact),
            total: sum(|group| group.total)?,
            missing: sum(|group| group.missing)?,
            rounds: groups.iter().map(|group| group.rounds).fold(1, u32::max),
            entries_sent: sum(|group| group.entries_sent)?,
            by: Some(label.into()),
            groups,
            ..Default::default()
        })
    })
}
