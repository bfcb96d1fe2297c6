//! The load's own exact counts. A key is its rank, in decimal.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use shardtop_proto::v1 as pb;

/// So many keys are noted before each question. Under Zipf's law they hold the answer.
const NOTED_KEYS: usize = 4096;

pub struct Ledger {
    attempted: Vec<AtomicU64>,
    acknowledged: Vec<AtomicU64>,
    wrong_answers: AtomicU64,
}

fn add(counts: &[AtomicU64], events: &[(u32, u64)]) {
    events.iter().for_each(|&(key, count)| _ = counts[key as usize].fetch_add(count, SeqCst));
}

impl Ledger {
    pub fn new(keys: u32) -> Self {
        let zeros = || (0..keys).map(|_| AtomicU64::new(0)).collect();
        Self { attempted: zeros(), acknowledged: zeros(), wrong_answers: AtomicU64::new(0) }
    }

    pub fn attempt(&self, events: &[(u32, u64)]) {
        add(&self.attempted, events);
    }

    pub fn acknowledge(&self, events: &[(u32, u64)]) {
        add(&self.acknowledged, events);
    }

    pub fn before_question(&self) -> Vec<u64> {
        self.acknowledged.iter().take(NOTED_KEYS).map(|count| count.load(SeqCst)).collect()
    }

    /// Each count lies between what was acknowledged before the question and what has been
    /// attempted since, and no key that is left out was ahead of the last.
    pub fn check_answer(&self, mut before: Vec<u64>, answer: &pb::TopResponse, k: u64) {
        let is_within_bounds = answer.buckets.iter().all(|bucket| {
            let key = bucket.key.parse().unwrap_or(usize::MAX);
            let least = before.get_mut(key).map_or(0, std::mem::take);
            self.attempted
                .get(key)
                .is_some_and(|most| (least..=most.load(SeqCst)).contains(&bucket.doc_count))
        });
        let last = answer.buckets.get(k as usize - 1).map_or(0, |bucket| bucket.doc_count);
        let is_right =
            answer.exact && is_within_bounds && before.iter().all(|&omitted| omitted <= last);
        self.wrong_answers.fetch_add((!is_right).into(), SeqCst);
    }

    pub fn wrong_answers(&self) -> u64 {
        self.wrong_answers.load(SeqCst)
    }

    pub fn count_wrong_keys(&self, export: &[pb::ExportResponse]) -> u64 {
        let mut expected: Vec<u64> =
            self.acknowledged.iter().map(|count| count.load(SeqCst)).collect();
        let mut is_wrong = |bucket: &pb::CountBucket| {
            expected.get_mut(bucket.key.parse().unwrap_or(usize::MAX)).map(std::mem::take)
                != bucket.doc_count
        };
        let wrong =
            export.iter().flat_map(|page| &page.buckets).filter(|bucket| is_wrong(bucket)).count();
        (wrong + expected.iter().filter(|&&lost| lost > 0).count()) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_doubled_and_omitted_counts_are_noticed() {
        let ledger = Ledger::new(3);
        ledger.attempt(&[(0, 9), (1, 5)]);
        ledger.acknowledge(&[(0, 7), (1, 5)]);
        for (key, doc_count, wrong_so_far) in [("0", 8, 0), ("0", 6, 1), ("0", 10, 2), ("1", 5, 3)]
        {
            let buckets = vec![pb::TopBucket { key: key.into(), doc_count, ..Default::default() }];
            ledger.check_answer(
                ledger.before_question(),
                &pb::TopResponse { buckets, exact: true, ..Default::default() },
                1,
            );
            assert_eq!(ledger.wrong_answers(), wrong_so_far);
        }
        let buckets =
            vec![pb::CountBucket { key: "0".into(), doc_count: Some(14), ..Default::default() }];
        assert_eq!(
            ledger.count_wrong_keys(&[pb::ExportResponse { buckets, ..Default::default() }]),
            2
        );
    }
}
