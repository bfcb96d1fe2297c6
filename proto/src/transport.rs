//! How a call reaches a service: over the network, or within the process.

use std::convert::Infallible;
use std::time::Duration;

use http::{Request, Response, Uri};
use shardtop_core::error::excerpt;
use shardtop_core::{Error, Result};
use tonic::Status;
use tonic::body::Body;
use tonic::transport::Endpoint;
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt};

pub type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// HTTP/2's defaults of 64 KiB and 16 KiB would cut a batch into hundreds of exchanges.
pub const WINDOW_BYTES: u32 = 2 << 20;
pub const FRAME_BYTES: u32 = 512 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A server that is paused or cut off is found by pings, however long the call's deadline.
pub const PING_INTERVAL: Duration = Duration::from_secs(2);
pub const PING_TIMEOUT: Duration = Duration::from_secs(5);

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

/// Connects at the first call, and again whenever the connection is lost.
pub fn remote(url: &str) -> Result<Transport> {
    let endpoint = Endpoint::from(parse_url(url)?)
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(1 << 30)
        .max_frame_size(FRAME_BYTES);
    Ok(Transport::new(endpoint.connect_lazy().map_err(|cause| Status::from_error(cause.into()))))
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
