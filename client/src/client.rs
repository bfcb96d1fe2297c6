//! A connection, and one method for each call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use shardtop_core::limits::MAX_MESSAGE_BYTES;
use shardtop_core::{Error, ErrorKind, Result};
use shardtop_proto::status::{is_from_the_connection, timed_out, to_error};
use shardtop_proto::transport::{self, Credentials, Transport};
use shardtop_proto::v1::shard_top_client::ShardTopClient;
use shardtop_proto::v1::*;
use tokio::time::Instant;
use tonic::{Request, Response, Status};

type Grpc = ShardTopClient<Transport>;

/// Cheap to clone; the clones share one connection. It must be made inside a Tokio runtime.
#[derive(Clone)]
pub struct Client {
    /// Each with its name in errors.
    servers: Arc<[(String, Grpc)]>,
    current: Arc<AtomicUsize>,
    deadline: Option<Duration>,
    retry_for: Duration,
}

macro_rules! calls {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $response:ty;)*) => {$(
        $(#[$doc])*
        pub async fn $call(&self, request: $request) -> Result<$response> {
            self.call(request, true, |mut grpc, request| async move { grpc.$call(request).await }).await
        }
    )*};
}

impl Client {
    pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(300);
    pub const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(120);

    /// A client of a coordinator or of one shard. It connects at the first call. Of several
    /// coordinators, separated by commas, it uses the next when one does not answer.
    pub fn new(url: &str) -> Result<Self> {
        Self::with_credentials(url, &Credentials::default())
    }

    /// For a server that wants a token, or has a certificate of its own making.
    pub fn with_credentials(url: &str, credentials: &Credentials) -> Result<Self> {
        let server = |url: &str| Ok((url.trim().into(), transport::remote(url, credentials)?));
        Ok(Self::of(url.split(',').map(server).collect::<Result<_>>()?))
    }

    /// `name` stands for the server in errors.
    pub fn over(name: &str, transport: Transport) -> Self {
        Self::of(vec![(name.into(), transport)])
    }

    fn of(servers: Vec<(String, Transport)>) -> Self {
        let grpc = |transport| {
            Grpc::new(transport)
                .max_decoding_message_size(MAX_MESSAGE_BYTES)
                .max_encoding_message_size(MAX_MESSAGE_BYTES)
        };
        let servers =
            servers.into_iter().map(|(name, transport)| (name, grpc(transport))).collect();
        Self {
            servers,
            current: Arc::default(),
            deadline: Some(Self::DEFAULT_DEADLINE),
            retry_for: Self::DEFAULT_RETRY_FOR,
        }
    }

    /// How long one call may take. The server stops its work then too.
    #[must_use]
    pub fn with_deadline(self, deadline: impl Into<Option<Duration>>) -> Self {
        Self { deadline: deadline.into(), ..self }
    }

    /// How long a writer goes on sending a batch that fails for a passing cause. Shards recognise
    /// a repeat for a day.
    #[must_use]
    pub fn with_retry_for(self, retry_for: Duration) -> Self {
        Self { retry_for, ..self }
    }

    calls! {
        /// The most frequent keys.
        top(TopRequest) -> TopResponse;
        /// The counts of chosen keys.
        count(CountRequest) -> CountResponse;
        /// About how many different keys there are.
        distinct(DistinctRequest) -> DistinctResponse;
        /// The keys whose share rose most against the time before the window.
        trending(TrendingRequest) -> TrendingResponse;
        /// Whether chosen keys occur.
        contains(ContainsRequest) -> ContainsResponse;
        /// How two sets of keys overlap.
        compare(CompareRequest) -> CompareResponse;
        /// A merged sketch of the keys, in the Apache DataSketches format.
        sketch(SketchRequest) -> SketchResponse;
        /// The records with the best score.
        best(BestRequest) -> BestResponse;
        /// Readies a stream for packed batches. A [`BatchSender`](crate::BatchSender) calls this.
        prepare(PrepareRequest) -> PrepareResponse;
        /// The streams that exist.
        list_streams(ListStreamsRequest) -> ListStreamsResponse;
        /// Makes a stream.
        create_stream(StreamSettings) -> StreamInfo;
        /// Changes the settings that are given.
        update_stream(StreamSettings) -> StreamInfo;
        /// Deletes a stream and its counts.
        delete_stream(DeleteStreamRequest) -> DeleteStreamResponse;
        /// How each shard is doing.
        status(StatusRequest) -> StatusResponse;
        /// Accepts that a shard's counts are lost for good.
        forget_shard(ForgetShardRequest) -> StatusResponse;
    }

    /// Sends one request. A [`Writer`](crate::Writer) is faster, and retries safely.
    pub async fn write(&self, request: WriteRequest) -> Result<WriteResponse> {
        let is_safe_to_repeat = request.id.is_some() || !request.idempotency_key.is_empty();
        self.call(request, is_safe_to_repeat, |mut grpc, request| async move {
            grpc.write(request).await
        })
        .await
    }

    /// Every key and its count, in key order. The deadline covers only the start.
    pub async fn export(
        &self,
        request: ExportRequest,
    ) -> Result<BoxStream<'static, Result<ExportResponse>>> {
        self.call(request, true, |mut grpc, request| async move { grpc.export(request).await })
            .await
            .map(|it| self.messages(it))
    }

    /// The files of each shard. The deadline covers only the start.
    pub async fn backup(&self) -> Result<BoxStream<'static, Result<BackupChunk>>> {
        self.call(
            BackupRequest {},
            true,
            |mut grpc, request| async move { grpc.backup(request).await },
        )
        .await
        .map(|it| self.messages(it))
    }

    fn messages<T: 'static>(&self, messages: tonic::Streaming<T>) -> BoxStream<'static, Result<T>> {
        let name = self.servers[self.current.load(Relaxed)].0.clone();
        messages.map_err(move |status| explain(&name, status)).boxed()
    }

    async fn call<M: Clone, T, F>(
        &self,
        message: M,
        is_safe_to_repeat: bool,
        send: impl Fn(Grpc, Request<M>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let tries = if is_safe_to_repeat { self.servers.len() } else { 1 };
        let (start, first, mut failure) = (Instant::now(), self.current.load(Relaxed), timed_out());
        for (at, message) in (first..).zip(std::iter::repeat_n(message, tries)) {
            let (name, grpc) = &self.servers[at % self.servers.len()];
            let (mut request, left) =
                (Request::new(message), self.deadline.map(|it| it.saturating_sub(start.elapsed())));
            left.into_iter().for_each(|left| request.set_timeout(left));
            failure = match tokio::time::timeout(
                left.unwrap_or(Duration::MAX),
                send(grpc.clone(), request),
            )
            .await
            {
                Ok(Ok(response)) => return Ok(response.into_inner()),
                Ok(Err(status)) if !is_from_the_connection(&status) => {
                    return Err(to_error(status));
                }
                Ok(Err(status)) => explain(name, status),
                Err(_) => timed_out().at(format!("server {name}")),
            };
            self.current.store((at + 1) % self.servers.len(), Relaxed);
            if failure.kind == ErrorKind::Timeout {
                break;
            }
        }
        Err(failure)
    }

    /// Repeats a call that is safe to repeat, with backoff, while it fails for a passing cause.
    pub async fn retrying<T, F>(
        &self,
        call: impl FnMut() -> F,
        mut on_retry: impl FnMut(&Error),
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_secs(1))
            .with_jitter()
            .without_max_times();
        let mut first_failure = None;
        let goes_on = |error: &Error| {
            error.is_transient()
                && first_failure.get_or_insert_with(Instant::now).elapsed() < self.retry_for
        };
        call.retry(backoff).when(goes_on).notify(|error, _| on_retry(error)).await
    }
}

/// Names the server if the fault is the connection's.
fn explain(server: &str, status: Status) -> Error {
    let (is_its_own, error) = (!is_from_the_connection(&status), to_error(status));
    match error.kind {
        _ if is_its_own => error,
        ErrorKind::Unavailable => Error::new(
            error.kind,
            format!("server {server}: {error}; check that it runs there, as `shardtop serve` does"),
        ),
        _ => error.at(format!("server {server}")),
    }
}
