use std::path::PathBuf;

use shardtop_coordinator::{Coordinator, Role};
use shardtop_core::{Error, Result};
use shardtop_proto::transport;
use shardtop_replication::ReplicaSet;

use crate::Ending;
use crate::connection::{credentials, read_token};
use crate::server::nats::NatsArgs;
use crate::server::{self, Node, ServerArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop coordinator --shard http://127.0.0.1:7412 --shard http://127.0.0.1:7413
  shardtop coordinator --nats nats://127.0.0.1:4222 --shard a=127.0.0.1:7412+127.0.0.1:7413";

/// A coordinator holds only what is passing through, and sizes its limits as a shard of this much.
const MEMORY_BYTES: usize = 2 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// A shard's address, or with --nats NAME=URL+URL for its replicas; repeat it, or separate them by commas
    #[arg(
        long,
        env = "SHARDTOP_SHARD",
        value_name = "URL",
        required = true,
        value_delimiter = ','
    )]
    shard: Vec<String>,
    /// The shards' write token [default: this server's]
    #[arg(long, env = "SHARDTOP_SHARD_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    shard_token: Option<String>,
    /// A file that holds it
    #[arg(
        long,
        env = "SHARDTOP_SHARD_TOKEN_FILE",
        value_name = "FILE",
        conflicts_with = "shard_token"
    )]
    shard_token_file: Option<PathBuf>,
    /// The certificate to trust for shards at https://, in PEM [default: the system's]
    #[arg(long, env = "SHARDTOP_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// With --nats: how much of each log to keep for new replicas, beyond what some replica lacks
    #[arg(long, env = "SHARDTOP_NATS_KEEP", value_name = "SIZE", default_value = "4GiB", value_parser = server::parse_memory)]
    nats_keep: usize,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    nats: NatsArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let token =
        read_token(&args.shard_token, &args.shard_token_file)?.or(args.server.write_token()?);
    let credentials = credentials(token, &args.tls_ca)?;
    args.server.run(server::PORT, async |_| {
        let broker = args.nats.connect().await?;
        let connect = |url: &str| Ok((url.to_owned(), transport::remote(url, &credentials)?));
        let link = |shard: &String| match (&broker, shard.split_once('=')) {
            (None, None) => connect(shard),
            (Some(broker), Some((name, urls))) => {
                let replicas = urls.split('+').map(connect).collect::<Result<_>>()?;
                Ok((
                    name.into(),
                    ReplicaSet::start(broker.partition(name)?, replicas, args.nats_keep as u64),
                ))
            }
            _ => Err(Error::invalid(format!(
                "{shard:?} does not fit: write NAME=URL+URL with --nats, and one URL without"
            ))),
        };
        let links: Vec<_> = args.shard.iter().map(link).collect::<Result<_>>()?;
        Ok(Node {
            coordinator: Coordinator::new(Role::Cluster, links),
            stores: Vec::new(),
            shard: None,
            memory: MEMORY_BYTES,
        })
    })
}
