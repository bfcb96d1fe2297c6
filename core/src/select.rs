//! Choosing the first k of many. Every ranking in shardtop goes through here.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

/// A key and its count, in the order of an answer: count descending, then key ascending.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranked<K>(pub Reverse<u64>, pub K);

impl<K> Ranked<K> {
    #[inline]
    pub fn new(key: K, count: u64) -> Self {
        Self(Reverse(count), key)
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.0.0
    }

    pub fn into_entry(self) -> (K, u64) {
        (self.1, self.0.0)
    }
}

/// The k least items of a stream, in memory for k.
#[derive(Debug, Clone)]
pub struct FirstK<T> {
    k: usize,
    kept: BinaryHeap<T>,
}

impl<T: Ord> FirstK<T> {
    pub fn new(k: usize) -> Self {
        Self { k, kept: BinaryHeap::new() }
    }

    /// The item to beat, once there are k.
    #[inline]
    pub fn last(&self) -> Option<&T> {
        self.kept.peek().filter(|_| self.kept.len() >= self.k)
    }

    /// Returns whether the item was taken in.
    #[inline]
    pub fn offer(&mut self, item: T) -> bool {
        if self.kept.len() < self.k {
            self.kept.push(item);
            return true;
        }
        let Some(mut last) = self.kept.peek_mut().filter(|last| item < **last) else {
            return false;
        };
        *last = item;
        true
    }

    pub fn into_sorted(self) -> Vec<T> {
        let mut items = self.kept.into_vec();
        items.sort_unstable();
        items
    }
}

impl FirstK<Ranked<Vec<u8>>> {
    /// Copies the key only if it is taken in.
    #[inline]
    pub fn offer_key(&mut self, key: &[u8], count: u64) {
        let beats = |last: &Ranked<Vec<u8>>| (Reverse(count), key) < (last.0, &last.1);
        if self.last().is_none_or(beats) {
            self.offer(Ranked::new(key.to_vec(), count));
        }
    }
}

/// The k least items in order, by quickselect. It holds at most 2k items, or 1,024: whenever that
/// many have gathered it keeps the first k, and lets in only what beats the last of them.
pub fn first_k<T: Ord>(items: impl IntoIterator<Item = T>, k: usize) -> Vec<T> {
    let Some(last) = k.checked_sub(1) else { return Vec::new() };
    let room = k.saturating_mul(2).max(1024);
    let mut kept: Vec<T> = Vec::new();
    let mut has_bar = false;
    let cut = |kept: &mut Vec<T>| {
        kept.select_nth_unstable(last);
        kept.truncate(k);
    };
    for item in items {
        if has_bar && item >= kept[last] {
            continue;
        }
        kept.push(item);
        if kept.len() == room {
            cut(&mut kept);
            has_bar = true;
        }
    }
    if kept.len() > k {
        cut(&mut kept);
    }
    kept.sort_unstable();
    kept
}

/// The k-th largest value, or 0 if there are fewer than k.
pub fn kth_largest(values: impl IntoIterator<Item = u64>, k: usize) -> u64 {
    let mut values: Vec<u64> = values.into_iter().collect();
    if !(1..=values.len()).contains(&k) {
        return 0;
    }
    *values.select_nth_unstable_by_key(k - 1, |&value| Reverse(value)).1
}

/// A number that is not NaN, with an order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Score(pub f64);

impl Eq for Score {}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn both_ways_agree_with_a_full_sort() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let (n, k): (usize, usize) =
                (random.random_range(0..5000), random.random_range(0..1500));
            let spread = *[3, 1000, u64::MAX].choose(&mut random).unwrap();
            let items: Vec<u64> = (0..n).map(|_| random.random_range(0..spread)).collect();
            let mut sorted = items.clone();
            sorted.sort_unstable();
            let kth = k.min(n + 1).checked_sub(1).and_then(|at| sorted.iter().rev().nth(at));
            assert_eq!(kth_largest(items.clone(), k), kth.copied().unwrap_or(0));
            sorted.truncate(k);
            let mut heap = FirstK::new(k);
            items.iter().for_each(|&item| _ = heap.offer(item));
            assert_eq!(heap.into_sorted(), sorted);
            assert_eq!(first_k(items, k), sorted);
        }
    }
}
