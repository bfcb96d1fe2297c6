use std::path::PathBuf;
use std::sync::Arc;

use shardtop_coordinator::{Coordinator, Role};
use shardtop_core::{Error, Result};
use shardtop_shard::Shard;
use shardtop_store::Store;

use crate::Ending;
use crate::server::{self, Node, ServerArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop shard --data a --listen 127.0.0.1:7412
  shardtop shard --data b --listen 127.0.0.1:7413 --memory 256MiB";

#[derive(clap::Args)]
pub struct Args {
    /// Where the shard keeps its counts
    #[arg(long, env = "SHARDTOP_DATA", value_name = "DIR")]
    data: PathBuf,
    /// The shard's memory; counts beyond it go to disk
    #[arg(long, env = "SHARDTOP_MEMORY", value_name = "SIZE", default_value = "1GiB", value_parser = server::parse_memory)]
    memory: usize,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    if super::serve::count_shards(&args.data) > 0 {
        let data = args.data.display();
        return Err(Error::invalid(format!(
            "{data} is a folder of `shardtop serve`; each shard has its own in it, such as {data}/shard-0"
        )));
    }
    args.server.run(server::PORT + 1, async |_| {
        let store = Arc::new(Store::open(&args.data, args.memory)?);
        let shard = Shard::new(store.clone());
        let coordinator = Coordinator::new(
            Role::Front,
            [(store.shard_id().into(), server::link_to(shard.clone()))],
        );
        Ok(Node { coordinator, stores: vec![store], shard: Some(shard), memory: args.memory })
    })
}
