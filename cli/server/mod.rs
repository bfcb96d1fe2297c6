//! What `serve`, `shard` and `coordinator` share: their flags, listening, and stopping.

mod listen;
mod metrics;
pub mod nats;
mod routes;
mod stack;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use shardtop_coordinator::Coordinator;
use shardtop_core::{Error, Result};
use shardtop_proto::transport::{self, Transport};
use shardtop_store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use self::stack::{Policy, Tokens};
use crate::connection::read_token;
use crate::{Ending, output};

pub const PORT: u16 = 7411;
const MIN_MEMORY_BYTES: u64 = 1 << 20;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Serving")]
pub struct ServerArgs {
    /// Where to listen; port 0 picks a free one [default: 127.0.0.1:7411, or 7412 for a shard]
    #[arg(long, env = "SHARDTOP_LISTEN", value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// The token that allows every call; the variable keeps it out of `ps`
    #[arg(long, env = "SHARDTOP_WRITE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    write_token: Option<String>,
    /// A file that holds it
    #[arg(
        long,
        env = "SHARDTOP_WRITE_TOKEN_FILE",
        value_name = "FILE",
        conflicts_with = "write_token"
    )]
    write_token_file: Option<PathBuf>,
    /// The token that allows questions only
    #[arg(long, env = "SHARDTOP_READ_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    read_token: Option<String>,
    /// A file that holds it
    #[arg(
        long,
        env = "SHARDTOP_READ_TOKEN_FILE",
        value_name = "FILE",
        conflicts_with = "read_token"
    )]
    read_token_file: Option<PathBuf>,
    /// Listen beyond loopback with no token, so that anyone who can connect can read and delete
    #[arg(long, env = "SHARDTOP_ALLOW_ANONYMOUS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_anonymous: bool,
    /// With no token: a name, beside localhost and addresses, that HTTP callers reach the server by
    #[arg(long, env = "SHARDTOP_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Serve TLS with this certificate chain, in PEM
    #[arg(long, env = "SHARDTOP_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "SHARDTOP_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How many questions, and how many writes, to work on at once; the rest wait up to a second [default: 64]
    #[arg(long, env = "SHARDTOP_MAX_CALLS", value_name = "N")]
    max_calls: Option<std::num::NonZeroU16>,
    /// Log as JSON lines; SHARDTOP_LOG sets the level
    #[arg(long, env = "SHARDTOP_LOG_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    log_json: bool,
}

pub struct Node {
    pub coordinator: Coordinator,
    pub stores: Vec<Arc<Store>>,
    /// Set if other coordinators reach the one store through this node.
    pub shard: Option<shardtop_shard::Shard>,
    /// Bounds the writes that are held in memory.
    pub memory: usize,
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

pub fn link_to(shard: shardtop_shard::Shard) -> Transport {
    transport::in_process(shard.into_server())
}

/// Catches SIGINT and SIGTERM from the call on, and ends at the first of them.
pub fn stop_signal() -> impl Future<Output = ()> {
    let _runtime = crate::enter_runtime();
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
    pub fn at(address: SocketAddr) -> Self {
        Self { listen: Some(address), ..Self::default() }
    }

    pub fn write_token(&self) -> Result<Option<String>> {
        read_token(&self.write_token, &self.write_token_file)
    }

    fn policy(&self, address: SocketAddr) -> Result<Policy> {
        let tokens =
            Tokens::new(read_token(&self.read_token, &self.read_token_file)?, self.write_token()?)?;
        if tokens.is_none() && !address.ip().to_canonical().is_loopback() && !self.allow_anonymous {
            return Err(Error::invalid(format!(
                "anyone who can reach {address} could read and delete the counts; give --write-token, or --allow-anonymous"
            )));
        }
        Ok(Policy {
            tokens,
            hosts: self.allow_host.clone(),
            max_calls: self.max_calls.map_or(64, |it| it.get().into()),
        })
    }

    fn start_logging(&self) {
        let filter = EnvFilter::try_from_env("SHARDTOP_LOG")
            .unwrap_or_else(|_| EnvFilter::new("warn,shardtop=info"));
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        if self.log_json {
            logs.json().flatten_event(true).init()
        } else {
            logs.with_ansi(console::colors_enabled_stderr()).init()
        }
    }

    /// Serves until SIGINT or SIGTERM. `open` is given the server's URL.
    pub fn run(
        &self,
        default_port: u16,
        open: impl AsyncFnOnce(&str) -> Result<Node>,
    ) -> Result<Ending> {
        let address = self.listen.unwrap_or(([127, 0, 0, 1], default_port).into());
        let policy = self.policy(address)?;
        let tls = self
            .tls_cert
            .as_deref()
            .zip(self.tls_key.as_deref())
            .map(listen::load_tls)
            .transpose()?;
        self.start_logging();
        let runtime = crate::runtime(crate::cores());
        let outcome = runtime.block_on(async {
            let cannot_listen = |cause| {
                Error::internal(format!(
                    "cannot listen on {address}: {cause}; give another --listen"
                ))
            };
            let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
            let url = format!(
                "{}://{}",
                if tls.is_some() { "https" } else { "http" },
                listener.local_addr().map_err(cannot_listen)?
            );
            let (node, stop) = (open(&url).await?, stop_signal());
            let routes = routes::assemble(&node, policy).await?;
            output::print(format!("listening on {url}\n"))?;
            listen::serve(listener, tls, routes, stop).await?;
            futures::future::try_join_all(node.stores.iter().map(|store| store.flush())).await
        });
        runtime.shutdown_background();
        outcome.map(|_| Ending::Whole)
    }
}
