use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardtop_coordinator::{Coordinator, Role};
use shardtop_core::{Error, Result};
use shardtop_shard::Shard;
use shardtop_store::Store;

use crate::Ending;
use crate::server::{self, Node, ServerArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop serve
  shardtop serve --shards 4 --data /var/lib/shardtop --memory 8GiB";

#[derive(clap::Args)]
pub struct Args {
    /// How many shards; more can be added later [default: those in the folder, or 1]
    #[arg(long, env = "SHARDTOP_SHARDS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    shards: Option<u16>,
    /// Where the shards keep their counts
    #[arg(long, env = "SHARDTOP_DATA", value_name = "DIR", default_value = "shardtop-data")]
    data: PathBuf,
    /// The memory of all shards together; counts beyond it go to disk
    #[arg(long, env = "SHARDTOP_MEMORY", value_name = "SIZE", default_value = "1GiB", value_parser = server::parse_memory)]
    memory: usize,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn shard_folder(data: &Path, shard: usize) -> PathBuf {
    data.join(format!("shard-{shard}"))
}

pub fn count_shards(data: &Path) -> usize {
    (0..).take_while(|&shard| shard_folder(data, shard).is_dir()).count()
}

pub fn run(args: Args) -> Result<Ending> {
    let data = &args.data;
    if Store::exists_in(data) {
        return Err(Error::invalid(format!(
            "{} is the folder of one shard; run `shardtop shard` on it",
            data.display()
        )));
    }
    let present = count_shards(data);
    let shards = args.shards.map_or(present.max(1), usize::from);
    if shards < present {
        return Err(Error::invalid(format!(
            "{} holds {present} shards, and fewer would leave out counts; drop --shards",
            data.display()
        )));
    }
    args.server.run(server::PORT, async |_| node(data, shards, args.memory))
}

pub fn node(data: &Path, shards: usize, memory: usize) -> Result<Node> {
    let open = |shard| Store::open(&shard_folder(data, shard), memory / shards).map(Arc::new);
    let stores: Vec<_> = (0..shards).map(open).collect::<Result<_>>()?;
    let links = stores
        .iter()
        .enumerate()
        .map(|(at, store)| (format!("shard-{at}"), server::link_to(Shard::new(store.clone()))));
    Ok(Node { coordinator: Coordinator::new(Role::Cluster, links), stores, shard: None, memory })
}
