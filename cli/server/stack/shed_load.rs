//! Bounds the calls in progress and the bytes that they hold, and refuses the excess.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use shardtop_coordinator::{Gate, Pass};
use shardtop_core::Result;

use super::{Access, is_grpc, refuse};

const MOST_WAITING: usize = 256;
/// Requests up to this size are bounded by their number alone.
const SMALL_BYTES: usize = 64 << 10;
/// For an HTTP body that does not say how long it is.
const ASSUMED_BYTES: usize = 16 << 20;

pub struct Limits {
    reads: Gate,
    shard_reads: Gate,
    writes: Gate,
    request_bytes: Gate,
}

impl Limits {
    pub fn new(max_calls: usize, memory: usize) -> Self {
        Self {
            reads: Gate::new("questions at once", max_calls, MOST_WAITING),
            shard_reads: Gate::new("reads at once", 32 * max_calls, MOST_WAITING),
            writes: Gate::new("writes at once", max_calls, MOST_WAITING),
            // A request that waits has been sent up to a window of its bytes, so few may.
            request_bytes: Gate::new(
                "memory for requests",
                (memory / 16).max(16 << 20),
                max_calls.min(24),
            ),
        }
    }

    async fn enter(&self, request: &mut Request) -> Result<[Option<Pass>; 2]> {
        let gate = match Access::of(request) {
            Access::Open | Access::Watch => return Ok([None, None]),
            Access::Read => &self.reads,
            Access::ShardRead => &self.shard_reads,
            Access::Write => &self.writes,
        };
        let bytes = match declared_bytes(request).await {
            ..=SMALL_BYTES => None,
            bytes => Some(self.request_bytes.enter(bytes).await?),
        };
        Ok([bytes, Some(gate.enter(1).await?)])
    }
}

async fn declared_bytes(request: &mut Request) -> usize {
    if !is_grpc(request) {
        return axum::body::HttpBody::size_hint(request.body())
            .exact()
            .map_or(ASSUMED_BYTES, |it| it as usize);
    }
    // A message starts with a flag and its length.
    let mut rest = std::mem::take(request.body_mut()).into_data_stream();
    let first = rest.next().await;
    let length = first.iter().flatten().find_map(|start| start.get(1..)?.first_chunk().copied());
    *request.body_mut() = Body::from_stream(stream::iter(first).chain(rest));
    length.map_or(ASSUMED_BYTES, |length| u32::from_be_bytes(length) as usize)
}

pub async fn admit(
    State(limits): State<Arc<Limits>>,
    mut request: Request,
    next: Next,
) -> Response {
    match limits.enter(&mut request).await {
        Err(error) => refuse(is_grpc(&request), error),
        // A streamed answer does its work after the handler has returned, so the body holds the pass.
        Ok([_bytes, call]) => next.run(request).await.map(|body| {
            Body::new(body.map_err(move |error| {
                let _held = &call;
                error
            }))
        }),
    }
}
