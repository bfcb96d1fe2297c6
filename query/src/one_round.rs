//! What the first round alone says: Elasticsearch's figures, and bounds that also cover the keys
//! left out. `docs/bounds.md` works through an example.

use shardtop_core::select::{Ranked, first_k};
use shardtop_core::sketch::CountMin;

use crate::candidates::Candidates;
use crate::source::Leaders;
use crate::top::{TopAnswer, TopBucket, TopQuestion};

pub fn estimate(question: &TopQuestion, replies: &[Leaders], count_min: &CountMin) -> TopAnswer {
    let sum = |values: &[u64]| values.iter().fold(0u64, |sum, &value| sum.saturating_add(value));
    let of_replies =
        |value: &dyn Fn(&Leaders) -> u64| replies.iter().map(value).collect::<Vec<_>>();
    let slack = sum(&of_replies(&|reply| reply.slack.unwrap_or(0)));
    let rests = of_replies(&|reply| reply.rest.saturating_sub(reply.slack.unwrap_or(0)));
    let thresholds = of_replies(&|reply| {
        reply.entries.iter().nth(question.size() - 1).map_or(0, |(_, count)| count)
    });

    let seen = Candidates::from_replies(replies);
    let (unsent_rests, errors) = (seen.unsent(&rests), seen.unsent(&thresholds));
    let keys: Vec<_> = seen.iter().collect();
    // The sketch may have been read a moment before the counts.
    let upper_bound = |at: usize| {
        let (key, lower) = keys[at];
        sum(&[lower, unsent_rests[at], slack]).min(count_min.upper_bound(key)).max(lower)
    };

    let wanted = (0..keys.len()).filter(|&at| keys[at].1 >= question.min_count);
    let returned = first_k(wanted.map(|at| (Ranked::new(keys[at].0, keys[at].1), at)), question.k);
    let mut is_omitted = vec![true; keys.len()];
    returned.iter().for_each(|&(_, at)| is_omitted[at] = false);
    let omitted = (0..keys.len()).filter(|&at| is_omitted[at]);
    let best_omitted = omitted.map(|at| Ranked::new(keys[at].0, upper_bound(at))).min();
    let unseen_bound = sum(&rests).saturating_add(slack).min(count_min.largest_upper_bound());
    let omitted_upper_bound = unseen_bound.max(best_omitted.as_ref().map_or(0, Ranked::count));

    let bucket = |(entry, at): &(Ranked<&[u8]>, usize)| TopBucket {
        key: entry.1.to_vec(),
        doc_count: entry.count(),
        doc_count_error_upper_bound: errors[*at].saturating_add(slack),
        upper_bound: upper_bound(*at),
        certain: entry.count() > unseen_bound
            && best_omitted.as_ref().is_none_or(|best| entry < best),
    };
    let buckets: Vec<_> = returned.iter().map(bucket).collect();
    let is_complete =
        buckets.len() == question.k || omitted_upper_bound < question.min_count.max(1);
    let threshold_sum = if replies.len() > 1 { sum(&thresholds) } else { 0 };
    TopAnswer {
        exact: is_complete && buckets.iter().all(|it| it.certain && it.upper_bound == it.doc_count),
        buckets,
        doc_count_error_upper_bound: threshold_sum.saturating_add(slack),
        omitted_upper_bound,
        rounds: 1,
        ..TopAnswer::default()
    }
}
