use shardtop_core::Result;
use shardtop_proto::v1 as pb;

use crate::connection::ConnectionArgs;
use crate::output::OutputArgs;
use crate::{Ending, RUNTIME};

pub const EXAMPLES: &str = "\
A coordinator refuses to answer while a shard of its cluster is missing from its list, or has come
back with an empty folder. After this command it answers without that shard's counts.

Examples:
  shardtop forget-shard 5f0c2e9a41d7b836";

#[derive(clap::Args)]
pub struct Args {
    /// The id that the coordinator's refusal names
    shard_id: String,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let request = pb::ForgetShardRequest { shard_id: args.shard_id };
    super::status::show(
        &RUNTIME.block_on(args.connection.client()?.forget_shard(request))?,
        args.output,
    )
}
