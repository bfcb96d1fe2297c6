//! The set of batch numbers that a shard, or a whole cluster, holds of one producer.

use std::ops::Range;

use crate::model::Progress;

impl Progress {
    pub fn holds(&self, sequence: u64) -> bool {
        self.held.partition_point(|&edge| edge <= sequence) % 2 == 1
    }

    /// One past the highest number held.
    pub fn end(&self) -> u64 {
        self.held.last().copied().unwrap_or(0)
    }

    /// Whether the shards have every batch that any of them has heard was acknowledged.
    pub fn is_whole(&self) -> bool {
        self.counted >= self.held.as_chunks().0.iter().map(|[start, end]| end - start).sum()
    }

    /// The lowest number that is not held.
    pub fn first_gap(&self) -> u64 {
        if let [0, end, ..] = self.held[..] { end } else { 0 }
    }

    pub fn insert(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.held.partition_point(|&edge| edge < range.start);
        let last = self.held.partition_point(|&edge| edge <= range.end);
        // An even position lies outside every range, so the new edge stands there.
        let edges = [(first, range.start), (last, range.end)];
        self.held
            .splice(first..last, edges.into_iter().filter(|(at, _)| at % 2 == 0).map(|it| it.1));
    }

    /// Adds what another shard holds.
    pub fn merge(&mut self, other: &Self) {
        if other.end() > self.end() {
            self.checkpoint = other.checkpoint.clone();
        }
        self.counted += other.counted;
        self.epoch = self.epoch.max(other.epoch);
        other.held.as_chunks().0.iter().for_each(|&[start, end]| self.insert(start..end));
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn ranges_agree_with_a_bitmap_and_stay_merged() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let (mut progress, mut held) = (Progress::default(), [false; 64]);
            for _ in 0..20 {
                let start = random.random_range(0..58);
                let end = start + random.random_range(0..5);
                progress.insert(start as u64..end as u64);
                held[start..end].fill(true);
                assert!((0..64).all(|at| progress.holds(at) == held[at as usize]));
                assert!(progress.held.is_sorted_by(|a, b| a < b));
                assert_eq!(Some(progress.first_gap() as usize), held.iter().position(|it| !it));
            }
        }
    }
}
