//! A connection, and one method for each call.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use shardtop_core::limits::MAX_MESSAGE_BYTES;
use shardtop_core::{Error, Result};
use shardtop_proto::status::{timed_out, to_error};
use shardtop_proto::transport::{self, Credentials, Transport};
use shardtop_proto::v1::shard_top_client::ShardTopClient;
use shardtop_proto::v1::*;
use tokio::time::Instant;
use tonic::{Request, Response, Status};

/// Cheap to clone; the clones share one connection. It must be made inside a Tokio runtime.
#[derive(Clone)]
pub struct Client {
    name: String,
    grpc: ShardTopClient<Transport>,
    deadline: Option<Duration>,
    retry_for: Duration,
}

macro_rules! calls {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $response:ty;)*) => {$(
        $(#[$doc])*
        pub async fn $call(&self, request: $request) -> Result<$response> {
            self.call(self.grpc.clone().$call(self.request(request))).await
        }
    )*};
}

impl Client {
    pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(300);
    pub const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(120);

    /// A client of a coordinator or of one shard. It connects at the first call.
    pub fn new(url: &str) -> Result<Self> {
        Self::with_credentials(url, &Credentials::default())
    }

    /// For a server that wants a token, or has a certificate of its own making.
    pub fn with_credentials(url: &str, credentials: &Credentials) -> Result<Self> {
        Ok(Self::over(url, transport::remote(url, credentials)?))
    }

    /// `name` stands for the server in errors.
    pub fn over(name: &str, transport: Transport) -> Self {
        let grpc = ShardTopClient::new(transport)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        Self {
            name: name.into(),
            grpc,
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
        /// Sends one request once. A [`Writer`](crate::Writer) is faster, and retries safely.
        write(WriteRequest) -> WriteResponse;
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

    /// Every key and its count, in key order. The deadline covers only the start.
    pub async fn export(
        &self,
        request: ExportRequest,
    ) -> Result<BoxStream<'static, Result<ExportResponse>>> {
        Ok(self.messages(self.call(self.grpc.clone().export(request)).await?))
    }

    /// The files of each shard. The deadline covers only the start.
    pub async fn backup(&self) -> Result<BoxStream<'static, Result<BackupChunk>>> {
        Ok(self.messages(self.call(self.grpc.clone().backup(BackupRequest {})).await?))
    }

    fn messages<T: 'static>(&self, messages: tonic::Streaming<T>) -> BoxStream<'static, Result<T>> {
        let client = self.clone();
        messages.map_err(move |status| client.explain(status)).boxed()
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        self.deadline.into_iter().for_each(|deadline| request.set_timeout(deadline));
        request
    }

    async fn call<T>(&self, call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T> {
        let reply = tokio::time::timeout(self.deadline.unwrap_or(Duration::MAX), call).await;
        reply
            .map_err(|_| self.blame(timed_out()))?
            .map(Response::into_inner)
            .map_err(|it| self.explain(it))
    }

    fn explain(&self, status: Status) -> Error {
        let is_from_the_connection = shardtop_proto::status::is_from_the_connection(&status);
        let error = to_error(status);
        if is_from_the_connection { self.blame(error) } else { error }
    }

    fn blame(&self, error: Error) -> Error {
        let way_out = match error.kind {
            shardtop_core::ErrorKind::Unavailable => {
                "; check that it runs there, as `shardtop serve` does"
            }
            _ => "",
        };
        Error::new(error.kind, format!("server {}: {error}{way_out}", self.name))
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
