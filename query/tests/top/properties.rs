use std::cmp::Reverse;

use futures::TryStreamExt;
use parking_lot::Mutex;
use rand::prelude::*;
use rand_distr::Zipf;
use shardtop_core::Result;
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_query::{Leaders, Pages};

use super::*;

/// Skewed, flat, tied or empty.
fn random_shard(random: &mut StdRng, keys: u32, shape: u8) -> Shard {
    let zipf = Zipf::new(keys.into(), random.random_range(0.5..1.6)).unwrap();
    let mut shard = Shard::new();
    for _ in 0..random.random_range(0..=1).max(shape % 2) as u32 * random.random_range(0..600) {
        match shape / 2 {
            0 => *shard.entry(zipf.sample(random).to_string()).or_default() += 1,
            1 => *shard.entry(random.random_range(0..keys).to_string()).or_default() += 1,
            2 => _ = shard.insert(random.random_range(0..keys).to_string(), 3),
            _ => _ = shard.insert(zipf.sample(random).to_string(), random.random_range(1..1 << 48)),
        }
    }
    shard
}

fn random_case(seed: u64) -> (StdRng, Vec<Shard>, TopQuestion) {
    let mut random = StdRng::seed_from_u64(seed);
    let (keys, shape) = (random.random_range(1..400), random.random_range(0..8));
    let shards =
        (0..random.random_range(1..=16)).map(|_| random_shard(&mut random, keys, shape)).collect();
    let question = TopQuestion {
        k: random.random_range(1..40),
        shard_size: random.random_bool(0.5).then(|| random.random_range(1..40)),
        one_round: false,
        min_count: if random.random_bool(0.2) { random.random_range(0..30) } else { 0 },
    };
    (random, shards, question)
}

fn sum(shards: &[Shard]) -> Shard {
    let mut sums = Shard::new();
    shards.iter().flatten().for_each(|(key, count)| *sums.entry(key.clone()).or_default() += count);
    sums
}

fn true_top(truth: &Shard, question: &TopQuestion) -> Vec<(String, u64)> {
    let mut ranked: Vec<_> =
        truth.clone().into_iter().filter(|it| it.1 >= question.min_count).collect();
    ranked.sort_by_key(|(key, count)| (Reverse(*count), key.clone()));
    ranked.truncate(question.k);
    ranked
}

fn omitted<'a>(truth: &'a Shard, answer: &'a TopAnswer) -> impl Iterator<Item = u64> + 'a {
    let is_omitted = |key: &str| answer.buckets.iter().all(|bucket| bucket.key != key.as_bytes());
    truth.iter().filter(move |(key, _)| is_omitted(key)).map(|(_, &count)| count)
}

/// Groups the shards into unions, as a shard groups its sections.
fn nested(flat: &Union, group_size: usize) -> Union {
    let group = |parts: &[Arc<dyn Source>]| Arc::new(parts.iter().cloned().collect::<Union>()) as _;
    flat.parts().chunks(group_size).map(group).collect()
}

#[test]
fn the_default_mode_is_exact() {
    for seed in 0..1000 {
        let (mut random, shards, question) = random_case(seed);
        let (truth, flat) = (sum(&shards), union(&shards));
        for sources in [nested(&flat, random.random_range(2..6)), flat] {
            let answer = ask(&sources, question);
            assert_eq!(entries(&answer), true_top(&truth, &question), "seed {seed}");
            assert!(answer.exact && answer.rounds <= 3 && answer.doc_count_error_upper_bound == 0);
            assert_eq!(answer.total, truth.values().sum::<u64>());
            assert_eq!(answer.sum_other_doc_count, omitted(&truth, &answer).sum::<u64>());
            assert!(omitted(&truth, &answer).all(|count| count <= answer.omitted_upper_bound));
        }
    }
}

#[test]
fn one_round_never_claims_more_than_is_true() {
    let (mut wrong, mut proven) = (0, 0);
    for seed in 0..600 {
        let (_, shards, question) = random_case(seed);
        let truth = sum(&shards);
        let expected = true_top(&truth, &question);
        let answer = ask(&union(&shards), TopQuestion { one_round: true, ..question });
        for (bucket, (key, _)) in answer.buckets.iter().zip(entries(&answer)) {
            assert!((bucket.doc_count..=bucket.upper_bound).contains(&truth[&key]), "seed {seed}");
            assert!(truth[&key] <= bucket.doc_count + bucket.doc_count_error_upper_bound);
            assert!(!bucket.certain || expected.iter().any(|it| it.0 == key), "seed {seed}");
        }
        assert!(
            omitted(&truth, &answer).all(|count| count <= answer.omitted_upper_bound),
            "seed {seed}"
        );
        assert!(!answer.exact || entries(&answer) == expected, "seed {seed}");
        wrong += usize::from(entries(&answer) != expected);
        proven += usize::from(answer.exact);
    }
    assert!(wrong > 50 && proven > 50, "the cases are one-sided: {wrong} wrong, {proven} proven");
}

#[test]
fn a_union_scans_exactly_the_keys_that_reach_the_threshold() {
    for seed in 0..300 {
        let (mut random, shards, _) = random_case(seed);
        let truth = sum(&shards);
        let at_least = truth.values().choose(&mut random).copied().unwrap_or(1);
        let pages = block_on(nested(&union(&shards), 3).scan(at_least)).unwrap();
        let pages: Vec<Counts> = block_on(pages.try_collect()).unwrap();
        let expected =
            truth.iter().filter(|it| *it.1 >= at_least).map(|it| (it.0.as_bytes(), *it.1));
        assert!(pages.iter().flat_map(Counts::iter).eq(expected), "seed {seed}");
    }
}

#[test]
fn a_union_of_many_parts_ranks_a_very_large_k() {
    let (_, shards, _) = (0..).map(random_case).find(|(_, shards, _)| shards.len() == 16).unwrap();
    let question = TopQuestion::exact(100_000);
    assert_eq!(
        entries(&ask(&nested(&union(&shards), 16), question)),
        true_top(&sum(&shards), &question)
    );
}

/// A table that gets more events just before each call.
struct Busy {
    table: SharedTable,
    events: Mutex<(StdRng, Shard)>,
}

impl Busy {
    fn write(&self) -> Arc<dyn Source> {
        let (random, added) = &mut *self.events.lock();
        for _ in 0..random.random_range(0..20) {
            let (key, weight) =
                (random.random_range(0..400).to_string(), random.random_range(1..9));
            self.table.write().add_counts(&[(&key, weight)].into_iter().collect());
            *added.entry(key).or_default() += weight;
        }
        source(self.table.clone())
    }
}

#[async_trait::async_trait]
impl Source for Busy {
    async fn top(&self, size: usize) -> Result<Leaders> {
        self.write().top(size).await
    }
    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>> {
        self.write().lookup(keys).await
    }
    async fn scan(&self, at_least: u64) -> Result<Pages> {
        self.write().scan(at_least).await
    }
    async fn sketch(&self, kind: SketchKind) -> Result<Sketch> {
        self.write().sketch(kind).await
    }
    fn total(&self) -> u64 {
        self.table.read().total()
    }
}

#[test]
fn under_writes_counts_lie_between_the_start_and_the_end() {
    for seed in 0..500 {
        let (mut random, shards, question) = random_case(seed);
        let question = TopQuestion { min_count: 0, ..question };
        let busy = |shard: &Shard| {
            let events = Mutex::new((StdRng::from_rng(&mut random), shard.clone()));
            Arc::new(Busy { table: table(shard), events })
        };
        let busy: Vec<_> = shards.iter().map(busy).collect();
        let sources =
            nested(&busy.iter().map(|it| it.clone() as _).collect(), 1 + seed as usize % 3);
        let answer = ask(&sources, question);
        let start = sum(&shards);
        let end = sum(&busy.iter().map(|it| it.events.lock().1.clone()).collect::<Vec<_>>());
        for (key, count) in entries(&answer) {
            assert!(
                (start.get(&key).copied().unwrap_or(0)..=end[&key]).contains(&count),
                "seed {seed}"
            );
        }
        let last = answer.buckets.get(question.k - 1).map_or(0, |bucket| bucket.doc_count);
        assert!(omitted(&start, &answer).all(|count| count <= last), "seed {seed}");
        assert!(answer.total >= answer.buckets.iter().map(|bucket| bucket.doc_count).sum());
    }
}
