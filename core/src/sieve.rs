//! Finds the top k of input that can be read again, without counting its light keys.
//!
//! Keys fall by hash into the cells of one cache-sized Count-Min row. A pass counts exactly the
//! keys of the cells that are open, and adds every key's weight to its cell. A cell's sum bounds
//! each of its keys, so the answer is proven once every cell that was never open lies below the
//! k-th exact count. A sample chooses the cells for the first pass, which on skewed data is the
//! only one; there are never more than three.

use crate::counts::KeySpan;
use crate::model::Counts;
use crate::select::kth_largest;
use crate::table::KeyHasher;

const GROUP_KEYS: usize = 256;
/// Set in a cell while its keys are to be counted. A sum stays below this bit.
const OPEN: u64 = 1 << 63;

/// One thread's share of a pass.
#[derive(Debug, Clone)]
pub struct SievePass {
    cells: Vec<u64>,
    hasher: KeyHasher,
}

impl SievePass {
    /// A pass that counts these keys, and the few that share their cells.
    pub fn only(keys: &Counts) -> Self {
        let mut pass = Sieve::new(keys.len()).sample();
        let mask = pass.cells.len() - 1;
        keys.spans()
            .for_each(|span| pass.cells[pass.hasher.hash(&keys.keys, span) as usize & mask] = OPEN);
        pass
    }

    /// Adds every key to its cell, and hands on those in open cells.
    pub fn sift(&mut self, text: &[u8], spans: &[KeySpan], mut count: impl FnMut(&[KeySpan])) {
        let mask = self.cells.len() - 1;
        let mut heavy = [KeySpan::default(); GROUP_KEYS];
        for group in spans.chunks(GROUP_KEYS) {
            let mut filled = 0;
            for &span in group {
                // The table places keys by the high bits, so these must be others.
                let cell = &mut self.cells[self.hasher.hash(text, span) as usize & mask];
                // No branch: whether a cell is open is a coin toss.
                heavy[filled % GROUP_KEYS] = span;
                filled += (*cell >> 63) as usize;
                *cell = cell.saturating_add(span.weight);
            }
            count(&heavy[..filled]);
        }
    }

    fn sums(&self) -> impl Iterator<Item = u64> {
        self.cells.iter().map(|cell| cell & !OPEN)
    }
}

#[derive(Debug)]
pub struct Sieve {
    k: usize,
    /// The weight in each cell: in the sample at first, and then in the whole input.
    sums: Vec<u64>,
    counted: Vec<bool>,
    passes: usize,
}

impl Sieve {
    pub fn new(k: usize) -> Self {
        let cells = (k * 128).next_power_of_two().clamp(1 << 15, 1 << 20);
        Self { k, sums: vec![0; cells], counted: vec![false; cells], passes: 0 }
    }

    /// A pass that counts nothing, to read the sample with.
    pub fn sample(&self) -> SievePass {
        SievePass { cells: vec![0; self.sums.len()], hasher: KeyHasher::default() }
    }

    /// Takes in the sums of a finished pass or sample.
    pub fn observe(&mut self, shares: &[SievePass]) {
        self.sums.fill(0);
        for share in shares {
            for (sum, part) in self.sums.iter_mut().zip(share.sums()) {
                *sum = sum.saturating_add(part);
            }
        }
    }

    /// The next pass, or `None` if the answer is proven. `kth_count` is the k-th count so far,
    /// or 0 if there are fewer than k keys.
    pub fn next_pass(&mut self, kth_count: u64) -> Option<SievePass> {
        let proof_floor = kth_count.max(1);
        let in_doubt = |(&sum, &counted): (&u64, &bool)| !counted && sum >= proof_floor;
        if self.passes > 0 && !self.sums.iter().zip(&self.counted).any(in_doubt) {
            return None;
        }
        let floor = match self.passes {
            // A sample can show skew and still be too small for k. Then this pass only sums.
            0 if self.guess_floor(self.k) == 0
                && self.guess_floor(self.k / 32 + 1) > 0
                && self.k > 1000 =>
            {
                u64::MAX
            }
            0 => self.guess_floor(self.k),
            1 => self.guess_floor(self.k).max(proof_floor),
            _ => proof_floor,
        };
        self.passes += 1;
        let mut pass = self.sample();
        for ((cell, &sum), counted) in pass.cells.iter_mut().zip(&self.sums).zip(&mut self.counted)
        {
            if !*counted && sum >= floor {
                (*cell, *counted) = (OPEN, true);
            }
        }
        Some(pass)
    }

    /// Well below where the k-th key seems to lie; 0 if it does not stand out from the light keys
    /// that share its cell, as then every key has to be counted anyway.
    fn guess_floor(&self, k: usize) -> u64 {
        let background = kth_largest(self.sums.iter().copied(), self.sums.len() / 2);
        let kth_cell = kth_largest(self.sums.iter().copied(), k);
        let floor = kth_cell.saturating_sub(background) / 5 * 3;
        if floor > background.max(4) { floor } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use rand_distr::Zipf;

    use super::*;
    use crate::CountTable;
    use crate::filter::KeyFilter;

    /// Checks the top k against a plain count, and returns the passes and the keys counted.
    fn sift(events: &Counts, k: usize) -> (usize, usize) {
        let spans: Vec<_> = events.spans().collect();
        let (mut sieve, mut table) = (Sieve::new(k), CountTable::default());
        let mut sample = sieve.sample();
        sample.sift(&events.keys, &spans[..spans.len() / 8], |heavy| assert!(heavy.is_empty()));
        sieve.observe(&[sample]);
        let all = KeyFilter::default();
        while let Some(mut pass) =
            sieve.next_pass(table.top(k, &all).get(k - 1).map_or(0, |it| it.count()))
        {
            pass.sift(&events.keys, &spans, |heavy| table.add_all(&events.keys, heavy));
            sieve.observe(&[pass]);
        }
        let mut truth = CountTable::default();
        truth.add_counts(events);
        assert_eq!(table.top(k, &all), truth.top(k, &all));
        assert!(sieve.passes <= 3);
        (sieve.passes, table.len())
    }

    #[test]
    fn skewed_input_takes_one_pass_and_few_keys() {
        let (mut random, zipf) = (StdRng::seed_from_u64(3), Zipf::new(1e6, 1.1).unwrap());
        let events = (0..400_000).map(|_| (zipf.sample(&mut random).to_string(), 1)).collect();
        let (passes, keys) = sift(&events, 20);
        assert!(passes == 1 && keys < 1000, "{passes} passes, {keys} keys");
    }

    #[test]
    fn input_that_misleads_the_sample_is_still_exact() {
        let mut random = StdRng::seed_from_u64(4);
        for k in [1, 10, 300, 2000] {
            let zipf = Zipf::new(50_000.0, random.random_range(0.2..1.5)).unwrap();
            let mut keys: Vec<f64> = (0..100_000).map(|_| zipf.sample(&mut random)).collect();
            keys.sort_by(f64::total_cmp);
            sift(&keys.iter().map(|key| (key.to_string(), 1)).collect(), k);
            sift(&keys.iter().rev().map(|key| (key.to_string(), 1)).collect(), k);
            sift(&(0..60_000).map(|key| (key.to_string(), 1)).collect(), k);
            sift(&(0..60_000).map(|key| (key.to_string(), key)).collect(), k);
            sift(&[("only", 5)].into_iter().collect(), k);
        }
    }
}
