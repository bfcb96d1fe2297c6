//! What `serve`, `shard` and `coordinator` share: listening, the services, and stopping.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use shardtop_coordinator::Coordinator;
use shardtop_core::{Error, Result};
use shardtop_proto::transport::{self, FRAME_BYTES, Transport, WINDOW_BYTES};
use shardtop_store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tracing_subscriber::EnvFilter;

use crate::{Ending, output};

pub const PORT: u16 = 7411;
const MIN_MEMORY_BYTES: u64 = 1 << 20;
/// Calls that are still running this long after a stop signal are cut off.
const DRAIN_FOR: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
#[command(next_help_heading = "Serving")]
pub struct ServerArgs {
    /// Where to listen; port 0 picks a free one [default: 127.0.0.1:7411, or 7412 for a shard]
    #[arg(long, env = "SHARDTOP_LISTEN", value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
}

pub struct Node {
    pub coordinator: Coordinator,
    pub stores: Vec<Arc<Store>>,
    /// Whether other coordinators reach the one store through this node.
    pub is_shard: bool,
}

fn parse_address(text: &str) -> Result<SocketAddr> {
    let address = text.trim_start_matches("http://").to_socket_addrs().ok().and_then(Iterator::min);
    address.ok_or_else(|| Error::invalid("give a host and a port, such as 127.0.0.1:7411"))
}

pub fn parse_memory(text: &str) -> Result<usize> {
    match text.parse::<bytesize::ByteSize>().map(|size| size.as_u64()) {
        Ok(bytes @ MIN_MEMORY_BYTES..) => Ok(bytes as usize),
        _ => Err(Error::invalid("give a size of at least 1MiB, such as 256MiB or 4GiB")),
    }
}

pub fn link_to(store: &Arc<Store>) -> Transport {
    transport::in_process(shardtop_shard::server(store.clone()))
}

/// Catches SIGINT and SIGTERM from the call on, and ends at the first of them.
pub fn stop_signal() -> impl Future<Output = ()> {
    let _runtime = tokio::runtime::Handle::try_current().is_err().then(|| crate::RUNTIME.enter());
    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| signal(kind).expect("these signals can be caught"));
    async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

impl ServerArgs {
    pub fn run(&self, default_port: u16, open: impl FnOnce() -> Result<Node>) -> Result<Ending> {
        let filter =
            EnvFilter::try_from_env("SHARDTOP_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(std::io::stderr)
            .with_ansi(console::colors_enabled_stderr())
            .init();
        let runtime = crate::runtime(crate::cores());
        let outcome = runtime.block_on(async {
            let address = self.listen.unwrap_or(([127, 0, 0, 1], default_port).into());
            let cannot_listen = |cause| {
                Error::internal(format!(
                    "cannot listen on {address}: {cause}; give another --listen"
                ))
            };
            let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
            let (node, stop) = (open()?, stop_signal());
            output::print(format!(
                "listening on http://{}\n",
                listener.local_addr().map_err(cannot_listen)?
            ))?;
            serve(&node, listener, stop).await?;
            futures::future::try_join_all(node.stores.iter().map(|store| store.flush())).await
        });
        runtime.shutdown_background();
        outcome.map(|_| Ending::Whole)
    }
}

async fn serve(node: &Node, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<()> {
    let failed =
        |cause: &dyn std::fmt::Display| Error::internal(format!("the server failed: {cause}"));
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(shardtop_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_service_status("shardtop.v1.ShardTop", tonic_health::ServingStatus::Serving).await;
    let mut routes = Routes::new(shardtop_coordinator::server(node.coordinator.clone()))
        .add_service(health_service)
        .add_service(reflection().build_v1().map_err(|cause| failed(&cause))?)
        .add_service(reflection().build_v1alpha().map_err(|cause| failed(&cause))?);
    if node.is_shard {
        routes = routes.add_service(shardtop_shard::server(node.stores[0].clone()));
    } else {
        tokio::spawn(node.coordinator.clone().watch_shards());
    }
    let stop = stop.shared();
    let serving = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(1 << 30)
        .max_frame_size(FRAME_BYTES)
        .add_routes(routes)
        .serve_with_incoming_shutdown(
            TcpIncoming::from(listener).with_nodelay(Some(true)),
            stop.clone(),
        );
    tokio::select! {
        outcome = serving => outcome.map_err(|cause| failed(&cause)),
        () = stop.then(|()| tokio::time::sleep(DRAIN_FOR)) => Ok(()),
    }
}
