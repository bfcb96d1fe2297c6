//! Which segments to merge next.
//!
//! A merge takes the smallest segments, and only as far as the largest of them is in proportion
//! to the others, so a key is rewritten a logarithmic number of times.

use std::sync::Arc;

use shardtop_core::time::{DAY, HOUR};

use crate::catalog::StreamStates;
use crate::part::Place;
use crate::segment::Segment;

const MAX_INPUTS: usize = 32;
/// A merge of this size costs next to nothing.
const TRIVIAL_BYTES: u64 = 1 << 20;
const CHEAP_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// The store is asked once, so merges only keep the number of open files down.
    Lazy,
    /// Writes are coming in, and merges take their time from them.
    Busy,
    Rested,
}

/// Whether the counts of this place were deleted or have expired.
pub fn is_garbage(place: Place, streams: &StreamStates) -> bool {
    streams.get(&place.stream).is_none_or(|it| Some(place.bucket.to) <= it.expired_before)
}

/// Empty if nothing is worth merging.
pub fn choose(
    mut segments: Vec<Arc<Segment>>,
    streams: &StreamStates,
    pace: Pace,
    now: i64,
) -> Vec<Arc<Segment>> {
    segments.sort_by_key(|segment| segment.byte_len());
    let sizes: Vec<u64> = segments.iter().map(|segment| segment.byte_len()).collect();
    let mut counts = (2..=sizes.len().min(MAX_INPUTS)).rev();
    if let Some(count) = counts.find(|&count| is_worth_merging(&sizes[..count], pace)) {
        segments.truncate(count);
        return segments;
    }
    segments
        .into_iter()
        .find(|it| pace != Pace::Lazy && is_stale(it, streams, now))
        .into_iter()
        .collect()
}

fn is_worth_merging(sizes: &[u64], pace: Pace) -> bool {
    let total: u64 = sizes.iter().sum();
    let largest = sizes[sizes.len() - 1];
    let others = total - largest;
    match pace {
        Pace::Lazy => sizes.len() == MAX_INPUTS,
        _ if total <= TRIVIAL_BYTES || sizes.len() == MAX_INPUTS => true,
        Pace::Busy if total > CHEAP_BYTES => sizes.len() >= 8 && largest <= others / 4,
        _ => largest <= 3 * others,
    }
}

/// Whether a segment should be rewritten for what it would lose: a deleted stream, counts that
/// expired a day ago, or a quarter of its keys in expired buckets and in minutes due to be hours.
fn is_stale(segment: &Segment, streams: &StreamStates, now: i64) -> bool {
    let (mut keys, mut stale_keys) = (0, 0);
    for entry in segment.base_entries() {
        let place = entry.place();
        let Some(stream) = streams.get(&place.stream) else { return true };
        if Some(place.bucket.to + DAY) <= stream.expired_before {
            return true;
        }
        let is_old_minute =
            place.bucket.seconds() < HOUR && place.bucket.to <= stream.settings().hours_before(now);
        keys += entry.keys + 1;
        stale_keys += if is_old_minute || is_garbage(place, streams) { entry.keys + 1 } else { 0 };
    }
    stale_keys * 4 >= keys
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most segments at once, and how often the average byte was written.
    fn simulate(flushes: u64, bytes: u64, pace: Pace) -> (usize, u64) {
        let (mut sizes, mut most, mut written) = (Vec::new(), 0, 0);
        for _ in 0..flushes {
            sizes.push(bytes);
            written += bytes;
            sizes.sort_unstable();
            while let Some(count) =
                (2..=sizes.len()).rev().find(|&n| is_worth_merging(&sizes[..n], pace))
            {
                let merged = sizes.drain(..count).sum();
                sizes.push(merged);
                written += merged;
                sizes.sort_unstable();
            }
            most = most.max(sizes.len());
        }
        (most, written / (flushes * bytes))
    }

    #[test]
    fn segments_stay_few_and_rewrites_logarithmic() {
        let (most, rewrites) = simulate(1000, 30 << 20, Pace::Busy);
        assert!(most <= 24 && rewrites <= 5, "{most} segments, {rewrites} writes a byte");
        let (most, rewrites) = simulate(1000, 30 << 20, Pace::Rested);
        assert!(most <= 6 && rewrites <= 14, "{most} segments, {rewrites} writes a byte");
    }
}
