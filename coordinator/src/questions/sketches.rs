//! Handing out merged sketches, and comparing two sets by theirs.

use futures::TryStreamExt;
use futures::future::try_join;
use shardtop_core::sketch::{Bloom, Estimate, MinHash, SketchKind};
use shardtop_core::{Error, Result};
use shardtop_proto::v1 as pb;
use shardtop_query::Source;

use super::distinct;
use crate::Coordinator;
use crate::reading::Reading;

/// None for a Bloom filter, which sources do not keep.
pub fn kept_sketch(name: &str) -> Result<Option<SketchKind>> {
    match name {
        "hll" => Ok(Some(SketchKind::Distinct)),
        "minhash" => Ok(Some(SketchKind::MinHash)),
        "bloom" => Ok(None),
        _ => Err(Error::invalid(format!(
            "{name:?} is no kind of sketch; give hll, minhash or bloom"
        ))),
    }
}

impl Coordinator {
    pub async fn sketch(&self, request: pb::SketchRequest) -> Result<pb::SketchResponse> {
        let scope = &request.scope.unwrap_or_default();
        let kind = kept_sketch(&request.kind)?;
        self.ask(scope.allow_partial, |session| async move {
            let reading = session.read_scope(scope)?;
            let sketch = match kind {
                Some(kind) => reading.counts.sketch(kind).await?.to_bytes(),
                None => bloom(&reading).await?,
            };
            let window = reading.describe_window(&reading.stream()?);
            Ok(pb::SketchResponse { sketch: sketch.into(), shards: session.shards(), window })
        })
        .await
    }

    pub async fn compare(&self, request: pb::CompareRequest) -> Result<pb::CompareResponse> {
        let sketch = |scope| self.sketch(pb::SketchRequest { scope, kind: "minhash".into() });
        let (a, b) = try_join(sketch(request.a), sketch(request.b)).await?;
        comparison(a, b)
    }
}

/// A filter must be sized for all keys at once, so it is filled here and not at the shards.
async fn bloom(reading: &Reading) -> Result<Vec<u8>> {
    let keys = distinct::estimate(reading).await?;
    let mut bloom = Bloom::for_keys(keys.upper.unwrap_or(keys.estimate))?;
    let mut pages = reading.counts.scan(1).await?;
    while let Some(page) = pages.try_next().await? {
        page.iter().for_each(|(key, _)| bloom.add(key));
    }
    Ok(bloom.to_bytes())
}

/// Compares two MinHash sketches, which need not come from one cluster.
pub fn comparison(a: pb::SketchResponse, b: pb::SketchResponse) -> Result<pb::CompareResponse> {
    let found = MinHash::from_bytes(&a.sketch)?.compare(&MinHash::from_bytes(&b.sketch)?)?;
    let shards =
        [a.shards, b.shards].into_iter().flatten().max_by_key(|shards| shards.failed.len());
    let is_whole = shards.as_ref().is_none_or(|shards| shards.failed.is_empty());
    let size = |Estimate { estimate, lower, upper }| {
        Some(pb::Estimate { estimate, lower, upper: is_whole.then_some(upper) })
    };
    let Estimate { estimate, lower, upper } = found.jaccard;
    Ok(pb::CompareResponse {
        union: size(found.union),
        intersection: size(found.intersection),
        only_a: size(found.only_a),
        only_b: size(found.only_b),
        jaccard: Some(pb::Share { estimate, lower, upper: is_whole.then_some(upper) }),
        shards,
        window_a: a.window,
        window_b: b.window,
    })
}
