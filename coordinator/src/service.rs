//! The public gRPC service: each call goes to the coordinator's method of the same name.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use shardtop_core::limits::MAX_MESSAGE_BYTES;
use shardtop_proto::status::{respond, to_status};
use shardtop_proto::v1::shard_top_server::{ShardTop, ShardTopServer};
use shardtop_proto::v1::*;
use tonic::{Request, Response, Status};

use crate::Coordinator;

pub fn server(coordinator: Coordinator) -> ShardTopServer<impl ShardTop> {
    ShardTopServer::new(Grpc(coordinator))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES)
}

struct Grpc(Coordinator);

type Reply<T> = Result<Response<T>, Status>;
type Streamed<T> = BoxStream<'static, Result<T, Status>>;

macro_rules! service {
    ($($call:ident($request:ty) -> $response:ty;)*) => {
        #[tonic::async_trait]
        impl ShardTop for Grpc {
            $(async fn $call(&self, request: Request<$request>) -> Reply<$response> {
                respond(self.0.$call(request.into_inner()).await)
            })*

            async fn status(&self, _: Request<StatusRequest>) -> Reply<StatusResponse> {
                respond(Ok(self.0.status().await))
            }

            type ExportStream = Streamed<ExportResponse>;

            async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
                respond(self.0.export(request.into_inner()).await.map(|it| it.map_err(to_status).boxed()))
            }

            type BackupStream = Streamed<BackupChunk>;

            async fn backup(&self, _: Request<BackupRequest>) -> Reply<Self::BackupStream> {
                respond(self.0.backup().await.map(|it| it.map_err(to_status).boxed()))
            }
        }
    };
}

service! {
    write(WriteRequest) -> WriteResponse;
    prepare(PrepareRequest) -> PrepareResponse;
    top(TopRequest) -> TopResponse;
    count(CountRequest) -> CountResponse;
    distinct(DistinctRequest) -> DistinctResponse;
    trending(TrendingRequest) -> TrendingResponse;
    contains(ContainsRequest) -> ContainsResponse;
    compare(CompareRequest) -> CompareResponse;
    sketch(SketchRequest) -> SketchResponse;
    best(BestRequest) -> BestResponse;
    list_streams(ListStreamsRequest) -> ListStreamsResponse;
    create_stream(StreamSettings) -> StreamInfo;
    update_stream(StreamSettings) -> StreamInfo;
    delete_stream(DeleteStreamRequest) -> DeleteStreamResponse;
    forget_shard(ForgetShardRequest) -> StatusResponse;
}
