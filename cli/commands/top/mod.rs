mod table;

use std::time::Duration;

use shardtop_core::{Result, Window, limits};
use shardtop_input::{NGRAM_LABEL, Stamp};
use shardtop_proto::v1 as pb;

use crate::Ending;
use crate::files::{Job, Needed};
use crate::output::{self, OutputArgs, Style};
use crate::subject::{KeyFilterArgs, Subject, SubjectArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop top -k 20 --words --stop-words en book.txt
  shardtop top --field path --where 'status>=500' access.log.gz
  shardtop top --field page.title --weight added --by channel edits.jsonl
  shardtop top --stream hits --last 15m --watch";

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// How many keys
    #[arg(short, value_name = "N", default_value_t = 10)]
    k: u64,
    /// Stop after the first round, as Elasticsearch does, and give bounds; each file is a shard
    #[arg(long)]
    one_round: bool,
    /// How many entries each shard sends in the first round [default: 1.5 k + 10]
    #[arg(long, value_name = "S")]
    shard_size: Option<u64>,
    /// Also estimate the number of different keys
    #[arg(long)]
    with_distinct: bool,
    /// Only keys with at least this count
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    min_count: u64,
    /// The top k for each value of this label or field
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Count files in fixed memory, keeping a summary of this many keys; the answer has bounds
    #[arg(long, value_name = "N", conflicts_with = "stream")]
    capacity: Option<u64>,
    /// Ask again every second
    #[arg(long, requires = "stream", conflicts_with = "files")]
    watch: bool,
    #[command(flatten)]
    keys: KeyFilterArgs,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let k = limits::check_size("k", args.k)?;
    args.shard_size.map(|size| limits::check_size("the shard size", size)).transpose()?;
    let mut by = args.by.clone().unwrap_or_default();
    let subject = args.subject.open(&args.keys, |job| {
        job.settings.capacity = args.capacity.map_or(Ok(0), limits::check_capacity)?;
        plan(&args, k, job, &mut by);
        Ok(())
    })?;
    let is_for_people = args.output.style() == Style::Terminal;
    let request = pb::TopRequest {
        scope: subject.scope(),
        k: Some(args.k),
        one_round: args.one_round,
        shard_size: args.shard_size,
        with_distinct: args.with_distinct || (is_for_people && subject.counted.is_none()),
        min_count: args.min_count,
        by,
    };
    if !args.watch {
        return answer(&subject, &request, args.output, "");
    }
    let clear_screen = if is_for_people { "\x1b[H\x1b[2J" } else { "" };
    let mut has_answered = false;
    loop {
        match answer(&subject, &request, args.output, clear_screen) {
            Err(error) if has_answered && error.is_transient() => output::note(error),
            outcome => has_answered = outcome.map(|_| true)?,
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
}

fn plan(args: &Args, k: usize, job: &mut Job, by: &mut String) {
    let spec = &mut job.input.spec;
    if spec.has_ngram_label() && (by.is_empty() || by == NGRAM_LABEL) {
        *by = NGRAM_LABEL.into();
    } else if !by.is_empty() {
        *by = by.trim().into();
        spec.labels.push(by.clone());
    }
    // Sparklines need the times.
    if spec.window != Window::ALL
        && args.output.style() == Style::Terminal
        && args.capacity.is_none()
    {
        spec.stamp = Stamp::Own;
    }
    job.has_shard_for_each_file = args.one_round;
    if !args.one_round
        && !args.with_distinct
        && args.keys.wanted.is_none()
        && args.capacity.is_none()
    {
        job.needed = Needed::Leaders { k, min_count: args.min_count };
    }
}

fn answer(
    subject: &Subject,
    request: &pb::TopRequest,
    output: OutputArgs,
    prelude: &str,
) -> Result<Ending> {
    let mut answer = subject.wait(subject.client.top(request.clone()))?;
    subject.fix_window(&mut answer.window);
    let sifted_out = subject.sifted_out(answer.total);
    if sifted_out > 0 {
        answer.total += sifted_out;
        answer.sum_other_doc_count += sifted_out;
        let kth_count = answer.buckets.get(request.k() as usize - 1).map(|bucket| bucket.doc_count);
        let bound = kth_count.unwrap_or(request.min_count.saturating_sub(1));
        answer.omitted_upper_bound = Some(bound.min(answer.sum_other_doc_count));
    }
    let table =
        (output.style() != Style::Json).then(|| table::of(&answer, subject, output.style()));
    output::print(prelude)?;
    output.show(&answer, |_| table.unwrap_or_default())?;
    if answer.missing > 0 && subject.counted.is_none() {
        output::note(output::describe_missing(answer.missing));
    }
    if let Some(bound) = answer.omitted_upper_bound.filter(|_| !answer.exact) {
        output::note(format_args!(
            "the answer is not exact: counts are lower bounds, and a key that is not shown may have up to {}",
            output::grouped(bound)
        ));
    }
    Ok(output::qualify(answer.shards.as_ref(), answer.window.as_ref()))
}
