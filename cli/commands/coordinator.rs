use std::path::PathBuf;

use shardtop_coordinator::{Coordinator, Role};
use shardtop_core::Result;
use shardtop_proto::transport;

use crate::Ending;
use crate::connection::{credentials, read_token};
use crate::server::{self, Node, ServerArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop coordinator --shard http://127.0.0.1:7412 --shard http://127.0.0.1:7413";

/// A coordinator holds only what is passing through, and sizes its limits as a shard of this much.
const MEMORY_BYTES: usize = 2 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// A shard's address; repeat it, or separate them by commas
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
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let token =
        read_token(&args.shard_token, &args.shard_token_file)?.or(args.server.write_token()?);
    let credentials = credentials(token, &args.tls_ca)?;
    args.server.run(server::PORT, async |_| {
        let links: Vec<_> = args
            .shard
            .iter()
            .map(|url| Ok((url.clone(), transport::remote(url, &credentials)?)))
            .collect::<Result<_>>()?;
        Ok(Node {
            coordinator: Coordinator::new(Role::Cluster, links),
            stores: Vec::new(),
            shard: None,
            memory: MEMORY_BYTES,
        })
    })
}
