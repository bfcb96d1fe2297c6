//! Misra-Gries: the leaders of an endless stream, in fixed memory.
//!
//! Counts gather in a table. When it has twice the keys that it may keep, the count of the first
//! key too many is taken off every key, and those left with nothing go. `error` sums what was taken
//! off, so each key has at most that much more than it shows. Each time, more than `capacity` keys
//! lose as much as the error gains, so the error is at most the total over `capacity + 1`.

use crate::counts::CountsBuilder;
use crate::model::Counts;
use crate::select::kth_largest;
use crate::table::CountTable;

#[derive(Debug)]
pub struct MisraGries {
    capacity: usize,
    /// Each key's lower bound.
    pub counts: CountTable,
    pub error: u64,
}

impl MisraGries {
    pub fn new(capacity: usize, counts: &Counts, error: u64) -> Self {
        let mut summary = Self { capacity, counts: CountTable::default(), error };
        summary.add(counts);
        summary
    }

    pub fn add(&mut self, counts: &Counts) {
        self.counts.add_counts(counts);
        if self.counts.len() <= 2 * self.capacity {
            return;
        }
        let cut = kth_largest(self.counts.iter().map(|(_, count)| count), self.capacity + 1);
        let mut kept = CountsBuilder::default();
        self.counts
            .iter()
            .filter(|&(_, count)| count > cut)
            .for_each(|(key, count)| kept.push(key, count - cut));
        *self = Self::new(self.capacity, &kept.finish(), self.error + cut);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_count_lies_within_the_error_and_the_error_within_theory() {
        let mut random = StdRng::seed_from_u64(1);
        for capacity in [1, 10, 300] {
            let (mut summary, mut truth) =
                (MisraGries::new(capacity, &Counts::default(), 0), CountTable::default());
            let zipf = rand_distr::Zipf::new(5000.0, 0.9).unwrap();
            for size in (0..200).map(|batch| batch % 17 * 20) {
                let batch: Counts = (0..size)
                    .map(|_| (zipf.sample(&mut random).to_string(), random.random_range(1..9)))
                    .collect();
                summary.add(&batch);
                truth.add_counts(&batch);
                assert!(summary.counts.len() <= 2 * capacity);
            }
            let all: Counts = truth.iter().collect();
            let mut pairs = all.iter().zip(summary.counts.lookup(&all));
            assert!(
                pairs.all(|((_, count), lower)| (lower..=lower + summary.error).contains(&count))
            );
            assert!(summary.error > 0 && summary.error <= truth.total() / (capacity as u64 + 1));
        }
    }
}
