//! The public questions: each checks its request, asks the shards, and words the answer.

mod best;
mod count;
mod distinct;
mod export;
mod sketches;
mod top;
mod trending;

use futures::{StreamExt, TryStreamExt};
use shardtop_core::{Error, Result, limits};
use shardtop_proto::v1 as pb;

pub use self::best::best_hits;
pub use self::sketches::{comparison, kept_sketch};
pub use self::trending::{baseline_before, empty_baseline, trend_window};
use crate::reading::Reading;

const DEFAULT_K: u64 = 10;
const GROUPS_AT_ONCE: usize = 8;

fn check_k(k: Option<u64>) -> Result<usize> {
    limits::check_size("k", k.unwrap_or(DEFAULT_K))
}

fn refuse_key_filter(scope: &pb::Scope) -> Result<()> {
    match scope.r#match.is_empty() && scope.exclude.is_empty() {
        true => Ok(()),
        false => Err(Error::invalid("match and exclude do not apply to this question")),
    }
}

/// An answer for each value of a label.
async fn for_each_value<T, F>(
    reading: &Reading,
    label: &str,
    answer: impl Fn(Reading, String) -> F,
) -> Result<Vec<T>>
where
    F: Future<Output = Result<T>>,
{
    let values = futures::stream::iter(reading.label_values(label).await?);
    values
        .map(|value| answer(reading.with_label(label, &value), value))
        .buffered(GROUPS_AT_ONCE)
        .try_collect()
        .await
}
