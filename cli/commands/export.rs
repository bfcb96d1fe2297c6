use futures::TryStreamExt;
use shardtop_core::Result;
use shardtop_proto::v1 as pb;

use crate::output::{self, Cell, OutputArgs, Style, Table, key_cells, key_headers};
use crate::subject::{KeyFilterArgs, SubjectArgs};
use crate::{Ending, RUNTIME};

pub const EXAMPLES: &str = "\
With --json, each key is one line of JSON.

Examples:
  shardtop export --stream hits --csv > hits.csv
  shardtop export --words --min-count 100 book.txt";

#[derive(clap::Args)]
pub struct Args {
    /// Only keys with at least this count
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_count: u64,
    #[command(flatten)]
    keys: KeyFilterArgs,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let subject = args.subject.open(&args.keys, |_| Ok(()))?;
    let request = pb::ExportRequest { scope: subject.scope(), min_count: args.min_count };
    let mut pages = subject.wait(subject.client.export(request))?;
    let mut first = RUNTIME.block_on(pages.try_next())?.unwrap_or_default();
    subject.fix_window(&mut first.window);
    // Columns cannot be aligned before all rows are known.
    let style =
        if args.output.style() == Style::Terminal { Style::Tabs } else { args.output.style() };
    let header = |key_parts| {
        Table::new(["doc_count".into()].into_iter().chain(key_headers(key_parts))).render(style)
    };
    let mut is_empty = true;
    while let Some(page) = RUNTIME.block_on(pages.try_next())? {
        if let Some(bucket) = page.buckets.first().filter(|_| is_empty) {
            output::print(header(bucket.key_parts.len()))?;
            is_empty = false;
        }
        output::print(render(&page.buckets, style))?;
    }
    if is_empty {
        output::print(header(0))?;
    }
    Ok(output::qualify(first.shards.as_ref(), first.window.as_ref()))
}

fn render(buckets: &[pb::CountBucket], style: Style) -> Vec<u8> {
    if style == Style::Json {
        return buckets.iter().map(output::json_line).collect::<String>().into();
    }
    let row = |it: &pb::CountBucket| {
        [Cell::Count(it.doc_count())].into_iter().chain(key_cells(&it.key, &it.key_parts)).collect()
    };
    Table { rows: buckets.iter().map(row).collect(), ..Table::default() }.render(style)
}
