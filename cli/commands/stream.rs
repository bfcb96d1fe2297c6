use shardtop_core::{Error, Result};
use shardtop_proto::v1 as pb;

use crate::connection::ConnectionArgs;
use crate::output::{self, Cell, OutputArgs, Table};
use crate::{Ending, RUNTIME};

pub const EXAMPLES: &str = "\
Examples:
  shardtop stream list
  shardtop stream create hits --retention 90d --keep-minutes 7d
  shardtop stream update hits --retention forever
  shardtop stream delete hits";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// The streams that exist
    List {
        /// Answer without the shards that fail, and exit with status 3
        #[arg(long)]
        allow_partial: bool,
    },
    /// Make a stream with settings of its own; any write makes one with the defaults
    Create(SettingsArgs),
    /// Change the settings that are given
    Update(SettingsArgs),
    /// Delete a stream and its counts
    Delete { name: String },
}

#[derive(clap::Args)]
struct SettingsArgs {
    name: String,
    /// How long to keep counts, such as 90d; they expire by whole hours [default: forever]
    #[arg(long, value_name = "LENGTH|forever")]
    retention: Option<String>,
    /// How long to keep counts by the minute, before hours replace them [default: 48h]
    #[arg(long, value_name = "LENGTH")]
    keep_minutes: Option<String>,
    /// Keep a summary of this many keys in each shard, in fixed memory, in place of exact counts
    #[arg(long, value_name = "N")]
    capacity: Option<u64>,
}

impl From<SettingsArgs> for pb::StreamSettings {
    fn from(args: SettingsArgs) -> Self {
        Self {
            name: args.name,
            capacity: args.capacity,
            retention: args.retention.unwrap_or_default(),
            keep_minutes: args.keep_minutes.unwrap_or_default(),
        }
    }
}

pub fn run(args: Args) -> Result<Ending> {
    let client = args.connection.client()?;
    let stream = match args.action {
        Action::Create(settings) => RUNTIME.block_on(client.create_stream(settings.into()))?,
        Action::Update(settings) => RUNTIME.block_on(client.update_stream(settings.into()))?,
        Action::List { allow_partial } => {
            let answer =
                RUNTIME.block_on(client.list_streams(pb::ListStreamsRequest { allow_partial }))?;
            args.output.show(&answer, |_| table(&answer.streams))?;
            return Ok(output::qualify(answer.shards.as_ref(), None));
        }
        Action::Delete { name } => {
            let answer = RUNTIME
                .block_on(client.delete_stream(pb::DeleteStreamRequest { name: name.clone() }))?;
            args.output.show(&answer, |_| Table::default())?;
            // Deleting can be repeated safely, so this is no failure.
            output::note(if answer.existed {
                format!("deleted stream {name}")
            } else {
                Error::unknown_stream(&name).message
            });
            return Ok(Ending::Whole);
        }
    };
    args.output.show(&stream, |_| table(std::slice::from_ref(&stream))).map(|()| Ending::Whole)
}

fn table(streams: &[pb::StreamInfo]) -> Table {
    let row = |it: &pb::StreamInfo| {
        let texts = [
            &it.retention,
            &it.keep_minutes,
            &it.capacity.map_or("exact".into(), |it| it.to_string()),
            it.last_write(),
            &it.labels.join(","),
            &it.definition,
        ];
        [Cell::text(&it.name), Cell::Count(it.total)]
            .into_iter()
            .chain(texts.map(Cell::text))
            .collect()
    };
    Table {
        rows: streams.iter().map(row).collect(),
        footer: Vec::from_iter(streams.is_empty().then(|| {
            "there are no streams; `shardtop ingest --stream NAME FILE` makes one".into()
        })),
        ..Table::new([
            "name",
            "total",
            "retention",
            "keep_minutes",
            "capacity",
            "last_write",
            "labels",
            "definition",
        ])
    }
}
