//! The way to one shard. Whatever goes wrong on it is reported with the shard's name.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use shardtop_core::limits::MAX_MESSAGE_BYTES;
use shardtop_core::model::{Change, Receipt};
use shardtop_core::{Error, ErrorKind, Result};
use shardtop_proto::status::{timed_out, to_error};
use shardtop_proto::transport::Transport;
use shardtop_proto::v1 as pb;
use shardtop_proto::v1::shard_client::ShardClient;
use tonic::{Response, Status};

/// Describing takes a shard no work.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Link {
    pub address: String,
    client: ShardClient<Transport>,
    /// As far as is known.
    takes_writes: AtomicBool,
}

impl Link {
    pub fn new(address: String, transport: Transport) -> Self {
        let client = ShardClient::new(transport)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        Self { address, client, takes_writes: AtomicBool::new(true) }
    }

    pub fn client(&self) -> ShardClient<Transport> {
        self.client.clone()
    }

    pub fn takes_writes(&self) -> bool {
        self.takes_writes.load(Relaxed)
    }

    /// Names the shard, unless the request itself is at fault.
    pub fn blame(&self, error: Error) -> Error {
        use ErrorKind::*;
        let kind = match error.kind {
            Invalid | NotFound | Limit | Taken | Conflict | Restart(_) => return error,
            // It is the coordinator's token that was refused, not its caller's.
            Unauthenticated | Forbidden => Internal,
            kind => kind,
        };
        if kind == Unavailable {
            self.takes_writes.store(false, Relaxed);
        }
        Error::new(kind, error.message).at(format!("shard {}", self.address))
    }

    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
        limit: Option<Duration>,
    ) -> Result<T> {
        let reply = match limit {
            Some(limit) => {
                tokio::time::timeout(limit, call).await.map_err(|_| self.blame(timed_out()))?
            }
            None => call.await,
        };
        reply.map(Response::into_inner).map_err(|status| self.blame(to_error(status)))
    }

    pub async fn describe(&self, with_streams: bool) -> Result<pb::DescribeResponse> {
        let reply = self
            .call(
                self.client().describe(pb::DescribeRequest { with_streams }),
                Some(DESCRIBE_TIMEOUT),
            )
            .await;
        let is_well =
            reply.as_ref().is_ok_and(|it| it.status.as_ref().is_some_and(|it| it.error.is_none()));
        self.takes_writes.store(is_well, Relaxed);
        reply
    }

    pub async fn apply(&self, shard_id: &str, change: Change) -> Result<Receipt> {
        let request = pb::ApplyRequest { shard_id: shard_id.into(), change: Some(change) };
        self.call(self.client().apply(request), None).await
    }
}
