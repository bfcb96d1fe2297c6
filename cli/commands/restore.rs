use std::path::PathBuf;

use shardtop_core::{Error, Result};

use super::serve::{count_shards, shard_folder};
use crate::{Ending, output, server};

pub const EXAMPLES: &str = "\
Every byte is checked against its checksum. Each shard keeps its id, so it takes its old place in
the cluster.

Examples:
  shardtop restore backups/2024-03-04 --data shardtop-data && shardtop serve
  shardtop restore backups/2024-03-04/shard-2 --data /var/lib/shardtop";

pub const UNFINISHED: &str = "UNFINISHED";

#[derive(clap::Args)]
pub struct Args {
    /// A folder that `backup` wrote, or one shard's folder within it
    #[arg(value_name = "BACKUP", value_hint = clap::ValueHint::DirPath)]
    from: PathBuf,
    /// The data folder to make
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// How much memory to check the data in
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = server::parse_memory)]
    memory: usize,
}

pub fn run(args: Args) -> Result<Ending> {
    if args.from.ancestors().take(2).any(|folder| folder.join(UNFINISHED).exists()) {
        return Err(Error::invalid(format!(
            "the backup in {} was cut short; take another",
            args.from.display()
        )));
    }
    let folders = match count_shards(&args.from) {
        0 => vec![(args.from, args.data)],
        shards => (0..shards)
            .map(|at| (shard_folder(&args.from, at), shard_folder(&args.data, at)))
            .collect(),
    };
    for (from, data) in folders {
        let id = shardtop_store::restore(&from, &data, args.memory)?;
        output::print(format!("restored shard {id} to {}\n", data.display()))?;
    }
    Ok(Ending::Whole)
}
