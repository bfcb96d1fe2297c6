//! The way to one shard. Whatever goes wrong on it is reported with the shard's name.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use shardtop_core::limits::MAX_MESSAGE_BYTES;
use shardtop_core::model::{Change, Receipt};
use shardtop_core::{Error, ErrorKind, Result};
use shardtop_proto::call::time_left;
use shardtop_proto::status::{is_from_the_connection, timed_out, to_error};
use shardtop_proto::transport::Transport;
use shardtop_proto::v1 as pb;
use shardtop_proto::v1::shard_client::ShardClient;
use tokio::time::Instant;
use tonic::{Response, Status};

/// Of the time that a caller has left.
pub const NEARLY_ALL: f64 = 0.9;
/// Describing takes a shard no work.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(3);

const BACKOFF: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(250));

/// The last try at reaching a shard that was lost.
#[derive(Default)]
struct Reconnection {
    failed: Option<(Instant, Error)>,
    pause: Duration,
}

pub struct Link {
    pub address: String,
    client: ShardClient<Transport>,
    /// As far as is known.
    takes_writes: AtomicBool,
    is_connected: AtomicBool,
    reconnection: tokio::sync::Mutex<Reconnection>,
}

impl Link {
    pub fn new(address: String, transport: Transport) -> Self {
        let client = ShardClient::new(transport)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        Self {
            address,
            client,
            takes_writes: true.into(),
            is_connected: true.into(),
            reconnection: Default::default(),
        }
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

    /// The shard gets this share of the time that the caller has left, so that there is some over
    /// to say which shard was late, or to answer without it.
    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
        share_of_time: f64,
    ) -> Result<T> {
        let reply = async {
            self.reconnect().await?;
            call.await.map(Response::into_inner).map_err(|status| self.note(status))
        };
        let reply = match time_left() {
            Some(left) => tokio::time::timeout(left.mul_f64(share_of_time), reply)
                .await
                .unwrap_or_else(|_| Err(timed_out())),
            None => reply.await,
        };
        reply.map_err(|error| self.blame(error))
    }

    fn note(&self, status: Status) -> Error {
        self.is_connected.fetch_and(!is_from_the_connection(&status), Relaxed);
        to_error(status)
    }

    /// While the shard is lost, one caller at a time tries it, with growing pauses, and those who
    /// wait meanwhile share the outcome.
    async fn reconnect(&self) -> Result<()> {
        if self.is_connected.load(Relaxed) {
            return Ok(());
        }
        let (arrival, mut last) = (Instant::now(), self.reconnection.lock().await);
        match &last.failed {
            _ if self.is_connected.load(Relaxed) => return Ok(()),
            Some((time, error)) if *time > arrival => return Err(error.clone()),
            Some((time, _)) => tokio::time::sleep_until(*time + last.pause).await,
            None => {}
        }
        let mut client = self.client();
        let error = match tokio::time::timeout(
            DESCRIBE_TIMEOUT,
            client.describe(pb::DescribeRequest::default()),
        )
        .await
        {
            Err(_) => timed_out(),
            Ok(Err(status)) if is_from_the_connection(&status) => to_error(status),
            Ok(_) => {
                *last = Reconnection::default();
                self.is_connected.store(true, Relaxed);
                return Ok(());
            }
        };
        *last = Reconnection {
            failed: Some((Instant::now(), error.clone())),
            pause: (2 * last.pause).clamp(BACKOFF.0, BACKOFF.1),
        };
        Err(error)
    }

    pub async fn describe(&self, with_streams: bool) -> Result<pb::DescribeResponse> {
        let mut client = self.client();
        let reply = tokio::time::timeout(
            DESCRIBE_TIMEOUT,
            self.call(client.describe(pb::DescribeRequest { with_streams, at_least: None }), 0.5),
        )
        .await;
        let reply = reply.unwrap_or_else(|_| Err(self.blame(timed_out())));
        let is_well =
            reply.as_ref().is_ok_and(|it| it.status.as_ref().is_some_and(|it| it.error.is_none()));
        self.takes_writes.store(is_well, Relaxed);
        reply
    }

    pub async fn apply(&self, shard_id: &str, change: Change) -> Result<Receipt> {
        let request = pb::ApplyRequest { shard_id: shard_id.into(), change: Some(change) };
        self.call(self.client().apply(request), NEARLY_ALL).await
    }
}
