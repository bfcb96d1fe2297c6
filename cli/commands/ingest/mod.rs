mod follow;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use shardtop_client::{BatchSender, Sent};
use shardtop_core::filter::Condition;
use shardtop_core::{BatchBuilder, Error, Result, limits};
use shardtop_input::{InputFile, Reader, Spec, Stamp, Tally, read_in_parallel};

use crate::connection::{ConnectionArgs, parse_duration};
use crate::input_args::{InputArgs, input_files, parse_zone};
use crate::output::{self, grouped};
use crate::progress::Progress;
use crate::{Ending, RUNTIME};

pub const EXAMPLES: &str = "\
Examples:
  shardtop ingest --stream words --words *.txt
  shardtop ingest --stream hits --job 2024-03 --field path --label status access.log.*.gz
  shardtop ingest --stream hits --job web1 --follow --field path /var/log/nginx/access.log";

/// The input of one batch. Jobs that were begun with another size could not be finished.
const PIECE_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Files to read, plain or in gzip or zstd; `-` or none for standard input
    #[arg(value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// The stream to count into; it is made if it does not exist
    #[arg(long, short, value_name = "NAME")]
    stream: String,
    /// Names the work, so that running it again counts only what is not yet counted
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Go on with lines as they are added, through log rotation and server outages
    #[arg(long)]
    follow: bool,
    /// Keep whole records, for `best`, in place of counts
    #[arg(long)]
    records: bool,
    /// Only records with this field value; also != ~REGEX < <= > >=; repeat it for "and"
    #[arg(long = "where", value_name = "NAME=VALUE")]
    conditions: Vec<Condition>,
    /// The zone of times that name none
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = parse_zone)]
    tz: TimeZone,
    /// How long to wait for a server or a shard that fails on the way
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_duration, conflicts_with = "follow")]
    retry_for: Duration,
    /// Report what was counted as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    limits::check_name("stream", &args.stream)?;
    args.job.iter().try_for_each(|job| limits::check_name("job", job))?;
    let spec = Spec { stamp: Stamp::OwnIfAny, ..args.input.spec(&args.conditions, &args.tz)? };
    let spec = Arc::new(if args.records { spec.of_records()? } else { spec });
    let files = input_files(&args.files)?;
    check_fields(&spec, &files)?;
    if args.follow {
        return follow::run(&args, &spec, &files);
    }
    let progress = Progress::of_files(&files);
    let reader = Reader::new(spec.clone(), &files).for_job(PIECE_BYTES / spec.expansion());
    let mut reader = reader.counting(progress.bytes_read.clone());
    reader.read_ahead()?;
    let client = args.connection.client()?.with_retry_for(args.retry_for);
    let begin =
        BatchSender::begin(&client, &args.stream, Some(spec.definition()), args.job.as_deref());
    let sender = RUNTIME.block_on(begin)?;
    reader.resume(sender.job(), sender.resumed())?;
    report_trouble(&sender);
    let way_out = way_to_finish(&args, &sender);
    let (interrupted, advice) = (sender.clone(), way_out.clone());
    RUNTIME.spawn(async move {
        crate::server::stop_signal().await;
        output::note(format_args!(
            "error: interrupted; at least {}; {advice}",
            describe_sent(interrupted.sent())
        ));
        std::process::exit(1);
    });
    let outcome = send_all(reader, &sender, crate::cores());
    drop(progress);
    let (tally, missing) = outcome.map_err(|error| {
        Error::new(error.kind, format!("{error}; {}; {way_out}", describe_sent(sender.sent())))
    })?;
    report(&args, &sender, &tally, missing)
}

/// Finds a wrong name before the stream is bound to it. A pipe is checked as it is read.
fn check_fields(spec: &Arc<Spec>, files: &[InputFile]) -> Result<()> {
    let files: Vec<_> = files.iter().filter(|file| file.size.is_some()).cloned().collect();
    let lenient = Arc::new(Spec { skip_bad: true, ..Spec::clone(spec) });
    let (_, tally) = read_in_parallel(Reader::new(lenient, &files), 1, |worker| {
        while worker.advance()? {
            worker.extract(&mut BatchBuilder::default())?;
            if worker.extractor.tally().check_fields().is_ok() {
                break;
            }
        }
        Ok(())
    })?;
    tally.check_fields()
}

/// Also returns the number of missing records.
fn send_all(reader: Reader, sender: &BatchSender, threads: usize) -> Result<(Tally, u64)> {
    let outcome = read_in_parallel(reader, threads, |worker| {
        let _runtime = RUNTIME.enter();
        let (mut events, mut missing) = (BatchBuilder::default(), 0);
        while worker.advance()? {
            events.hours_before = sender.hours_before();
            worker.extract(&mut events)?;
            worker.extractor.drain(&mut events)?;
            let batch = events.take();
            missing += batch.missing();
            let checkpoint = std::mem::take(&mut worker.piece.checkpoint);
            RUNTIME.block_on(sender.reserve())?.send(worker.piece.sequence, batch, checkpoint);
        }
        Ok(missing)
    });
    let flushed = RUNTIME.block_on(sender.flush());
    outcome.and_then(|(missing, tally)| flushed.map(|_| (tally, missing.into_iter().sum())))
}

/// Says so when batches have been failing for a while, and when they go through again.
fn report_trouble(sender: &BatchSender) {
    let sender = sender.clone();
    RUNTIME.spawn(async move {
        let mut was_troubled = false;
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let trouble = sender.trouble();
            match (&trouble, was_troubled) {
                (Some(error), false) => output::note(format_args!("{error}; trying again")),
                (None, true) => output::note("batches go through again"),
                _ => {}
            }
            was_troubled = trouble.is_some();
        }
    });
}

fn describe_sent(sent: Sent) -> String {
    let in_doubt = if sent.in_doubt > 0 {
        format!(", and perhaps {} more", grouped(sent.in_doubt))
    } else {
        String::new()
    };
    format!("a weight of {} was counted in this run{in_doubt}", grouped(sent.weight))
}

fn way_to_finish(args: &Args, sender: &BatchSender) -> String {
    match args.job {
        Some(_) => "run the command again to finish without counting anything twice".into(),
        None => format!(
            "to finish without counting anything twice, run the command again within a day with --job {}",
            sender.job()
        ),
    }
}

fn report(args: &Args, sender: &BatchSender, tally: &Tally, missing: u64) -> Result<Ending> {
    let Sent { weight, expired, .. } = sender.sent();
    let was_resumed = sender.resumed().end() > 0;
    if args.json {
        let skipped = tally.skipped;
        let report = serde_json::json!({"stream": args.stream, "weight": weight, "missing": missing, "skipped": skipped, "expired": expired, "resumed": was_resumed});
        output::print(output::json_line(&report))?;
    } else {
        let missing = if missing > 0 {
            format!("; {}", output::describe_missing(missing))
        } else {
            String::new()
        };
        let earlier = if was_resumed { "; earlier runs of the job counted the rest" } else { "" };
        output::print(format!(
            "added {} to stream {}{missing}{earlier}\n",
            grouped(weight - expired),
            args.stream
        ))?;
    }
    if expired > 0 {
        output::note(format_args!(
            "a weight of {} was dropped for being older than the stream's retention",
            grouped(expired)
        ));
    }
    crate::files::report(tally).map(|()| Ending::Whole)
}
