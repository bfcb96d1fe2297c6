//! Keeps other sites' pages from using a visitor's browser to reach the server.
//!
//! A browser says where a request comes from. A site can also point its own name at this server's
//! address, and so pass for the same origin; a server with no token therefore checks the name too.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use shardtop_core::error::excerpt;
use shardtop_core::{Error, ErrorKind};

use super::{Access, Policy, is_grpc, refuse};

pub async fn check(State(policy): State<Arc<Policy>>, request: Request, next: Next) -> Response {
    match objection(&policy, &request) {
        None => next.run(request).await,
        Some(cause) => refuse(is_grpc(&request), Error::new(ErrorKind::Forbidden, cause)),
    }
}

fn objection(policy: &Policy, request: &Request) -> Option<String> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let authority =
        header("host").or(request.uri().authority().map(Authority::as_str)).unwrap_or("localhost");
    let origin = header("origin");
    let is_foreign = origin.is_some_and(|it| {
        !it.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(authority))
    }) || (matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"))
        && Access::of(request) != Access::Open);
    if is_foreign {
        return Some("a page from another origin may not use this server".into());
    }
    // gRPC is always POST, which a browser never sends without its origin.
    if policy.tokens.is_some()
        || (is_grpc(request) && request.method() == "POST" && origin.is_none())
    {
        return None;
    }
    let host =
        authority.parse::<Authority>().map(|it| it.host().to_lowercase()).unwrap_or_default();
    let is_known = host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || policy.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(&host));
    (!is_known).then(|| {
        format!(
            "the server does not go by the name {}; start it with --allow-host, or with a token",
            excerpt(host)
        )
    })
}
