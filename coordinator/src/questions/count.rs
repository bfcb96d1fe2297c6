use futures::future::try_join_all;
use shardtop_core::limits::{self, MAX_SERIES_POINTS};
use shardtop_core::sketch::{CountMin, SketchKind};
use shardtop_core::time::{self, MINUTE};
use shardtop_core::{Counts, Error, Result, Window};
use shardtop_proto::v1 as pb;
use shardtop_query::Source;

use crate::reading::{Reading, key_and_parts};
use crate::{Coordinator, streams};

impl Coordinator {
    pub async fn count(&self, request: pb::CountRequest) -> Result<pb::CountResponse> {
        let (scope, keys, approx) =
            (&request.scope.unwrap_or_default(), &pack_keys(&request.keys)?, request.approx);
        let step =
            (!request.step.is_empty()).then(|| parse_step(&request.step, approx)).transpose()?;
        super::refuse_key_filter(scope)?;
        self.ask(scope.allow_partial, |session| async move {
            let reading = session.read_scope(scope)?;
            let mut buckets = match step {
                Some(step) => series(&reading, keys, step, !scope.from.is_empty()).await?,
                None if approx => bounds(&reading, keys).await?,
                None => reading.counts.lookup(keys).await?.into_iter().map(exactly).collect(),
            };
            let stream = reading.stream()?;
            for (bucket, (key, _)) in buckets.iter_mut().zip(keys.iter()) {
                (bucket.key, bucket.key_parts) = key_and_parts(key.into(), &stream);
            }
            let (total, window) =
                (reading.counts.checked_total()?, reading.describe_window(&stream));
            Ok(pb::CountResponse { buckets, total, shards: session.shards(), window })
        })
        .await
    }

    pub async fn contains(&self, request: pb::ContainsRequest) -> Result<pb::ContainsResponse> {
        let request =
            pb::CountRequest { scope: request.scope, keys: request.keys, ..Default::default() };
        let pb::CountResponse { buckets, shards, window, .. } = self.count(request).await?;
        let presence = |bucket: pb::CountBucket| pb::Presence {
            present: bucket.doc_count() > 0,
            key: bucket.key,
        };
        Ok(pb::ContainsResponse {
            buckets: buckets.into_iter().map(presence).collect(),
            shards,
            window,
        })
    }
}

fn pack_keys(keys: &[String]) -> Result<Counts> {
    limits::check_size("the number of keys", keys.len() as u64)?;
    keys.iter().map(|key| limits::check_key(key.as_bytes()).map(|()| (key, 0))).collect()
}

fn parse_step(text: &str, approx: bool) -> Result<i64> {
    match time::parse_duration(text)? {
        _ if approx => {
            Err(Error::invalid("a series has exact counts; give step or approx, but not both"))
        }
        step if step % MINUTE != 0 => {
            Err(Error::invalid(format!("a step is whole minutes, and {text} is not")))
        }
        step => Ok(step),
    }
}

pub fn exactly(count: u64) -> pb::CountBucket {
    pb::CountBucket { doc_count: Some(count), ..Default::default() }
}

async fn bounds(reading: &Reading, keys: &Counts) -> Result<Vec<pb::CountBucket>> {
    let sketch: CountMin = reading.counts.sketch(SketchKind::CountMin).await?.try_into()?;
    let likely_error = sketch.likely_error();
    let bucket = |bound: u64| pb::CountBucket {
        upper_bound: reading.session.upper_bound(bound),
        lower_bound: Some(bound.saturating_sub(likely_error)),
        ..Default::default()
    };
    Ok(keys.iter().map(|(key, _)| bucket(sketch.upper_bound(key))).collect())
}

async fn series(
    reading: &Reading,
    keys: &Counts,
    step: i64,
    starts_at_from: bool,
) -> Result<Vec<pb::CountBucket>> {
    let starts = step_starts(reading, keys.len(), step, starts_at_from).await?;
    let mut buckets = vec![exactly(0); keys.len()];
    let Some(cuts) = starts.get(1..) else { return Ok(buckets) };
    let replies = try_join_all(reading.shards.iter().map(|shard| shard.series(keys, cuts))).await?;
    for (step, &start) in starts.iter().enumerate() {
        let time = time::format(start);
        let first = step * buckets.len();
        for (at, bucket) in (first..).zip(&mut buckets) {
            let doc_count = replies
                .iter()
                .filter_map(|counts| counts.get(at).copied())
                .try_fold(0, limits::add_weight)?;
            bucket.doc_count = Some(limits::add_weight(bucket.doc_count(), doc_count)?);
            bucket.series.push(pb::Point { time: time.clone(), doc_count });
        }
    }
    Ok(buckets)
}

/// An open side of the window ends where the data does.
async fn step_starts(
    reading: &Reading,
    keys: usize,
    step: i64,
    starts_at_from: bool,
) -> Result<Vec<i64>> {
    let Window { mut from, mut to } = reading.window();
    if from == Window::ALL.from || to == Window::ALL.to {
        let Some(data) = streams::covered_time(&reading.survey().await?, reading.session.now)
        else {
            return Ok(Vec::new());
        };
        from = if from == Window::ALL.from { time::floor(data.from, step) } else { from };
        to = if to == Window::ALL.to { data.to } else { to };
    }
    let first = if starts_at_from { from } else { time::floor(from, step) };
    let points = ((to - first).max(0) as usize).div_ceil(step as usize).saturating_mul(keys);
    if points > MAX_SERIES_POINTS {
        return Err(Error::invalid(format!(
            "the series would have {points} points, past the limit of {MAX_SERIES_POINTS}; use a longer step"
        )));
    }
    Ok((first..to).step_by(step as usize).map(|start| start.max(from)).collect())
}
