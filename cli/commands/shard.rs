use std::path::PathBuf;
use std::sync::Arc;

use shardtop_coordinator::{Coordinator, Role};
use shardtop_core::{Error, Result};
use shardtop_shard::Shard;
use shardtop_store::Store;

use crate::Ending;
use crate::server::nats::NatsArgs;
use crate::server::{self, Node, ServerArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop shard --data a --listen 127.0.0.1:7412
  shardtop shard --data b --listen 127.0.0.1:7413 --memory 256MiB
  shardtop shard --data a1 --nats nats://127.0.0.1:4222 --partition a";

#[derive(clap::Args)]
pub struct Args {
    /// Where the shard keeps its counts
    #[arg(long, env = "SHARDTOP_DATA", value_name = "DIR")]
    data: PathBuf,
    /// The shard's memory; counts beyond it go to disk
    #[arg(long, env = "SHARDTOP_MEMORY", value_name = "SIZE", default_value = "1GiB", value_parser = server::parse_memory)]
    memory: usize,
    /// With --nats: the name of the shard that this is a replica of
    #[arg(long, env = "SHARDTOP_PARTITION", value_name = "NAME")]
    partition: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    nats: NatsArgs,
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
        let shard = match (args.nats.connect().await?, &args.partition, store.origin()) {
            (Some(broker), Some(name), _) => {
                Shard::replica(store.clone(), broker.partition(name)?)?
            }
            (None, None, None) => Shard::new(store.clone()),
            (.., Some(origin)) => {
                return Err(Error::invalid(format!(
                    "the folder is a replica; give --nats and --partition {}",
                    origin.partition
                )));
            }
            _ => return Err(Error::invalid("a replica needs both --nats and --partition")),
        };
        let coordinator =
            Coordinator::new(Role::Front, [(shard.id().into(), server::link_to(shard.clone()))]);
        Ok(Node { coordinator, stores: vec![store], shard: Some(shard), memory: args.memory })
    })
}
