use shardtop_coordinator::{Coordinator, Role};
use shardtop_core::Result;
use shardtop_proto::transport;

use crate::Ending;
use crate::server::{self, Node, ServerArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop coordinator --shard http://127.0.0.1:7412 --shard http://127.0.0.1:7413";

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
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    args.server.run(server::PORT, || {
        let links: Vec<_> = args
            .shard
            .iter()
            .map(|url| Ok((url.clone(), transport::remote(url)?)))
            .collect::<Result<_>>()?;
        Ok(Node {
            coordinator: Coordinator::new(Role::Cluster, links),
            stores: Vec::new(),
            is_shard: false,
        })
    })
}
