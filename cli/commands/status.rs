use shardtop_core::{Error, ErrorKind, Result};
use shardtop_proto::v1 as pb;

use crate::connection::ConnectionArgs;
use crate::output::{Cell, OutputArgs, Style, Table};
use crate::{Ending, RUNTIME};

pub const EXAMPLES: &str = "\
The exit status is 0 only if every shard answers and takes writes.

Examples:
  shardtop status
  shardtop status --server http://127.0.0.1:7412 --json";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    show(&RUNTIME.block_on(args.connection.client()?.status(pb::StatusRequest {}))?, args.output)
}

pub fn show(status: &pb::StatusResponse, output: OutputArgs) -> Result<Ending> {
    output.show(status, |style| {
        let size = |bytes| {
            if style == Style::Terminal {
                Cell::Number(bytesize::ByteSize(bytes).to_string())
            } else {
                Cell::Count(bytes)
            }
        };
        let row = |it: &pb::ShardStatus| {
            let state = if !it.up {
                "down"
            } else if it.error.is_some() {
                "read-only"
            } else {
                "up"
            };
            let texts = [&it.shard, &it.id, state, it.last_write()].map(Cell::text);
            texts
                .into_iter()
                .chain([
                    Cell::Count(it.total),
                    size(it.table_bytes),
                    Cell::Count(it.segments),
                    size(it.segment_bytes),
                    Cell::bound(it.lag),
                ])
                .collect()
        };
        let headers = [
            "shard",
            "id",
            "state",
            "last_write",
            "total",
            "table_bytes",
            "segments",
            "segment_bytes",
            "lag",
        ];
        Table { rows: status.shards.iter().map(row).collect(), ..Table::new(headers) }
    })?;
    let errors: Vec<&str> = status
        .error
        .iter()
        .chain(status.shards.iter().flat_map(|it| &it.error))
        .map(String::as_str)
        .collect();
    if status.healthy {
        Ok(Ending::Whole)
    } else {
        Err(Error::new(ErrorKind::Unavailable, errors.join("; ")))
    }
}
