//! The replicas of one shard behind the interface of a single shard, so that the coordinator
//! needs to know nothing of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{BoxStream, FuturesUnordered};
use futures::{StreamExt, TryStreamExt};
use shardtop_core::limits::MAX_MESSAGE_BYTES;
use shardtop_core::model::{Change, Receipt};
use shardtop_core::{Error, ErrorKind, Result, Window};
use shardtop_proto::call::ticket;
use shardtop_proto::status::{respond, timed_out, to_error, to_status};
use shardtop_proto::transport::{Transport, in_process};
use shardtop_proto::v1 as pb;
use shardtop_proto::v1::shard_client::ShardClient;
use shardtop_proto::v1::shard_server::{Shard, ShardServer};
use tonic::{Request, Response, Status};

use crate::partition::{Entry, Partition};

/// Within the coordinator's own limit, so that one replica that hangs does not silence the shard.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(1);

type Client = ShardClient<Transport>;
type Reply<T> = Result<Response<T>, Status>;

pub struct ReplicaSet {
    pub(crate) partition: Partition,
    replicas: Vec<(String, Client)>,
    preferred: AtomicUsize,
    /// The latest position that any reply may have shown. Later calls see at least as much, so
    /// counts do not shrink when a query moves to another replica.
    seen: AtomicU64,
    /// The ticket taken just before the last mark was published.
    last_mark: tokio::sync::Mutex<(u64, Result<()>)>,
}

fn moves_on(error: &Error) -> bool {
    error.is_transient() || error.kind == ErrorKind::Damaged
}

impl ReplicaSet {
    /// The log is trimmed once it has more than `keep_bytes`.
    pub fn start(
        partition: Partition,
        replicas: Vec<(String, Transport)>,
        keep_bytes: u64,
    ) -> Transport {
        let client = |(address, transport)| {
            (address, Client::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES))
        };
        let replicas: Vec<_> = replicas.into_iter().map(client).collect();
        let preferred = AtomicUsize::new(rand::random_range(0..replicas.len()));
        let set = Arc::new(Self {
            partition,
            replicas,
            preferred,
            seen: 0.into(),
            last_mark: (0, Ok(())).into(),
        });
        tokio::spawn(crate::upkeep::run(set.clone(), keep_bytes));
        in_process(ShardServer::new(Service(set)).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    fn at(&self, position: u64) -> pb::LogPosition {
        pb::LogPosition { partition: self.partition.name.clone(), position }
    }

    /// A position that covers every write acknowledged before the ticket was taken. Only publishing
    /// tells that for certain, since a deposed leader would still answer a question. Callers who
    /// wait together share one mark.
    async fn position_since(&self, started: u64) -> Result<pb::LogPosition> {
        let mut last = self.last_mark.lock().await;
        if last.0 < started {
            let (before, outcome) = (ticket(), self.partition.append(Entry::default()).await);
            *last = (before, outcome.map(|position| _ = self.seen.fetch_max(position, SeqCst)));
        }
        last.1.clone().map(|()| self.at(self.seen.load(SeqCst)))
    }

    /// Acknowledges once JetStream has the change and one replica has applied it.
    pub(crate) async fn apply(&self, change: &Change) -> Result<Receipt> {
        let at = self.at(self.partition.append_change(change).await?);
        let mut outcomes: FuturesUnordered<_> = (0..self.replicas.len())
            .map(|replica| {
                self.ask(replica, |mut it| {
                    let at = at.clone();
                    async move { it.outcome(at).await }
                })
            })
            .collect();
        let mut failure = timed_out();
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Err(error) if moves_on(&error) => failure = error,
                outcome => {
                    return outcome.inspect(|_| _ = self.seen.fetch_max(at.position, SeqCst));
                }
            }
        }
        // The change is in the log, so this must not read as "nothing was changed".
        Err(Error::new(ErrorKind::Unavailable, failure.message))
    }

    async fn ask<T, F: Future<Output = Reply<T>>>(
        &self,
        replica: usize,
        call: impl FnOnce(Client) -> F,
    ) -> Result<T> {
        let (address, client) = &self.replicas[replica];
        let blame = |error: Error| {
            if moves_on(&error) { error.at(format!("replica {address}")) } else { error }
        };
        call(client.clone()).await.map(Response::into_inner).map_err(to_error).map_err(blame)
    }

    /// Tries each replica in turn, and stays with the one that answers.
    async fn ask_any<T, F: Future<Output = Reply<T>>>(
        &self,
        call: impl Fn(Client) -> F,
    ) -> Result<T> {
        let (first, mut failure) = (self.preferred.load(SeqCst), timed_out());
        for replica in (first..first + self.replicas.len()).map(|at| at % self.replicas.len()) {
            match self.ask(replica, &call).await {
                Err(error) if moves_on(&error) => failure = error,
                outcome => return outcome.inspect(|_| self.preferred.store(replica, SeqCst)),
            }
        }
        Err(failure)
    }

    async fn place(&self, selection: &mut Option<pb::Selection>) -> Result<(), Status> {
        let selection = selection.get_or_insert_default();
        selection.at_least = Some(self.position_since(selection.started).await.map_err(to_status)?);
        Ok(())
    }

    fn note(&self, header: &Option<pb::ReplyHeader>) {
        self.seen.fetch_max(header.as_ref().map_or(0, |header| header.position), SeqCst);
    }

    pub(crate) async fn describe_each(
        &self,
        with_streams: bool,
    ) -> Vec<Result<pb::DescribeResponse>> {
        let describe = async |replica: usize| {
            let call = self.ask(replica, |mut it| async move {
                it.describe(pb::DescribeRequest { with_streams, at_least: None }).await
            });
            let reply = tokio::time::timeout(DESCRIBE_TIMEOUT, call)
                .await
                .unwrap_or_else(|_| Err(timed_out()))?;
            match reply.status.as_ref().filter(|status| status.id == self.partition.name) {
                Some(_) => Ok(reply),
                None => Err(Error::conflict(format!(
                    "{} is no replica of partition {}",
                    self.replicas[replica].0, self.partition.name
                ))),
            }
        };
        join_all((0..self.replicas.len()).map(describe)).await
    }

    async fn describe(&self, with_streams: bool) -> Result<pb::DescribeResponse> {
        let each = self.describe_each(false).await;
        let status_of =
            |((address, _), reply): (&(String, Client), &Result<pb::DescribeResponse>)| {
                pb::ShardStatus {
                    shard: address.clone(),
                    ..match reply {
                        Ok(reply) => reply.status.clone().unwrap_or_default(),
                        Err(error) => pb::ShardStatus {
                            id: self.partition.name.clone(),
                            error: Some(error.message.clone()),
                            ..Default::default()
                        },
                    }
                }
            };
        let replicas: Vec<_> = self.replicas.iter().zip(&each).map(status_of).collect();
        let furthest = (0..replicas.len())
            .filter(|&at| replicas[at].error.is_none())
            .max_by_key(|&at| each[at].as_ref().map_or(0, |it| it.stored));
        let Some(furthest) = furthest else {
            return Err(Error::new(
                ErrorKind::Unavailable,
                replicas.into_iter().filter_map(|it| it.error).collect::<Vec<_>>().join("; "),
            ));
        };
        if replicas[self.preferred.load(SeqCst)].error.is_some() {
            self.preferred.store(furthest, SeqCst);
        }
        // A replica that is still catching up must not speak for the shard.
        let is_settled = each[furthest].as_ref().is_ok_and(|it| {
            it.membership.is_some() && it.status.as_ref().is_some_and(|it| it.lag < Some(256))
        });
        let reply = if with_streams || !is_settled {
            let request = pb::DescribeRequest {
                with_streams,
                at_least: Some(self.position_since(ticket()).await?),
            };
            self.ask_any(|mut it| {
                let request = request.clone();
                async move { it.describe(request).await }
            })
            .await?
        } else {
            each[furthest].clone()?
        };
        Ok(pb::DescribeResponse { replicas, ..reply })
    }
}

struct Service(Arc<ReplicaSet>);

/// Asks any replica, once it has reached the position of the query's start.
macro_rules! read {
    ($set:expr, $call:ident, $request:ident) => {{
        let mut request = $request.into_inner();
        $set.place(&mut request.selection).await?;
        let call = |mut client: Client| {
            let request = request.clone();
            async move { client.$call(request).await }
        };
        ($set.ask_any(call).await, request)
    }};
}

macro_rules! service {
    ($($call:ident($request:ident) -> $response:ident;)*) => {
        #[tonic::async_trait]
        impl Shard for Service {
            $(async fn $call(&self, request: Request<pb::$request>) -> Reply<pb::$response> {
                respond(read!(self.0, $call, request).0.inspect(|reply| self.0.note(&reply.header)))
            })*

            type ScanStream = BoxStream<'static, Result<pb::ScanResponse, Status>>;

            async fn scan(&self, request: Request<pb::ScanRequest>) -> Reply<Self::ScanStream> {
                let ((pages, request), set) = (read!(self.0, scan, request), self.0.clone());
                let pb::Selection { from, to, .. } = request.selection.unwrap_or_default();
                // The query starts again, and then finds the replica gone.
                let restart = move |status| match to_error(status) {
                    error if error.is_transient() => to_status(Error::new(ErrorKind::Restart(Window { from, to }), error.message)),
                    error => to_status(error),
                };
                respond(pages.map(|pages| pages.inspect_ok(move |page| set.note(&page.header)).map_err(restart).boxed()))
            }

            async fn apply(&self, request: Request<pb::ApplyRequest>) -> Reply<Receipt> {
                respond(self.0.apply(&request.into_inner().change.unwrap_or_default()).await)
            }

            async fn describe(&self, request: Request<pb::DescribeRequest>) -> Reply<pb::DescribeResponse> {
                respond(self.0.describe(request.get_ref().with_streams).await)
            }

            async fn outcome(&self, _: Request<pb::LogPosition>) -> Reply<Receipt> {
                Err(Status::unimplemented("only a replica has outcomes"))
            }

            type BackupStream = tonic::Streaming<pb::BackupChunk>;

            async fn backup(&self, _: Request<pb::BackupRequest>) -> Reply<Self::BackupStream> {
                // Describing with the streams settles on a replica that has every acknowledged write.
                self.0.describe(true).await.map_err(to_status)?;
                respond(self.0.ask_any(|mut it| async move { it.backup(pb::BackupRequest {}).await }).await)
            }
        }
    };
}

service! {
    leaders(LeadersRequest) -> LeadersResponse;
    lookup(LookupRequest) -> LookupResponse;
    sketch(ShardSketchRequest) -> ShardSketchResponse;
    best(ShardBestRequest) -> ShardBestResponse;
    label_values(LabelValuesRequest) -> LabelValuesResponse;
}
