//! The live page and the description of the API, which are part of the binary.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::routing::get;

const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("../../page/page.js")),
    ("/views.js", "text/javascript; charset=utf-8", include_str!("../../page/views.js")),
    ("/page.css", "text/css; charset=utf-8", include_str!("../../page/page.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../../page/icon.svg")),
];
const OPENAPI: &str = "/openapi.json";

/// Trusted types make the browser refuse to parse any text as HTML.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Whether the path is one that tells nothing of the data.
pub fn is_public_file(path: &str) -> bool {
    path == OPENAPI || FILES.iter().any(|file| file.0 == path)
}

pub fn add_to(routes: Router) -> Router {
    let add = |routes: Router, (path, kind, content): (_, _, &'static str)| {
        let headers = [(CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "same-origin")];
        routes.route(path, get(async move || (headers, super::respond(kind, content))))
    };
    FILES
        .into_iter()
        .fold(routes, add)
        .route(OPENAPI, get(async || super::json(&super::openapi::document())))
}
