//! Five ways to choose the k nearest of n places, with the comparisons that each makes.
//!
//! ```text
//! cargo run --release --example selection [FILE.csv LAT,LON]
//! ```
//!
//! The file needs the columns `latitude` and `longitude`. Without one, the places are random.

use std::cell::Cell;
use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::time::Instant;

use rand::prelude::*;
use shardtop_core::ranking::Point;
use shardtop_core::select::{FirstK, Score, first_k};

thread_local!(static COMPARISONS: Cell<u64> = const { Cell::new(0) });

/// A distance, and its place in the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Item(Score, usize);

impl Ord for Item {
    fn cmp(&self, other: &Self) -> Ordering {
        COMPARISONS.set(COMPARISONS.get() + 1);
        (self.0, self.1).cmp(&(other.0, other.1))
    }
}

impl PartialOrd for Item {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

fn heap_of_k(items: &[Item], k: usize) -> Vec<Item> {
    let mut first = FirstK::new(k);
    items.iter().for_each(|&item| _ = first.offer(item));
    first.into_sorted()
}

fn full_sort(items: &[Item], k: usize) -> Vec<Item> {
    let mut items = items.to_vec();
    items.sort_unstable();
    items.truncate(k);
    items
}

fn quickselect(items: &[Item], k: usize) -> Vec<Item> {
    first_k(items.iter().copied(), k)
}

fn heap_of_all(items: &[Item], k: usize) -> Vec<Item> {
    let mut heap: BinaryHeap<_> = items.iter().copied().map(Reverse).collect();
    std::iter::from_fn(|| heap.pop().map(|Reverse(item)| item)).take(k).collect()
}

/// The second best has lost to the best and to no other, so it is among the few that the best met.
fn tournament(items: &[Item], _: usize) -> Vec<Item> {
    fn play(items: &[Item]) -> (Item, Vec<Item>) {
        let (left, right) = items.split_at(items.len() / 2);
        if left.is_empty() {
            return (right[0], Vec::new());
        }
        let (a, b) = (play(left), play(right));
        let ((winner, mut beaten), (loser, _)) = if a.0 < b.0 { (a, b) } else { (b, a) };
        beaten.push(loser);
        (winner, beaten)
    }
    let (best, beaten) = play(items);
    [best].into_iter().chain(beaten.into_iter().min()).collect()
}

#[derive(serde::Deserialize)]
struct Row {
    latitude: f64,
    longitude: f64,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let mut random = StdRng::seed_from_u64(1);
    let mut anywhere = |_| Row {
        latitude: random.random_range(-90.0..90.0),
        longitude: random.random_range(-180.0..180.0),
    };
    let rows: Vec<Row> = match args.next() {
        Some(path) => csv::Reader::from_path(path)?.deserialize().collect::<Result<_, _>>()?,
        None => (0..1_000_000).map(&mut anywhere).collect(),
    };
    let origin: Point = args.next().as_deref().unwrap_or("43.238,76.945").parse()?;
    let item = |(at, row): (usize, &Row)| {
        Point::new(row.latitude, row.longitude).map(|it| Item(Score(origin.distance_km(it)), at))
    };
    let items: Vec<Item> = rows.iter().enumerate().map(item).collect::<Result<_, _>>()?;
    let n = items.len();

    type Way = fn(&[Item], usize) -> Vec<Item>;
    let ways: [(&str, Way); 5] = [
        ("heap of k", heap_of_k),
        ("full sort", full_sort),
        ("quickselect", quickselect),
        ("heap of all", heap_of_all),
        ("tournament", tournament),
    ];
    for k in [1, 2, 10, 100, 10_000].into_iter().filter(|&k| k <= n) {
        let (expected, mut heap) = (full_sort(&items, k), FirstK::new(k));
        let taken_in = items.iter().filter(|&&item| heap.offer(item)).count();
        println!("k = {k} of {n}: the heap takes in {taken_in}");
        for (name, way) in &ways[..if k == 2 { 5 } else { 4 }] {
            COMPARISONS.set(0);
            let start = Instant::now();
            let found = way(&items, k);
            let (time, comparisons) = (start.elapsed(), COMPARISONS.get());
            println!("  {name:12} {comparisons:>10} comparisons {time:>10.2?}");
            assert_eq!(found, expected, "{name} disagrees");
            let bound = n as u64 + u64::from(n.next_power_of_two().ilog2()) - 2;
            assert!(*name != "tournament" || comparisons <= bound, "past n + ceil(log2 n) - 2");
        }
    }
    Ok(())
}
