//! `ingest --follow`. Each batch carries where the files stood after it, and only one is in flight,
//! so the last checkpoint that the cluster holds is exactly where to go on.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use shardtop_client::BatchSender;
use shardtop_core::{BatchBuilder, Error, Result};
use shardtop_input::{Extractor, Follower, InputFile, Reader, Spec};

use super::{Args, PIECE_BYTES, describe_sent, report, report_trouble, send_all};
use crate::{Ending, RUNTIME, output};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Shards recognise a repeat for a day, or for 30 days in a job.
const RETRY_FOR: [Duration; 2] = [Duration::from_hours(23), Duration::from_hours(29 * 24)];

pub fn run(args: &Args, spec: &Arc<Spec>, files: &[InputFile]) -> Result<Ending> {
    let has_pipe = files.iter().any(|file| !file.path.is_file() || file.is_stdin());
    if has_pipe && (files.len() > 1 || args.job.is_some()) {
        return Err(Error::invalid(
            "a pipe can be followed only alone and without --job, since it cannot be read again",
        ));
    }
    let client =
        args.connection.client()?.with_retry_for(RETRY_FOR[usize::from(args.job.is_some())]);
    let begin =
        || BatchSender::begin(&client, &args.stream, Some(spec.definition()), args.job.as_deref());
    let mut has_warned = false;
    let warn = |error: &Error| {
        if !std::mem::replace(&mut has_warned, true) {
            output::note(format_args!("{error}; trying again"));
        }
    };
    let sender = RUNTIME.block_on(client.retrying(begin, warn))?;
    report_trouble(&sender);
    let outcome = match has_pipe {
        true => send_all(Reader::new(spec.clone(), files).eager(), &sender, 1),
        false => follow_files(spec, files, &sender),
    };
    let (tally, missing) = outcome.map_err(|error| {
        let way_out = if args.job.is_some() {
            "run the command again to go on"
        } else {
            "only with --job can a new run go on from here"
        };
        Error::new(error.kind, format!("{error}; {}; {way_out}", describe_sent(sender.sent())))
    })?;
    report(args, &sender, &tally, missing)
}

fn follow_files(
    spec: &Arc<Spec>,
    files: &[InputFile],
    sender: &BatchSender,
) -> Result<(shardtop_input::Tally, u64)> {
    let mut follower = Follower::new(spec.clone(), files, &sender.resumed().checkpoint)?;
    let (mut extractor, mut events, mut missing) =
        (Extractor::new(spec.clone()), BatchBuilder::default(), 0);
    let mut stop = RUNTIME.spawn(crate::server::stop_signal()).fuse();
    let mut sequence = sender.resumed().end();
    loop {
        let chunks = follower.poll(PIECE_BYTES / spec.expansion())?;
        let has_news = !chunks.is_empty() || !follower.gaps.is_empty();
        follower.gaps.drain(..).for_each(output::note);
        let skipped = extractor.tally().skipped;
        events.hours_before = sender.hours_before();
        chunks.iter().try_for_each(|chunk| extractor.extract(chunk, &mut events))?;
        extractor.drain(&mut events)?;
        if let Some(example) = extractor.tally().skipped_example.as_ref().filter(|_| skipped == 0) {
            output::note(format_args!("skipping bad records, such as {example}"));
        }
        let step = async {
            if has_news {
                let batch = events.take();
                missing += batch.missing();
                sender.reserve().await?.send(sequence, batch, follower.checkpoint());
                sequence += 1;
                sender.flush().await?;
            }
            // A backlog is sent without a pause.
            if chunks.len() <= files.len() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            Ok(())
        };
        let is_stopped = RUNTIME.block_on(async {
            tokio::select! {
                outcome = step => outcome.map(|()| false),
                _ = &mut stop => Ok::<_, Error>(true),
            }
        })?;
        if is_stopped {
            // Only so that the report is whole: a job's checkpoint is right either way.
            _ = RUNTIME.block_on(async {
                tokio::time::timeout(Duration::from_secs(2), sender.flush()).await
            });
            return Ok((extractor.into_tally(), missing));
        }
    }
}
