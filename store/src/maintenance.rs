//! The background work: flushing frozen tables to a segment, and merging segments.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use shardtop_core::{Result, time};

use crate::catalog::StreamStates;
use crate::folder::FileKind;
use crate::merge_policy::{self, Pace};
use crate::part::Part;
use crate::segment::{self, Segment, SegmentFile};
use crate::state::{Frozen, Shared};

/// Merges go further once no write has come for this long.
const REST: Duration = Duration::from_secs(2);

pub fn run_flusher(shared: &Shared) {
    loop {
        let mut work = shared.work.lock();
        shared
            .work_changed
            .wait_while(&mut work, |work| work.to_flush.is_none() && !shared.is_stopping());
        let Some(frozen) = work.to_flush.clone() else { return };
        drop(work);
        if let Err(cause) = flush(shared, frozen) {
            // The frozen tables stay, and go on answering queries.
            return give_up(shared, &cause);
        }
        shared.update_work(|work| work.to_flush = None);
    }
}

fn give_up(shared: &Shared, cause: &shardtop_core::Error) {
    if !shared.is_stopping() {
        shared.fail(cause);
    }
}

#[tracing::instrument(level = "debug", skip_all)]
fn flush(shared: &Shared, frozen: Frozen) -> Result<()> {
    let segment = write_segment(shared, frozen.tables.parts().collect(), &frozen.catalog.states())?;
    let mut manifest = shared.manifest.lock();
    let mut next = manifest.clone();
    (next.catalog, next.first_log) = (Arc::unwrap_or_clone(frozen.catalog), frozen.next_log);
    next.summaries = frozen.summaries;
    next.segments.extend(segment.as_deref().map(Segment::listing));
    if let Some(folder) = &shared.folder {
        next.store(folder)?;
        (manifest.first_log..next.first_log).for_each(|log| folder.discard(FileKind::Log, log));
    }
    *manifest = next;
    let mut state = shared.state.write();
    state.frozen = None;
    state.segments.extend(segment);
    Ok(())
}

/// Two threads run this, so that a long merge does not keep short ones waiting.
pub fn run_merger(shared: &Shared) {
    let mut work = shared.work.lock();
    while !shared.is_stopping() && work.failure.is_none() {
        let pace = match shared.folder {
            None => Pace::Lazy,
            Some(_) if work.last_write.elapsed() < REST || work.to_flush.is_some() => Pace::Busy,
            Some(_) => Pace::Rested,
        };
        drop(work);
        match merge_once(shared, pace) {
            Ok(merged) => {
                work = shared.work.lock();
                if !merged && !shared.is_stopping() {
                    shared.work_changed.wait_for(&mut work, REST / 2);
                }
            }
            Err(cause) => return give_up(shared, &cause),
        }
    }
}

/// Returns whether there was anything to merge.
pub fn merge_once(shared: &Shared, pace: Pace) -> Result<bool> {
    // The manifest's catalog is durable, and knows every stream of the segments that it lists.
    let (inputs, streams) = {
        let manifest = shared.manifest.lock();
        let streams = manifest.catalog.states();
        let mut work = shared.work.lock();
        let mut free = shared.state.read().segments.clone();
        free.retain(|segment| !work.merging.contains(&segment.number()));
        let inputs = merge_policy::choose(free, &streams, pace, time::now());
        work.merging.extend(inputs.iter().map(|segment| segment.number()));
        (inputs, streams)
    };
    if inputs.is_empty() {
        return Ok(false);
    }
    let _span = tracing::debug_span!("merge", segments = inputs.len()).entered();
    let output =
        write_segment(shared, inputs.iter().flat_map(Segment::base_parts).collect(), &streams)?;
    let is_input = |number| inputs.iter().any(|input| input.number() == number);

    let mut manifest = shared.manifest.lock();
    let mut next = manifest.clone();
    next.segments.retain(|listed| !is_input(listed.number));
    next.segments.extend(output.as_deref().map(Segment::listing));
    if let Some(folder) = &shared.folder {
        next.store(folder)?;
        // A query that has pinned an input reads on from the open file.
        inputs.iter().for_each(|input| folder.discard(FileKind::Segment, input.number()));
    }
    *manifest = next;
    let mut state = shared.state.write();
    state.segments.retain(|segment| !is_input(segment.number()));
    state.segments.extend(output);
    drop((state, manifest));
    shared.update_work(|work| work.merging.retain(|&number| !is_input(number)));
    Ok(true)
}

/// None if nothing of the parts is still wanted.
fn write_segment(
    shared: &Shared,
    mut parts: Vec<Part>,
    streams: &StreamStates,
) -> Result<Option<Arc<Segment>>> {
    parts.retain(|part| !merge_policy::is_garbage(part.place, streams));
    if parts.is_empty() {
        return Ok(None);
    }
    let number = shared.next_segment.fetch_add(1, Relaxed);
    let file = SegmentFile::create(shared.folder.as_ref(), number, shared.cache.clone())?;
    let segment = segment::write(file, parts, streams, &shared.stopping);
    if let (Err(_), Some(folder)) = (&segment, &shared.folder) {
        folder.discard(FileKind::Segment, number);
    }
    segment.map(Some)
}
