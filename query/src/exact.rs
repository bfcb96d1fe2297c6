//! Rounds two and three, which turn the first round's replies into the exact answer (the TPUT
//! scheme of Cao and Wang).
//!
//! Let τ be the k-th lower bound. A key that no source has sent has at most Σrest, so it matters
//! only if Σrest ≥ τ. Then round two lowers each source's bound to its share of τ - 1, by asking
//! for every key above that share, and a key that is still unseen is below τ. Round three looks up
//! the missing counts of the keys whose upper bound reaches τ.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::try_join_all;
use shardtop_core::select::{FirstK, Ranked, first_k};
use shardtop_core::{Counts, Result, limits};

use crate::candidates::Candidates;
use crate::merge::Merge;
use crate::source::{Leaders, Pages, Source};

pub struct Proven {
    pub ranked: Vec<Ranked<Vec<u8>>>,
    /// Beyond the first.
    pub further_rounds: u32,
    pub further_entries: u64,
}

/// The exact first k among the keys that have at least `min_count`.
pub async fn prove(
    sources: &[Arc<dyn Source>],
    replies: &[Leaders],
    k: usize,
    min_count: u64,
) -> Result<Proven> {
    // A source that is alone in holding keys has ranked them already, ties and all.
    let mut holding = replies.iter().filter(|reply| !reply.entries.is_empty());
    if let (Some(only), None) = (holding.next(), holding.next()) {
        let wanted = only.entries.iter().take(k).take_while(|&(_, count)| count >= min_count);
        let ranked = wanted.map(|(key, count)| Ranked::new(key.to_vec(), count)).collect();
        return Ok(Proven { ranked, further_rounds: 0, further_entries: 0 });
    }
    let rests: Vec<u64> = replies.iter().map(|reply| reply.rest).collect();
    let unseen = rests.iter().try_fold(0, |sum, &rest| limits::add_weight(sum, rest))?;
    let mut seen = Candidates::from_replies(replies);
    let floor = seen.kth_lower_bound(k).max(min_count).max(1);
    if unseen >= floor {
        return sweep(sources, replies, &shares_below(floor, &rests), k, floor).await;
    }
    let looked_up = seen.complete(sources, &rests, floor).await?;
    let wanted = seen.iter().filter(|&(_, count)| count >= floor);
    let ranked = first_k(wanted.map(|(key, count)| Ranked::new(key, count)), k);
    Ok(Proven {
        ranked: ranked.iter().map(|entry| Ranked::new(entry.1.to_vec(), entry.count())).collect(),
        further_rounds: u32::from(looked_up > 0),
        further_entries: looked_up,
    })
}

/// Splits `floor - 1` in proportion to the weights, rounding down. A key that is within its share
/// at every source is below `floor`.
pub fn shares_below(floor: u64, weights: &[u64]) -> Vec<u64> {
    let whole = weights.iter().map(|&weight| u128::from(weight)).sum::<u128>().max(1);
    let share = |&weight| (u128::from(floor.saturating_sub(1)) * u128::from(weight) / whole) as u64;
    weights.iter().map(share).collect()
}

/// Rounds two and three together, a page at a time: on flat data the scans hold most keys.
#[tracing::instrument(level = "debug", skip(sources, replies))]
async fn sweep(
    sources: &[Arc<dyn Source>],
    replies: &[Leaders],
    bounds: &[u64],
    k: usize,
    mut floor: u64,
) -> Result<Proven> {
    let has_sent_all = |source: usize| replies[source].rest == 0;
    let scan = async |source: usize| match has_sent_all(source) {
        true => Ok(in_key_order(&replies[source].entries)),
        false => sources[source].scan(bounds[source] + 1).await,
    };
    let mut merge = Merge::new(try_join_all((0..sources.len()).map(scan)).await?);
    let mut first = FirstK::<Ranked<Vec<u8>>>::new(k);
    let mut looked_up = 0;
    while let Some(mut candidates) = merge.next_candidates().await? {
        // Later keys sort after those kept, so a tie with the last of them loses.
        let to_beat = first.last().map_or(0, |last| last.count().saturating_add(1));
        floor = floor.max(to_beat).max(candidates.kth_lower_bound(k));
        looked_up += candidates.complete(sources, bounds, floor).await?;
        let wanted = candidates.iter().filter(|&(_, count)| count >= floor);
        wanted.for_each(|(key, count)| first.offer_key(key, count));
    }
    let reused = (0..sources.len()).filter(|&source| has_sent_all(source));
    let reused: usize = reused.map(|source| replies[source].entries.len()).sum();
    Ok(Proven {
        ranked: first.into_sorted(),
        further_rounds: 1 + u32::from(looked_up > 0),
        further_entries: merge.entries_read - reused as u64 + looked_up,
    })
}

fn in_key_order(entries: &Counts) -> Pages {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_unstable();
    futures::stream::iter([Ok(entries.into_iter().collect())]).boxed()
}
