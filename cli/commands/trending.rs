use shardtop_coordinator::{baseline_before, describe_window, empty_baseline, trend_window};
use shardtop_core::{ErrorKind, Result, limits, time};
use shardtop_input::Stamp;
use shardtop_proto::v1 as pb;

use crate::Ending;
use crate::output::{self, Cell, OutputArgs, Style, Table, grouped, key_cells, key_headers};
use crate::subject::{KeyFilterArgs, SubjectArgs, with_window};

pub const EXAMPLES: &str = "\
Examples:
  shardtop trending --stream searches --last 1h --baseline 24h
  shardtop trending --field title --ngrams 1..2 --time created_at \\
      --from 2016-06-23 --to 2016-06-30 --baseline 28d headlines.csv";

#[derive(clap::Args)]
pub struct Args {
    /// How many keys
    #[arg(short, value_name = "N", default_value_t = 10)]
    k: u64,
    /// How much of the time before the window to compare with [default: as much as the window]
    #[arg(long, value_name = "LENGTH")]
    baseline: Option<String>,
    /// Only keys with at least this count in the window [default: 3]
    #[arg(long, value_name = "N")]
    min_count: Option<u64>,
    /// Only keys with at least this score; chance passes the default once in 1,000 [default: 10.83]
    #[arg(long, value_name = "X", value_parser = parse_score)]
    min_score: Option<f64>,
    #[command(flatten)]
    keys: KeyFilterArgs,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
}

fn parse_score(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|score| (0.0..f64::INFINITY).contains(score))
        .ok_or("give a number that is 0 or more")
}

pub fn run(args: Args) -> Result<Ending> {
    limits::check_size("k", args.k)?;
    let mut baseline = args.baseline.unwrap_or_default();
    let mut periods = None;
    let subject = args.subject.open(&args.keys, |job| {
        let spec = &mut job.input.spec;
        let (window, seconds) =
            trend_window(spec.window, &std::mem::take(&mut baseline), time::now())?;
        let before = baseline_before(window, seconds);
        (spec.window, spec.stamp, periods) =
            (window.hull(before), Stamp::SideOf(window.from), Some((window, before)));
        job.scope = with_window(job.scope.clone(), Stamp::LATER);
        Ok(())
    })?;
    let request = pb::TrendingRequest {
        scope: subject.scope(),
        k: Some(args.k),
        baseline,
        min_count: args.min_count,
        min_score: args.min_score,
    };
    let mut answer = subject.wait(subject.client.trending(request));
    // The temporary shard knows the two periods by stand-in times.
    if let Some(((window, before), counted)) = periods.zip(subject.counted.as_ref()) {
        answer = match answer {
            Err(error) if error.kind == ErrorKind::Invalid => {
                Err(empty_baseline(before, counted.times))
            }
            answer => answer.map(|answer| pb::TrendingResponse {
                window: describe_window(
                    window,
                    window,
                    counted.times.filter(|_| answer.total == 0),
                ),
                baseline: describe_window(before, before, None),
                ..answer
            }),
        };
    }
    let answer = answer?;
    args.output.show(&answer, |style| table(&answer, style))?;
    if answer.groups.iter().chain([&answer]).all(|group| group.buckets.is_empty()) {
        output::note("no key rose enough; --min-score and --min-count set the bar");
    }
    output::qualify(None, answer.baseline.as_ref());
    Ok(output::qualify(answer.shards.as_ref(), answer.window.as_ref()))
}

fn table(answer: &pb::TrendingResponse, style: Style) -> Table {
    let is_for_people = style == Style::Terminal;
    let groups = if answer.by.is_some() { &answer.groups } else { std::slice::from_ref(answer) };
    let figures: &[&str] = if is_for_people {
        &["count", "before", "score", ""]
    } else {
        &["doc_count", "baseline_count", "score"]
    };
    let mut table = Table::new(answer.by.as_deref().iter().chain(figures).copied());
    table.headers.extend(key_headers(
        groups.iter().flat_map(|it| &it.buckets).next().map_or(0, |it| it.key_parts.len()),
    ));
    for group in groups {
        for bucket in &group.buckets {
            let mut row = Vec::from_iter(group.value.as_ref().map(Cell::text));
            row.extend([bucket.doc_count, bucket.baseline_count].map(Cell::Count));
            row.push(Cell::Number(format!("{:.1}", bucket.score)));
            row.extend(is_for_people.then(|| Cell::Bar(bucket.score / group.buckets[0].score)));
            row.extend(key_cells(&bucket.key, &bucket.key_parts));
            table.rows.push(row);
        }
    }

    for (name, window, total) in [
        ("window", &answer.window, answer.total),
        ("baseline", &answer.baseline, answer.baseline_total),
    ] {
        table.footer.extend(
            window.iter().map(|it| {
                format!("{name} {} · total {}", output::describe_span(it), grouped(total))
            }),
        );
    }
    table
}
