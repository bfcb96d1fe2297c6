//! One shard's log: a JetStream stream of its own, so that its positions have no gaps.
//!
//! Messages are read by position, from whichever copy answers. There is no consumer, so nothing is
//! ever redelivered, and reading goes on while JetStream elects a leader.

use std::path::PathBuf;
use std::time::Duration;

use async_nats::jetstream::stream::{Config, DirectGetErrorKind, Info, Stream};
use async_nats::jetstream::{self, Context};
use async_nats::{ConnectOptions, ServerAddr};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use shardtop_core::model::Change;
use shardtop_core::{Error, ErrorKind, Result, limits, time};
use tokio::sync::OnceCell;

/// NATS takes 1 MiB in a message by default, with its headers.
const PIECE_BYTES: usize = 900 << 10;
/// A change's pieces lie at most this far before it, and trimming leaves as many messages.
pub const PIECE_REACH: u64 = 1024;
/// A request that reaches a node as it dies is never answered.
const TIMEOUT: Duration = Duration::from_millis(1500);

/// A message of the log. With neither a change nor a piece, it only marks a moment.
#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    /// Stamped by the coordinator, so that all replicas put events in the same minute. Not 0 for a
    /// change.
    #[prost(sint64, tag = 1)]
    pub arrival: i64,
    /// The positions of the pieces that come before `data` in the `Change` message. A piece has no
    /// effect by itself, so a coordinator that dies half-way leaves nothing to clean up.
    #[prost(uint64, repeated, tag = 2)]
    pub pieces: Vec<u64>,
    #[prost(bytes = "bytes", tag = 3)]
    pub data: Bytes,
}

#[derive(Clone)]
pub struct Broker {
    jetstream: Context,
    copies: usize,
}

impl Broker {
    /// Goes on connecting in the background, to any of the nodes, for as long as it takes.
    pub async fn connect(
        urls: &[String],
        token: Option<String>,
        authority: Option<PathBuf>,
        copies: usize,
    ) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("cannot use the NATS address: {cause}"))
        };
        let servers = urls
            .iter()
            .map(|url| url.parse())
            .collect::<Result<Vec<ServerAddr>, _>>()
            .map_err(|it| unusable(&it))?;
        let options = ConnectOptions::new()
            .retry_on_initial_connect()
            .ping_interval(Duration::from_secs(2))
            .request_timeout(Some(TIMEOUT));
        let options = token.into_iter().fold(options, ConnectOptions::token);
        let options = authority.into_iter().fold(options, ConnectOptions::add_root_certificates);
        let client = options.connect(servers).await.map_err(|cause| unusable(&cause))?;
        Ok(Self {
            jetstream: jetstream::ContextBuilder::new()
                .timeout(TIMEOUT)
                .ack_timeout(TIMEOUT)
                .build(client),
            copies,
        })
    }

    pub fn partition(&self, name: &str) -> Result<Partition> {
        limits::check_name("partition", name)?;
        if name.contains('.') {
            return Err(Error::invalid(format!(
                "JetStream takes no dot in a name, and {name:?} has one"
            )));
        }
        Ok(Partition { name: name.into(), broker: self.clone(), stream: OnceCell::new() })
    }
}

pub struct Partition {
    pub name: String,
    broker: Broker,
    stream: OnceCell<Stream>,
}

impl Partition {
    fn subject(&self) -> String {
        format!("shardtop-{}", self.name)
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::Unavailable,
            format!("JetStream does not serve partition {}: {cause}", self.name),
        )
    }

    /// Made if it does not exist.
    async fn stream(&self) -> Result<&Stream> {
        let config = || Config {
            name: self.subject(),
            subjects: vec![self.subject()],
            description: Some(format!("log {:016x}", rand::random::<u64>())),
            num_replicas: self.broker.copies,
            allow_direct: true,
            deny_delete: true,
            ..Config::default()
        };
        let stream = self
            .stream
            .get_or_try_init(|| self.broker.jetstream.get_or_create_stream(config()))
            .await;
        stream.map_err(|cause| self.unavailable(cause))
    }

    /// Its description tells the log from an earlier one of the same name.
    pub(crate) async fn info(&self) -> Result<Info> {
        self.stream().await?.get_info().await.map_err(|cause| self.unavailable(cause))
    }

    /// Returns its position, once most copies have it.
    pub(crate) async fn append(&self, entry: Entry) -> Result<u64> {
        self.stream().await?;
        let published =
            self.broker.jetstream.publish(self.subject(), entry.encode_to_vec().into()).await;
        let acknowledged = published.map_err(|cause| self.unavailable(cause))?.await;
        acknowledged.map(|it| it.sequence).map_err(|cause| self.unavailable(cause))
    }

    pub(crate) async fn append_change(&self, change: &Change) -> Result<u64> {
        let mut front = Bytes::from(change.encode_to_vec());
        let data = front.split_off(front.len().saturating_sub(PIECE_BYTES));
        let pieces = (0..front.len())
            .step_by(PIECE_BYTES)
            .map(|at| front.slice(at..front.len().min(at + PIECE_BYTES)));
        let appends: Vec<_> =
            pieces.map(|data| self.append(Entry { data, ..Entry::default() })).collect();
        let pieces = futures::stream::iter(appends).buffered(2).try_collect().await?;
        self.append(Entry { arrival: time::now(), pieces, data }).await
    }

    /// None if the copy that answered does not have it: not yet, or no longer.
    pub(crate) async fn read(&self, position: u64) -> Result<Option<Entry>> {
        match self.stream().await?.direct_get(position).await {
            Ok(message) => Entry::decode(message.payload).map(Some).map_err(|cause| {
                Error::new(
                    ErrorKind::Damaged,
                    format!(
                        "message {position} of partition {} is not shardtop's: {cause}",
                        self.name
                    ),
                )
            }),
            Err(cause) if cause.kind() == DirectGetErrorKind::NotFound => Ok(None),
            Err(cause) => Err(self.unavailable(cause)),
        }
    }

    pub(crate) async fn trim_before(&self, position: u64) -> Result<()> {
        self.stream()
            .await?
            .purge()
            .sequence(position)
            .await
            .map(drop)
            .map_err(|cause| self.unavailable(cause))
    }
}
