//! Connections: plain or TLS, HTTP/1 or HTTP/2, and draining them at the end.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use shardtop_core::{Error, Result};
use shardtop_proto::transport::{FRAME_BYTES, WINDOW_BYTES};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

/// Calls that are still running this long after a stop signal are cut off.
const DRAIN_FOR: Duration = Duration::from_secs(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Finds callers that have gone without a word, so that their work ends.
const PING_INTERVAL: Duration = Duration::from_secs(30);

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly anywhere")]
pub fn load_tls((certificate, key): (&Path, &Path)) -> Result<TlsAcceptor> {
    let unusable = |path: &Path, cause: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot use {} for TLS: {cause}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|it| unusable(certificate, &it))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable(key, &cause))?;
    let versions = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions();
    let config = versions.and_then(|it| it.with_no_client_auth().with_single_cert(chain, private));
    let mut config = config.map_err(|cause| unusable(certificate, &cause))?;
    // tonic's own TLS would turn away HTTP/1 clients.
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: axum::Router,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let (incoming, stop) = (TcpIncoming::from(listener).with_nodelay(Some(true)), stop.shared());
    let server = Server::builder()
        .accept_http1(true)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(1 << 30)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(None)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        // A coordinator cancels many calls at once when its own callers leave.
        .http2_max_pending_accept_reset_streams(Some(4096));
    let serving = async {
        let Some(tls) = tls else {
            return server.serve_with_incoming_shutdown(routes, incoming, stop.clone()).await;
        };
        let handshake = async |socket: std::io::Result<_>| {
            tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket?)).await?
        };
        let secured = incoming.map(handshake).buffer_unordered(1024);
        server.serve_with_incoming_shutdown(routes, secured, stop.clone()).await
    };
    tokio::select! {
        outcome = serving => outcome.map_err(|cause| Error::internal(format!("the server failed: {cause}"))),
        () = stop.clone().then(|()| tokio::time::sleep(DRAIN_FOR)) => Ok(()),
    }
}
