//! One file a command.

mod backup;
mod best;
mod compare;
mod completions;
mod contains;
mod coordinator;
mod count;
mod demo;
mod distinct;
mod export;
mod forget_shard;
mod ingest;
mod load;
mod restore;
mod secrets;
mod serve;
mod shard;
mod sketch;
mod status;
mod stream;
mod top;
mod trending;

use shardtop_core::Result;

use crate::Ending;

macro_rules! commands {
    ($($(#[$doc:meta])* $name:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$doc])* #[command(after_help = $module::EXAMPLES)] $name(Box<$module::Args>),)*
        }

        impl Command {
            pub fn run(self) -> Result<Ending> {
                match self {
                    $(Self::$name(args) => $module::run(*args),)*
                }
            }
        }
    };
}

commands! {
    /// The most frequent keys
    Top => top,
    /// The counts of chosen keys
    Count => count,
    /// Whether chosen keys occur
    Contains => contains,
    /// About how many different keys there are
    Distinct => distinct,
    /// The keys that rose most against the time before the window
    Trending => trending,
    /// How the keys of two files, streams or windows overlap
    Compare => compare,
    /// The records with the highest score, or nearest to a place
    Best => best,
    /// A merged sketch of the keys, in the Apache DataSketches format
    Sketch => sketch,
    /// Every key and its count, in key order
    Export => export,
    /// Count files into a stream of a running server
    Ingest => ingest,
    /// List, create, update or delete streams
    Stream => stream,
    /// Run a coordinator and its shards in one process
    Serve => serve,
    /// Run one shard
    Shard => shard,
    /// Run a coordinator in front of shards
    Coordinator => coordinator,
    /// How each shard is doing
    Status => status,
    /// Copy a running shard, or every shard of a cluster, to a folder
    Backup => backup,
    /// Make a data folder from a backup
    Restore => restore,
    /// Accept that a shard's counts are lost for good
    ForgetShard => forget_shard,
    /// Make tokens and a certificate
    Secrets => secrets,
    /// Send generated writes and questions, time them, and check every count
    Load => load,
    /// Try a live cluster with generated traffic, and its page
    Demo => demo,
    /// Print a script that completes commands and flags in your shell
    Completions => completions,
}
