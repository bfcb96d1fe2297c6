//! The JSON API: a thin layer on the handlers that gRPC uses, with the same names for everything.

mod events;
mod openapi;
mod page;
mod params;

use std::collections::HashMap;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use futures::TryStreamExt;
use prost_reflect::MethodDescriptor;
use serde::Serialize;
use shardtop_core::{Error, ErrorKind, Result};
use shardtop_proto::status::codes;
use shardtop_proto::v1 as pb;

pub use self::page::is_public_file;
use self::params::Params;
use crate::Coordinator;

/// Each is a call of the `ShardTop` service.
const ROUTES: [(Method, &str, &str); 15] = [
    (Method::POST, "/v1/streams/{stream}/events", "Write"),
    (Method::GET, "/v1/streams/{stream}/top", "Top"),
    (Method::GET, "/v1/streams/{stream}/count", "Count"),
    (Method::GET, "/v1/streams/{stream}/contains", "Contains"),
    (Method::GET, "/v1/streams/{stream}/distinct", "Distinct"),
    (Method::GET, "/v1/streams/{stream}/trending", "Trending"),
    (Method::GET, "/v1/streams/{stream}/best", "Best"),
    (Method::GET, "/v1/streams/{stream}/export", "Export"),
    (Method::GET, "/v1/streams/{stream}/sketch", "Sketch"),
    (Method::GET, "/v1/compare", "Compare"),
    (Method::GET, "/v1/streams", "ListStreams"),
    (Method::PUT, "/v1/streams/{name}", "CreateStream"),
    (Method::PATCH, "/v1/streams/{name}", "UpdateStream"),
    (Method::DELETE, "/v1/streams/{name}", "DeleteStream"),
    (Method::GET, "/v1/status", "Status"),
];

fn describe(call: &str) -> MethodDescriptor {
    let service = shardtop_proto::descriptor_pool().get_service_by_name("shardtop.v1.ShardTop");
    service
        .and_then(|it| it.methods().find(|method| method.name() == call))
        .expect("every route names a call")
}

/// Adds the API and the page to the gRPC routes.
pub fn add_to(mut routes: Router, coordinator: Coordinator) -> Router {
    for (method, path, call) in ROUTES {
        let (coordinator, input) = (coordinator.clone(), describe(call).input());
        let handler = async move |names: Result<Path<HashMap<String, String>>, PathRejection>,
                                  request: Request| {
            let answer = async {
                let names = names.map_err(|cause| Error::invalid(cause.body_text()))?.0;
                answer(&coordinator, call, Params::new(input, names, request.uri())?, request).await
            };
            answer.await.unwrap_or_else(|error| error_response(&error))
        };
        routes = routes.route(
            path,
            on(MethodFilter::try_from(method).expect("the methods are the usual ones"), handler),
        );
    }
    page::add_to(routes).fallback(unknown_path)
}

async fn answer(
    coordinator: &Coordinator,
    call: &str,
    params: Params,
    request: Request,
) -> Result<Response> {
    if call == "Write" {
        return events::write(coordinator, params.request()?, request)
            .await
            .map(|answer| json(&answer));
    }
    match axum::body::to_bytes(request.into_body(), 0).await {
        Ok(_) => question(coordinator, call, &params).await,
        Err(_) => Err(Error::invalid("this call takes no body; its fields go in the query string")),
    }
}

async fn question(coordinator: &Coordinator, call: &str, params: &Params) -> Result<Response> {
    Ok(match call {
        "Top" => json(&coordinator.top(params.request()?).await?),
        "Count" => json(&coordinator.count(params.request()?).await?),
        "Contains" => json(&coordinator.contains(params.request()?).await?),
        "Distinct" => json(&coordinator.distinct(params.request()?).await?),
        "Trending" => json(&coordinator.trending(params.request()?).await?),
        "Best" => json(&coordinator.best(params.request()?).await?),
        "Compare" => json(&coordinator.compare(params.request()?).await?),
        "ListStreams" => json(&coordinator.list_streams(params.request()?).await?),
        "CreateStream" => json(&coordinator.create_stream(params.request()?).await?),
        "UpdateStream" => json(&coordinator.update_stream(params.request()?).await?),
        "DeleteStream" => json(&coordinator.delete_stream(params.request()?).await?),
        "Sketch" => {
            let pb::SketchResponse { sketch, shards, window } =
                coordinator.sketch(params.request()?).await?;
            with_coverage(respond("application/octet-stream", sketch), shards, window)
        }
        "Export" => {
            let mut pages = coordinator.export(params.request()?).await?;
            let first = pages.try_next().await?.unwrap_or_default();
            let lines =
                pages.map_ok(|page| page.buckets.iter().flat_map(json_line).collect::<Vec<u8>>());
            with_coverage(
                respond("application/x-ndjson", Body::from_stream(lines)),
                first.shards,
                first.window,
            )
        }
        _ => json(&coordinator.status().await),
    })
}

fn respond(kind: &'static str, body: impl Into<Body>) -> Response {
    (
        [(CONTENT_TYPE, kind), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")],
        body.into(),
    )
        .into_response()
}

fn json_line(answer: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(answer).expect("answers are plain data");
    line.push(b'\n');
    line
}

fn json(answer: &impl Serialize) -> Response {
    respond("application/json", json_line(answer))
}

/// For an answer whose body has no place to say what it covers.
fn with_coverage(
    mut response: Response,
    shards: Option<pb::Shards>,
    window: Option<pb::TimeWindow>,
) -> Response {
    let coverage = serde_json::json!({"shards": shards, "window": window}).to_string();
    response.headers_mut().extend(
        coverage
            .try_into()
            .ok()
            .map(|it| (axum::http::HeaderName::from_static("shardtop-coverage"), it)),
    );
    response
}

pub fn error_response(error: &Error) -> Response {
    let (code, status) = codes(error.kind);
    let mut response =
        (status, json(&serde_json::json!({"error": error.message, "code": format!("{code:?}")})))
            .into_response();
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some(("www-authenticate", "Bearer")),
        StatusCode::TOO_MANY_REQUESTS => Some(("retry-after", "1")),
        _ => None,
    };
    advice.into_iter().for_each(|(name, value)| {
        _ = response.headers_mut().insert(name, axum::http::HeaderValue::from_static(value))
    });
    response
}

async fn unknown_path(request: Request) -> Response {
    if request
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
    {
        return tonic::Status::unimplemented("").into_http();
    }
    error_response(&Error::new(
        ErrorKind::NotFound,
        "there is nothing at this path; /openapi.json lists the calls",
    ))
}
