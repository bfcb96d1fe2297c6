use shardtop_core::Result;
use shardtop_input::Stamp;
use shardtop_proto::v1 as pb;

use crate::Ending;
use crate::files::Needed;
use crate::output::{self, Cell, OutputArgs, Style, Table, key_cells, key_headers};
use crate::subject::SubjectArgs;

pub const EXAMPLES: &str = "\
Examples:
  shardtop count --key war --key peace --words book.txt
  shardtop count --stream hits --key /login --last 24h --step 1h";

#[derive(clap::Args)]
pub struct Args {
    /// A key to count; repeat it for more. A tab joins the parts of a compound key
    #[arg(long, required = true, allow_hyphen_values = true)]
    key: Vec<String>,
    /// Upper bounds from the Count-Min sketch, in place of exact counts
    #[arg(long, conflicts_with = "step")]
    approx: bool,
    /// Also a series with this step, such as 1h
    #[arg(long, value_name = "LENGTH")]
    step: Option<String>,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let subject = args.subject.open(&Default::default(), |job| {
        if args.step.is_some() {
            job.input.spec.stamp = Stamp::Own;
        } else if !args.approx {
            job.needed = Needed::only(&args.key, &job.input.spec);
        }
        Ok(())
    })?;
    let request = pb::CountRequest {
        scope: subject.scope(),
        keys: args.key,
        approx: args.approx,
        step: args.step.clone().unwrap_or_default(),
    };
    let mut answer = subject.wait(subject.client.count(request))?;
    subject.fix_window(&mut answer.window);
    answer.total += subject.sifted_out(answer.total);
    args.output.show(&answer, |style| {
        if args.step.is_some() {
            series(&answer, style)
        } else {
            counts(&answer, args.approx, style)
        }
    })?;
    if args.approx {
        output::note("the answer is not exact: each count is an upper bound");
    }
    Ok(output::qualify(answer.shards.as_ref(), answer.window.as_ref()))
}

fn table(answer: &pb::CountResponse, headers: &[&str]) -> Table {
    let mut table = Table::new(headers.iter().copied());
    table
        .headers
        .extend(key_headers(answer.buckets.first().map_or(0, |bucket| bucket.key_parts.len())));
    table.footer.extend(answer.window.iter().map(output::describe_span));
    table
}

fn counts(answer: &pb::CountResponse, approx: bool, style: Style) -> Table {
    let header = match (approx, style == Style::Terminal) {
        (true, true) => "at most",
        (true, false) => "upper_bound",
        (false, true) => "count",
        (false, false) => "doc_count",
    };
    let row = |it: &pb::CountBucket| {
        [vec![Cell::bound(it.doc_count.or(it.upper_bound))], key_cells(&it.key, &it.key_parts)]
            .concat()
    };
    Table { rows: answer.buckets.iter().map(row).collect(), ..table(answer, &[header]) }
}

fn series(answer: &pb::CountResponse, style: Style) -> Table {
    let is_for_people = style == Style::Terminal;
    let mut table =
        table(answer, if is_for_people { &["time", "count", ""] } else { &["time", "doc_count"] });
    let highest = answer
        .buckets
        .iter()
        .flat_map(|it| &it.series)
        .map(|point| point.doc_count)
        .fold(1, u64::max);
    for bucket in &answer.buckets {
        for point in &bucket.series {
            let mut row = vec![Cell::text(&point.time), Cell::Count(point.doc_count)];
            row.extend(is_for_people.then(|| Cell::Bar(point.doc_count as f64 / highest as f64)));
            row.extend(key_cells(&bucket.key, &bucket.key_parts));
            table.rows.push(row);
        }
    }
    table
}
