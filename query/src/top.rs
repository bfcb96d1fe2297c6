//! The main question: which keys are the most frequent?

use futures::future::try_join;
use shardtop_core::Result;
use shardtop_core::select::Ranked;
use shardtop_core::sketch::SketchKind;

use crate::source::Source;
use crate::union::Union;
use crate::{exact, one_round};

#[derive(Debug, Clone, Copy)]
pub struct TopQuestion {
    pub k: usize,
    /// How many entries to ask each source for; by default 1.5 k + 10, as in Elasticsearch.
    pub shard_size: Option<usize>,
    pub one_round: bool,
    pub min_count: u64,
}

impl TopQuestion {
    pub fn exact(k: usize) -> Self {
        Self { k, shard_size: None, one_round: false, min_count: 0 }
    }

    /// How many entries the first round asks each source for.
    pub fn size(&self) -> usize {
        self.shard_size.unwrap_or(self.k * 3 / 2 + 10).max(self.k)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopBucket {
    pub key: Vec<u8>,
    /// The lower bound.
    pub doc_count: u64,
    pub doc_count_error_upper_bound: u64,
    pub upper_bound: u64,
    /// Whether the key is proven to be among the first k.
    pub certain: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TopAnswer {
    pub buckets: Vec<TopBucket>,
    pub doc_count_error_upper_bound: u64,
    pub sum_other_doc_count: u64,
    /// No key that is not returned has more than this.
    pub omitted_upper_bound: u64,
    /// Whether the keys, their order and their counts are all proven.
    pub exact: bool,
    pub total: u64,
    pub rounds: u32,
    pub entries_sent: u64,
}

#[tracing::instrument(level = "debug", skip(sources))]
pub async fn top(sources: &Union, question: &TopQuestion) -> Result<TopAnswer> {
    let first_round = sources.ask_each(question.size());
    let count_min = || sources.sketch(SketchKind::CountMin);
    let (replies, count_min) = if question.one_round {
        try_join(first_round, count_min()).await.map(|(replies, sketch)| (replies, Some(sketch)))?
    } else {
        let replies = first_round.await?;
        let has_no_exact_counts = replies.iter().any(|reply| reply.slack.is_some());
        (replies, if has_no_exact_counts { Some(count_min().await?) } else { None })
    };
    let mut answer = match count_min {
        Some(sketch) => one_round::estimate(question, &replies, &sketch.try_into()?),
        None => {
            let proven = exact::prove(sources.parts(), &replies, question.k, question.min_count);
            exact_answer(question, proven.await?)
        }
    };
    answer.entries_sent += replies.iter().map(|reply| reply.entries.len() as u64).sum::<u64>();
    answer.total = sources.checked_total()?;
    answer.sum_other_doc_count =
        answer.buckets.iter().fold(answer.total, |rest, it| rest.saturating_sub(it.doc_count));
    answer.omitted_upper_bound = answer.omitted_upper_bound.min(answer.sum_other_doc_count);
    Ok(answer)
}

fn exact_answer(question: &TopQuestion, proven: exact::Proven) -> TopAnswer {
    let kth = proven.ranked.get(question.k - 1);
    let omitted_upper_bound = kth.map_or(question.min_count.saturating_sub(1), Ranked::count);
    let bucket = |(key, count)| TopBucket {
        key,
        doc_count: count,
        doc_count_error_upper_bound: 0,
        upper_bound: count,
        certain: true,
    };
    TopAnswer {
        buckets: proven.ranked.into_iter().map(Ranked::into_entry).map(bucket).collect(),
        omitted_upper_bound,
        exact: true,
        rounds: 1 + proven.further_rounds,
        entries_sent: proven.further_entries,
        ..TopAnswer::default()
    }
}
