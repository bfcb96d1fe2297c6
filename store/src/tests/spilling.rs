use rand::prelude::*;
use rand_distr::Zipf;
use shardtop_core::sketch::{CountMin, Distinct, SketchKind};

use super::*;
use crate::part::Held;

#[test]
fn a_stream_far_larger_than_memory_stays_exact() {
    let folder = tempfile::tempdir().unwrap();
    for store in [Store::open(folder.path(), 4 << 20).unwrap(), Store::temporary(1 << 20).unwrap()]
    {
        let (mut random, zipf) = (StdRng::seed_from_u64(1), Zipf::new(5e6, 0.8).unwrap());
        let mut truth = Truth::new();
        for _ in 0..60 {
            let keys: Vec<_> =
                (0..6000).map(|_| format!("/page/{}", zipf.sample(&mut random))).collect();
            write(&store, batch(keys.iter().map(|key| (key, 2)))).unwrap();
            keys.into_iter().for_each(|key| *truth.entry(key.into()).or_default() += 2);
        }
        assert!(store.usage().segments > 0 && store.usage().table_bytes < 4 << 20);
        for _ in 0..2 {
            let counts = store.select(&Selection::all(STREAM)).unwrap().counts;
            assert_source_is(&counts, &truth);
            assert_eq!(counts.total(), 720_000);
            let distinct: Distinct =
                block_on(counts.sketch(SketchKind::Distinct)).unwrap().try_into().unwrap();
            let mut expected = Distinct::default();
            expected.add_all(truth.keys().map(Vec::as_slice));
            assert_eq!(distinct.estimate(), expected.estimate());
            let count_min: CountMin =
                block_on(counts.sketch(SketchKind::CountMin)).unwrap().try_into().unwrap();
            let mut expected = CountMin::default();
            truth.iter().for_each(|(key, &count)| expected.add(key, count));
            assert!(count_min == expected);
            settle(&store);
        }
    }
}

#[test]
fn queries_during_flushes_and_merges_see_each_acknowledged_write_once() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 256 << 10).unwrap();
    let hot: Counts = [("hot", 0)].into_iter().collect();
    for round in 1..=150 {
        write(
            &store,
            batch((0..1500).map(|key| (format!("{round}-{key}"), 1)).chain([("hot".into(), 5)])),
        )
        .unwrap();
        let counts = store.select(&Selection::all(STREAM)).unwrap().counts;
        assert_eq!(block_on(counts.lookup(&hot)), Ok(vec![round * 5]));
        assert_eq!(counts.total(), round * 1505);
    }
}

#[test]
fn keys_of_the_greatest_length_and_of_none_are_stored() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let long = |at: u64| format!("{}{at:03}", "x".repeat(65_533)).into_bytes();
    let truth: Truth = (1..200).map(|at| (long(at), at)).chain([(Vec::new(), 7)]).collect();
    write(&store, batch(truth.clone())).unwrap();
    settle(&store);
    assert_source_is(&store.select(&Selection::all(STREAM)).unwrap().counts, &truth);
}

#[test]
fn an_absent_key_gets_past_one_bloom_filter_in_a_hundred_at_most() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    write(&store, batch((0..100_000).map(|key| ((key * 2).to_string(), 1)))).unwrap();
    settle(&store);
    let segment = store.shared.state.read().segments[0].clone();
    let Some(Held::Stored(section)) = segment.base_parts().next().map(|it| it.counts) else {
        panic!()
    };
    let reads_a_block =
        |key: &i32| section.block_for(key.to_string().as_bytes()).unwrap().is_some();
    assert_eq!((0..200_000).step_by(2).filter(reads_a_block).count(), 100_000);
    let false_positives = (1..200_000).step_by(2).filter(reads_a_block).count();
    assert!(false_positives <= 1000, "{false_positives}");
}
