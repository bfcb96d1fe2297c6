//! Which keys rose most against a baseline, by Dunning's log-likelihood ratio.
//!
//! A key can rise without being among the leaders of any shard, so every key that reaches the
//! least count is a candidate, and both of its counts are exact.

use std::cmp::Reverse;

use futures::TryStreamExt;
use shardtop_core::select::{FirstK, Score};
use shardtop_core::{Counts, Result};

use crate::source::Source;

#[derive(Debug, Clone, Copy)]
pub struct TrendQuestion {
    pub k: usize,
    pub min_count: u64,
    pub min_score: f64,
    /// The weight of the window; not 0.
    pub total: u64,
    /// The weight of the baseline; not 0.
    pub baseline_total: u64,
}

/// Ordered as in an answer.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trend {
    pub score: Reverse<Score>,
    pub key: Vec<u8>,
    pub count: u64,
    pub baseline_count: u64,
}

impl TrendQuestion {
    /// None unless the key's share has risen.
    fn score(&self, count: u64, baseline_count: u64) -> Option<f64> {
        let cross = |count, total| u128::from(count) * u128::from(total);
        if cross(count, self.baseline_total) <= cross(baseline_count, self.total) {
            return None;
        }
        let [x, y, n, m] =
            [count, baseline_count, self.total, self.baseline_total].map(|it| it as f64);
        let term = |seen: f64, total: f64| {
            if seen > 0.0 { seen * (seen / (total * (x + y) / (n + m))).ln() } else { 0.0 }
        };
        Some((2.0 * (term(x, n) + term(y, m))).max(0.0))
    }
}

#[tracing::instrument(level = "debug", skip(window, baseline))]
pub async fn trending(
    window: &dyn Source,
    baseline: &dyn Source,
    question: &TrendQuestion,
) -> Result<Vec<Trend>> {
    // A key scores most if the baseline lacks it, and then in proportion to its count.
    let best_score_per_event = question.score(1, 0).unwrap_or(0.0) * (1.0 + 1e-9);
    let least_count =
        |score: f64| ((score / best_score_per_event) as u64).max(question.min_count).max(1);
    let mut first = FirstK::<Trend>::new(question.k);
    let mut pages = window.scan(least_count(question.min_score)).await?;
    while let Some(page) = pages.try_next().await? {
        let at_least = least_count(first.last().map_or(question.min_score, |last| last.score.0.0));
        let candidates: Counts = page.iter().filter(|&(_, count)| count >= at_least).collect();
        if candidates.is_empty() {
            continue;
        }
        let baseline_counts = baseline.lookup(&candidates).await?;
        for ((key, count), baseline_count) in candidates.iter().zip(baseline_counts) {
            if let Some(score) =
                question.score(count, baseline_count).filter(|&it| it >= question.min_score)
            {
                first.offer(Trend {
                    score: Reverse(Score(score)),
                    key: key.to_vec(),
                    count,
                    baseline_count,
                });
            }
        }
    }
    Ok(first.into_sorted())
}
