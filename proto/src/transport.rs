//! How a call reaches a service: over the network, or within the process.

use std::convert::Infallible;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, Uri};
use shardtop_core::error::excerpt;
use shardtop_core::{Error, Result};
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceBuilder, ServiceExt};

pub type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// HTTP/2's defaults of 64 KiB and 16 KiB would cut a batch into hundreds of exchanges.
pub const WINDOW_BYTES: u32 = 2 << 20;
pub const FRAME_BYTES: u32 = 512 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A server that is paused or cut off is found by pings, however long the call's deadline.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads a server's address. `HOST:PORT` stands for `http://HOST:PORT`.
pub fn parse_url(url: &str) -> Result<Uri> {
    let url = url.trim();
    let full = if url.contains("://") { url.into() } else { format!("http://{url}") };
    let is_usable = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
    };
    full.parse().ok().filter(is_usable).ok_or_else(|| {
        Error::invalid(format!(
            "{} is not an address; write one such as http://127.0.0.1:7411",
            excerpt(url)
        ))
    })
}

/// How a caller proves itself, and whom it trusts. Has no `Debug`, so that it stays out of logs.
#[derive(Clone, Default)]
pub struct Credentials {
    pub token: Option<String>,
    /// In PEM, for `https://` addresses. By default the system's authorities are trusted.
    pub authority: Option<Vec<u8>>,
}

/// The calling side's whole stack. It connects at the first call, and again after a loss.
pub fn remote(url: &str, credentials: &Credentials) -> Result<Transport> {
    let mut endpoint = Endpoint::from(parse_url(url)?)
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(1 << 30)
        .max_frame_size(FRAME_BYTES);
    if endpoint.uri().scheme_str() == Some("https") {
        let tls = match &credentials.authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let unusable = |cause| {
            Error::invalid(format!(
                "no certificate can be trusted for {url} ({cause}); give one in PEM"
            ))
        };
        endpoint = endpoint.tls_config(tls.timeout(CONNECT_TIMEOUT)).map_err(unusable)?;
    }
    let bearer = credentials
        .token
        .as_ref()
        .map(|token| HeaderValue::try_from(format!("Bearer {token}")))
        .transpose();
    let mut bearer = bearer.map_err(|_| Error::invalid("a token must be printable ASCII"))?;
    bearer.iter_mut().for_each(|value| value.set_sensitive(true));
    let stack = ServiceBuilder::new()
        .map_err(|cause: tonic::transport::Error| Status::from_error(cause.into()))
        .map_request(move |mut request: Request<Body>| {
            request.headers_mut().extend(bearer.clone().map(|value| (AUTHORIZATION, value)));
            crate::call::pass_on(request.headers_mut());
            request
        });
    Ok(Transport::new(stack.service(endpoint.connect_lazy())))
}

/// Calls a service of this process, with no socket between.
pub fn in_process<S>(service: S) -> Transport
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>
        + Clone
        + Send
        + Sync
        + 'static,
    S::Future: Send,
{
    Transport::new(service.map_err(|never| match never {}))
}
