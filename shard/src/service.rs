//! The `Shard` service.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use shardtop_core::limits::MAX_MESSAGE_BYTES;
use shardtop_core::model::{Change, Receipt};
use shardtop_core::{Error, time};
use shardtop_proto::status::{respond, to_status};
use shardtop_proto::v1 as pb;
use shardtop_proto::v1::shard_server::{self, ShardServer};
use shardtop_replication::{Follower, Partition};
use shardtop_store::{BackupFile, Store};
use tonic::{Request, Response, Status};

use crate::{blocking, reads};

/// A change of this size is checked faster than a thread is woken for it.
const SMALL_CHANGE_BYTES: usize = 64 << 10;
const BACKUP_CHUNK_BYTES: u64 = 1 << 20;

/// Cheap to clone.
#[derive(Clone)]
pub struct Shard {
    pub(crate) store: Arc<Store>,
    pub(crate) follower: Option<Arc<Follower>>,
}

type Reply<T> = Result<Response<T>, Status>;
type Streamed<T> = BoxStream<'static, Result<T, Status>>;

impl Shard {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, follower: None }
    }

    /// Takes its changes from the partition, and none directly.
    pub fn replica(store: Arc<Store>, partition: Partition) -> Result<Self, Error> {
        Ok(Self { follower: Some(Follower::start(partition, store.clone())?), store })
    }

    /// Replicas go by the name of their partition.
    pub fn id(&self) -> &str {
        self.follower.as_ref().map_or(self.store.shard_id(), |follower| follower.partition())
    }

    pub fn into_server(self) -> ShardServer<Self> {
        ShardServer::new(self)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES)
    }

    async fn commit(&self, change: Change) -> Result<Receipt, Error> {
        if change.batch().is_none_or(|batch| batch.byte_len() <= SMALL_CHANGE_BYTES) {
            return self.store.commit(change).await;
        }
        let store = self.store.clone();
        blocking::run(async move { Ok(store.commit(change)) }).await?.await
    }
}

#[tonic::async_trait]
impl shard_server::Shard for Shard {
    async fn apply(&self, request: Request<pb::ApplyRequest>) -> Reply<Receipt> {
        let pb::ApplyRequest { shard_id, change } = request.into_inner();
        if self.follower.is_some() {
            return respond(Err(Error::conflict(
                "a replica takes no writes directly; write through a coordinator with --nats",
            )));
        }
        if shard_id != self.store.shard_id() {
            let id = self.store.shard_id();
            // The right shard may yet come back here, or at another address.
            return Err(Status::unavailable(format!(
                "this is shard {id}, and the change is for shard {shard_id}"
            )));
        }
        respond(self.commit(Change { origin: None, ..change.unwrap_or_default() }).await)
    }

    async fn outcome(&self, request: Request<pb::LogPosition>) -> Reply<Receipt> {
        let follower = self.follower.as_ref().ok_or_else(|| {
            Status::failed_precondition("the shard is no replica; start it with --nats")
        })?;
        respond(follower.outcome(request.get_ref()).await)
    }

    async fn describe(&self, request: Request<pb::DescribeRequest>) -> Reply<pb::DescribeResponse> {
        if let (Some(follower), Some(position)) = (&self.follower, &request.get_ref().at_least) {
            follower.reach(Some(position)).await.map_err(to_status)?;
        }
        let (usage, streams) = (self.store.usage(), self.store.streams());
        let mut status = pb::ShardStatus {
            lag: None,
            shard: String::new(),
            id: self.id().into(),
            up: true,
            error: usage.failure.map(|failure| failure.message),
            total: streams.iter().fold(0, |sum, stream| stream.total.saturating_add(sum)),
            last_write: streams
                .iter()
                .filter_map(|stream| stream.last_write)
                .max()
                .map(time::format),
            table_bytes: usage.table_bytes,
            segments: usage.segments,
            segment_bytes: usage.segment_bytes,
        };
        let stored = self.follower.as_ref().map_or(0, |follower| follower.describe(&mut status));
        let streams = if request.get_ref().with_streams { streams } else { Vec::new() };
        respond(Ok(pb::DescribeResponse {
            status: Some(status),
            membership: self.store.membership(),
            streams,
            stored,
            replicas: Vec::new(),
        }))
    }

    async fn leaders(&self, request: Request<pb::LeadersRequest>) -> Reply<pb::LeadersResponse> {
        respond(blocking::unless_quick(reads::leaders(self.clone(), request.into_inner())).await)
    }

    type ScanStream = Streamed<pb::ScanResponse>;

    async fn scan(&self, request: Request<pb::ScanRequest>) -> Reply<Self::ScanStream> {
        let pages = blocking::run(reads::scan(self.clone(), request.into_inner())).await;
        respond(pages.map(|pages| blocking::stream(pages).map_err(to_status).boxed()))
    }

    async fn lookup(&self, request: Request<pb::LookupRequest>) -> Reply<pb::LookupResponse> {
        respond(blocking::unless_quick(reads::lookup(self.clone(), request.into_inner())).await)
    }

    async fn sketch(
        &self,
        request: Request<pb::ShardSketchRequest>,
    ) -> Reply<pb::ShardSketchResponse> {
        respond(blocking::run(reads::sketch(self.clone(), request.into_inner())).await)
    }

    async fn label_values(
        &self,
        request: Request<pb::LabelValuesRequest>,
    ) -> Reply<pb::LabelValuesResponse> {
        respond(blocking::run(reads::label_values(self.clone(), request.into_inner())).await)
    }

    async fn best(&self, request: Request<pb::ShardBestRequest>) -> Reply<pb::ShardBestResponse> {
        respond(blocking::run(reads::best(self.clone(), request.into_inner())).await)
    }

    type BackupStream = Streamed<pb::BackupChunk>;

    async fn backup(&self, _: Request<pb::BackupRequest>) -> Reply<Self::BackupStream> {
        let store = self.store.clone();
        let files = blocking::run(async move { store.backup() }).await.map_err(to_status)?;
        let chunks = stream::iter(files.into_iter().flat_map(chunks_of)).boxed();
        respond(Ok(blocking::stream(chunks).map_err(to_status).boxed()))
    }
}

/// An empty file has one empty chunk.
fn chunks_of(mut file: BackupFile) -> impl Iterator<Item = Result<pb::BackupChunk, Error>> {
    (0..file.content.limit().div_ceil(BACKUP_CHUNK_BYTES).max(1)).map(move |_| {
        let mut data = Vec::new();
        let read = file.content.by_ref().take(BACKUP_CHUNK_BYTES).read_to_end(&mut data);
        read.map_err(|cause| Error::io("read", Path::new(&file.name), cause))?;
        Ok(pb::BackupChunk { shard: None, file: file.name.clone(), data: data.into() })
    })
}
