use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use shardtop_core::{Counts, Error, ErrorKind, Result};
use shardtop_proto::v1 as pb;
use shardtop_query::Source;

use super::count::exactly;
use crate::Coordinator;
use crate::reading::key_and_parts;

impl Coordinator {
    pub async fn export(
        &self,
        request: pb::ExportRequest,
    ) -> Result<BoxStream<'static, Result<pb::ExportResponse>>> {
        let (scope, at_least) = (&request.scope.unwrap_or_default(), request.min_count.max(1));
        self.ask(scope.allow_partial, |session| async move {
            let reading = session.read_scope(scope)?;
            let stream = reading.survey().await?;
            let pages = reading.counts.scan(at_least).await?;
            let first = pb::ExportResponse {
                buckets: Vec::new(),
                shards: session.shards(),
                window: reading.describe_window(&stream),
            };
            let message = move |page: Counts| {
                let bucket = |(key, count): (&[u8], u64)| {
                    let (key, key_parts) = key_and_parts(key.into(), &stream);
                    pb::CountBucket { key, key_parts, ..exactly(count) }
                };
                pb::ExportResponse {
                    buckets: page.iter().map(bucket).collect(),
                    ..Default::default()
                }
            };
            Ok(stream::iter([Ok(first)])
                .chain(pages.map_ok(message).map_err(too_late_to_restart))
                .boxed())
        })
        .await
    }
}

fn too_late_to_restart(error: Error) -> Error {
    match error.kind {
        ErrorKind::Restart(_) => {
            Error::new(ErrorKind::Unavailable, error.message).at("the export broke off")
        }
        _ => error,
    }
}
