//! The calls that read counts. Each pins the store's tables and segments for its own length.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use shardtop_core::filter::{Condition, KeyFilter};
use shardtop_core::limits::{self, MAX_K, MAX_SERIES_POINTS};
use shardtop_core::{Counts, Error, ErrorKind, Result, Window, time};
use shardtop_input::{Best, score_fields};
use shardtop_proto::v1 as pb;
use shardtop_query::{Selection, Source, TopQuestion};
use shardtop_store::View;

use crate::Shard;

struct Read {
    shard: Shard,
    selection: Selection,
    view: View,
}

impl Read {
    async fn of_counts(shard: Shard, selection: Option<pb::Selection>) -> Result<Self> {
        let read = Self::new(shard, selection).await?;
        match read.view.stream.as_ref().filter(|stream| stream.holds_records()) {
            Some(stream) => Err(Error::invalid(format!(
                "stream {:?} holds records, not counts; ask it with `best`",
                stream.name
            ))),
            None => Ok(read),
        }
    }

    async fn new(shard: Shard, selection: Option<pb::Selection>) -> Result<Self> {
        let pb::Selection {
            stream,
            from,
            to,
            now,
            r#where,
            labels,
            r#match,
            exclude,
            at_least,
            ..
        } = selection.unwrap_or_default();
        let window = Window { from, to };
        if from > to || !Window::ALL.covers(window) {
            return Err(Error::invalid("the selection's window is not within the years 1 to 9998"));
        }
        let mut conditions =
            r#where.iter().map(|text| text.parse()).collect::<Result<Vec<Condition>>>()?;
        conditions.extend(labels.iter().map(|(name, value)| Condition::equal(name, value)));
        let selection = Selection {
            stream,
            window,
            conditions,
            keys: KeyFilter::new(&r#match, &exclude)?,
            now,
        };
        match &shard.follower {
            Some(follower) => follower.reach(at_least.as_ref()).await?,
            None if at_least.is_some() => {
                return Err(Error::conflict("the shard is no replica; start it with --nats"));
            }
            None => {}
        }
        Ok(Self { view: shard.store.select(&selection)?, shard, selection })
    }

    /// To be called after the counts are read, so that the total is not behind them.
    fn header(&self) -> Option<pb::ReplyHeader> {
        let (cluster, members_version) = self.shard.store.cluster();
        Some(pb::ReplyHeader {
            shard_id: self.shard.id().into(),
            cluster,
            members_version,
            stream: self.view.stream.clone(),
            total: self.view.counts.total(),
            missing: self.view.missing,
            position: self.shard.follower.as_ref().map_or(0, |follower| follower.begun()),
        })
    }
}

pub async fn leaders(shard: Shard, request: pb::LeadersRequest) -> Result<pb::LeadersResponse> {
    let (size, most) = (request.size as usize, TopQuestion::exact(MAX_K).size());
    if !(1..=most).contains(&size) {
        return Err(Error::invalid(format!("the size must be from 1 to {most}, not {size}")));
    }
    let read = Read::of_counts(shard, request.selection).await?;
    let leaders = read.view.counts.top(size).await?;
    Ok(pb::LeadersResponse {
        header: read.header(),
        entries: Some(leaders.entries),
        rest: leaders.rest,
        slack: leaders.slack,
    })
}

pub async fn scan(
    shard: Shard,
    request: pb::ScanRequest,
) -> Result<BoxStream<'static, Result<pb::ScanResponse>>> {
    let read = Read::of_counts(shard, request.selection).await?;
    let pages = read.view.counts.scan(request.at_least.max(1)).await?;
    let pages = stream::iter([Ok(Counts::default())]).chain(pages);
    Ok(pages
        .map_ok(move |page| pb::ScanResponse { header: read.header(), entries: Some(page) })
        .boxed())
}

pub async fn lookup(shard: Shard, request: pb::LookupRequest) -> Result<pb::LookupResponse> {
    let read = Read::of_counts(shard, request.selection).await?;
    let keys = request.keys.unwrap_or_default();
    let counts = match request.cuts.as_slice() {
        [] => read.view.counts.lookup(&keys).await?,
        cuts => series(&read, &keys, cuts).await?,
    };
    Ok(pb::LookupResponse { header: read.header(), counts })
}

async fn series(read: &Read, keys: &Counts, cuts: &[i64]) -> Result<Vec<u64>> {
    let edges = [&[read.selection.window.from], cuts, &[read.selection.window.to]].concat();
    if !edges.is_sorted() || cuts.len() * keys.len().max(1) > MAX_SERIES_POINTS {
        return Err(Error::invalid("the cuts are too many, out of order or outside the window"));
    }
    let mut counts = Vec::new();
    shardtop_query::pause().await;
    for step in edges.windows(2) {
        let window = Window { from: step[0], to: step[1] };
        let view = read.shard.store.select(&Selection { window, ..read.selection.clone() });
        let view = view.map_err(|error| match error.kind {
            ErrorKind::Restart(_) => Error::invalid(format!(
                "the counts around {} are kept by the hour; use a step of whole hours that starts on the hour",
                time::format(if window.from == Window::ALL.from { window.to } else { window.from })
            )),
            _ => error,
        })?;
        counts.extend(view.counts.lookup(keys).await?);
    }
    Ok(counts)
}

pub async fn sketch(
    shard: Shard,
    request: pb::ShardSketchRequest,
) -> Result<pb::ShardSketchResponse> {
    let kind = request.kind().into();
    let read = Read::of_counts(shard, request.selection).await?;
    let sketch = read.view.counts.sketch(kind).await?.to_bytes().into();
    Ok(pb::ShardSketchResponse { header: read.header(), sketch })
}

pub async fn label_values(
    shard: Shard,
    request: pb::LabelValuesRequest,
) -> Result<pb::LabelValuesResponse> {
    let read = Read::of_counts(shard, request.selection).await?;
    let values =
        read.shard.store.label_values(&read.selection, &request.name)?.into_iter().collect();
    Ok(pb::LabelValuesResponse { header: read.header(), values })
}

pub async fn best(shard: Shard, request: pb::ShardBestRequest) -> Result<pb::ShardBestResponse> {
    let (read, request) =
        (Read::new(shard, request.selection).await?, request.request.unwrap_or_default());
    if let Some(stream) =
        read.view.stream.as_ref().filter(|it| !it.holds_records() && it.last_write.is_some())
    {
        return Err(Error::invalid(format!(
            "stream {:?} holds counts; `ingest --records` makes one for `best`",
            stream.name
        )));
    }
    let ranking = request.ranking()?;
    let mut best = Best::new(&ranking, limits::check_size("k", request.k())?);
    for piece in read.view.pieces().collect::<Vec<_>>() {
        let mut pages = piece.scan(1).await?;
        while let Some(page) = pages.try_next().await? {
            best.add_stored(&page, request.skip_bad)?;
            shardtop_query::pause().await;
        }
    }
    let unseen =
        score_fields(&ranking).into_iter().zip(&best.seen).filter(|(_, was_seen)| !**was_seen);
    Ok(pb::ShardBestResponse {
        header: read.header(),
        missing: best.missing + read.view.missing,
        skipped: best.skipped,
        unseen_fields: unseen.map(|(name, _)| name).collect(),
        some_fields: best.names.iter().take(100).cloned().collect(),
        hits: best.into_hits().into_iter().map(|hit| pb::Hit::of(hit, &ranking)).collect(),
    })
}
