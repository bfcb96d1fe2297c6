//! The layers that every call passes, whether it is gRPC or HTTP.

mod authorize;
mod observe;
mod same_origin;
mod shed_load;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use shardtop_core::Error;
use tower::ServiceBuilder;

pub use self::authorize::Tokens;
use self::shed_load::Limits;
use super::metrics::Metrics;

pub struct Policy {
    pub tokens: Option<Tokens>,
    pub hosts: Vec<String>,
    pub max_calls: usize,
}

/// Outermost first. Refusals are observed like any answer, and a caller who is not allowed in takes
/// up no room.
pub fn wrap(routes: Router, policy: Policy, metrics: Arc<Metrics>, memory: usize) -> Router {
    let (limits, policy) = (Arc::new(Limits::new(policy.max_calls, memory)), Arc::new(policy));
    let layers = ServiceBuilder::new()
        .layer(from_fn_with_state(metrics, observe::observe))
        .layer(from_fn_with_state(policy.clone(), same_origin::check))
        .layer(from_fn_with_state(policy, authorize::check))
        .layer(from_fn_with_state(limits, shed_load::admit));
    routes.layer(layers)
}

/// What a call does. Whatever is not known to be harmless counts as a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Access {
    /// Tells nothing of the data: the page's files, the description of the API, health.
    Open,
    /// Reads little, and must work when the server is busy.
    Watch,
    Read,
    /// A coordinator's reads, of which one question makes many.
    ShardRead,
    Write,
}

impl Access {
    fn of(request: &Request) -> Self {
        let (is_get, path) = (request.method().is_safe(), request.uri().path());
        match path.strip_prefix("/shardtop.v1.").and_then(|call| call.split_once('/')) {
            Some((_, "Status" | "Describe")) => Self::Watch,
            Some((
                "ShardTop",
                "Top" | "Count" | "Contains" | "Distinct" | "Compare" | "Sketch" | "Best"
                | "Trending" | "Export" | "ListStreams",
            )) => Self::Read,
            Some(("Shard", "Leaders" | "Scan" | "Lookup" | "Sketch" | "Best" | "LabelValues")) => {
                Self::ShardRead
            }
            Some(_) => Self::Write,
            None if path.starts_with("/grpc.") => Self::Open,
            None if !is_get => Self::Write,
            None if path == "/metrics" || path == "/v1/status" => Self::Watch,
            None if shardtop_coordinator::http::is_public_file(path) => Self::Open,
            None => Self::Read,
        }
    }
}

fn is_grpc(request: &Request) -> bool {
    request
        .headers()
        .get("content-type")
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

fn refuse(is_grpc: bool, error: Error) -> Response {
    match is_grpc {
        true => shardtop_proto::status::to_status(error).into_http(),
        false => shardtop_coordinator::http::error_response(&error),
    }
}
