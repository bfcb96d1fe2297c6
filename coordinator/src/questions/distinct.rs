use shardtop_core::Result;
use shardtop_core::sketch::{Distinct, Estimate, SketchKind};
use shardtop_proto::v1 as pb;
use shardtop_query::Source;

use crate::Coordinator;
use crate::reading::Reading;

impl Coordinator {
    pub async fn distinct(&self, request: pb::DistinctRequest) -> Result<pb::DistinctResponse> {
        let scope = &request.scope.unwrap_or_default();
        self.ask(scope.allow_partial, |session| async move {
            let reading = session.read_scope(scope)?;
            let pb::Estimate { estimate, lower, upper } = estimate(&reading).await?;
            let window = reading.describe_window(&reading.stream()?);
            Ok(pb::DistinctResponse { estimate, lower, upper, shards: session.shards(), window })
        })
        .await
    }
}

pub async fn estimate(reading: &Reading) -> Result<pb::Estimate> {
    let sketch: Distinct = reading.counts.sketch(SketchKind::Distinct).await?.try_into()?;
    let Estimate { estimate, lower, upper } = sketch.estimate().at_most(reading.counts.total());
    Ok(pb::Estimate { estimate, lower, upper: reading.session.upper_bound(upper) })
}
