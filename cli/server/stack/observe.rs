//! Gives each call its trace id and its deadline, and logs and counts how it ends.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use shardtop_proto::call::{Call, TRACE_HEADER};
use tonic::{Code, Status};
use tracing::Instrument;

use crate::server::metrics::Metrics;

static CALLS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let methods = shardtop_proto::descriptor_pool()
        .services()
        .flat_map(|service| Vec::from_iter(service.methods()));
    methods
        .map(|method| format!("/{}/{}", method.parent_service().full_name(), method.name()))
        .collect()
});

pub async fn observe(
    State(metrics): State<Arc<Metrics>>,
    request: Request,
    next: Next,
) -> Response {
    let (start, call, is_grpc) =
        (Instant::now(), Call::from_headers(request.headers()), super::is_grpc(&request));
    let (trace_id, uri, route) = (
        call.trace_id.clone(),
        request.uri().clone(),
        request.extensions().get::<MatchedPath>().cloned(),
    );
    let id = trace_id.to_str().unwrap_or_default();
    let mut response =
        call.run(next.run(request)).instrument(tracing::debug_span!("call", trace_id = id)).await;

    // A gRPC call that fails before its first message has its status among the headers.
    let status = Status::from_header_map(response.headers());
    let (code, cause) =
        status.as_ref().map_or((Code::Ok, ""), |status| (status.code(), status.message()));
    // Callers must not be able to make up names for the metrics.
    let name = if CALLS.contains(uri.path()) {
        uri.path()
    } else {
        route.as_ref().map_or("unknown", MatchedPath::as_str)
    };
    let outcome = if is_grpc { format!("{code:?}") } else { response.status().as_str().into() };
    let seconds = start.elapsed().as_secs_f64();
    if matches!(code, Code::Internal | Code::DataLoss) || response.status() == 500 {
        tracing::error!(trace_id = id, call = name, outcome, seconds, cause, "failed");
    } else {
        tracing::debug!(trace_id = id, call = name, outcome, seconds, "answered");
    }
    metrics.record(name, outcome, start.elapsed());
    response.headers_mut().insert(TRACE_HEADER, trace_id);
    response
}
