//! Fixed-memory streams, comparisons and exported sketches.

use datasketches::bloom::BloomFilter;
use datasketches::hash::value::raw_bytes;
use serde_json::{Value, json};

use crate::harness::*;

fn lines(keys: impl IntoIterator<Item = u32>) -> String {
    keys.into_iter().map(|key| format!("{key}\n")).collect()
}

fn bounded(capacity: u32) -> Cluster {
    let cluster = Cluster::new(2);
    cluster.run(&format!("stream create s --capacity {capacity}")).ok();
    cluster
}

/// One shard comes back from its manifest, and the other from its log.
fn store_and_load(cluster: &mut Cluster) {
    cluster.stop_shard(0);
    (0..2).for_each(|shard| cluster.restart_shard(shard));
}

fn holds(interval: &Value, [lower, upper]: [&str; 2], truth: f64) -> bool {
    (interval[lower].as_f64().unwrap()..=interval[upper].as_f64().unwrap()).contains(&truth)
}

#[test]
fn summaries_with_room_to_spare_merge_without_error() {
    let mut cluster = bounded(100);
    cluster.put_counts(0, [("a", 3), ("d", 2)]);
    cluster.put_counts(1, [("f", 3), ("d", 2)]);
    store_and_load(&mut cluster);
    let answer = cluster.run("top -s s --json").json();
    let d = json!({"key": "d", "doc_count": 4, "doc_count_error_upper_bound": 0, "upper_bound": 4, "certain": true});
    assert_eq!((&answer["buckets"][0], &answer["exact"]), (&d, &json!(true)));
}

#[test]
fn a_summary_that_has_evicted_every_key_keeps_its_total_and_its_error() {
    let mut cluster = bounded(100);
    for shard in 0..2 {
        cluster.put(
            shard,
            "",
            lines((0..10).chain(0..1000).filter(|&key| shard == 0 || key >= 10)),
        );
    }
    store_and_load(&mut cluster);
    let answer = cluster.run("top -s s --json").json();
    assert_eq!(
        (&answer["total"], &answer["exact"], &answer["omitted_upper_bound"]),
        (&json!(2000), &json!(false), &json!(2))
    );
    for bucket in answer["buckets"].as_array().unwrap() {
        assert!(
            holds(bucket, ["doc_count", "upper_bound"], 2.0) && bucket["certain"] == false,
            "{bucket}"
        );
    }
    assert_eq!(cluster.run("distinct -s s --json").json()["estimate"], 1000);
}

#[test]
fn an_early_leader_stays_within_its_bounds_in_a_stream_and_in_a_pipe() {
    let (cluster, input) = (bounded(50), "A\n".repeat(1000) + &lines(0..100_000));
    cluster.put(0, "", &input);
    for answer in [
        cluster.run("top -s s --json").json(),
        cluster.sandbox.pipe("top --capacity 50 --json", &input).json(),
    ] {
        assert!(
            buckets(&answer)[0].0 == "A"
                && holds(&answer["buckets"][0], ["doc_count", "upper_bound"], 1000.0),
            "{answer}"
        );
    }
    assert!(
        cluster.run("count -s s --key A --approx --json").json()["buckets"][0]["upper_bound"]
            .as_u64()
            >= Some(1000)
    );
    cluster.sandbox.write("in.csv", "k,host\na,b\n");
    for args in [
        "count -s s --key A",
        "export -s s",
        "top -s s --last 1h",
        "top -s s --by host",
        "top --capacity 9 -f k --by host in.csv",
    ] {
        cluster.run(args).fails(2, &["fixed capacity"]);
    }
}

#[test]
fn streams_windows_and_files_compare_alike() {
    let cluster = Cluster::new(2);
    let table = |day: &str, keys: std::ops::Range<u32>| {
        keys.map(|key| format!("{day},{key}\n")).collect::<String>()
    };
    let (a, b) = (table("2024-01-01", 0..100_000), table("2024-01-02", 99_990..199_990));
    cluster.sandbox.write("a.csv", format!("t,k\n{a}"));
    cluster.sandbox.write("b.csv", format!("t,k\n{b}"));
    for (stream, files) in [("a", "a.csv"), ("b", "b.csv"), ("both", "a.csv b.csv")] {
        cluster.run(&format!("ingest -s {stream} -f k --time t {files}")).ok();
    }
    let answers = ["-f k a.csv b.csv", "-s a -s b", "-s both --to 2024-01-02 --b-from 2024-01-02"];
    let [files, streams, windows] =
        answers.map(|args| cluster.run(&format!("compare {args} --json")).json());
    for (set, truth) in [
        ("union", 199_990.0),
        ("intersection", 10.0),
        ("only_a", 99_990.0),
        ("only_b", 99_990.0),
        ("jaccard", 10.0 / 199_990.0),
    ] {
        assert!(holds(&files[set], ["lower", "upper"], truth), "{set}: {files}");
        assert!(files[set] == streams[set] && files[set] == windows[set]);
    }
    assert_eq!(
        cluster.run("contains -s both --key 5 --key x --to 2024-01-02").ok(),
        "yes\t5\nno\tx\n"
    );
    assert_eq!(cluster.run("contains -s both --key 5 --from 2024-01-02").ok(), "no\t5\n");
}

#[test]
fn an_exported_bloom_filter_misses_no_key_and_errs_once_in_a_hundred_at_most() {
    let cluster = Cluster::new(2);
    cluster.put(0, "", lines(0..30_000));
    cluster.put(1, "", lines(20_000..50_000));
    cluster.run("sketch -s s --kind bloom -o out").ok();
    let filter =
        BloomFilter::deserialize(&std::fs::read(cluster.sandbox.path("out")).unwrap()).unwrap();
    let present = |keys: std::ops::Range<u32>| {
        keys.filter(|key| filter.contains(raw_bytes::from_string(key.to_string()))).count()
    };
    assert_eq!(present(0..50_000), 50_000);
    assert!(present(50_000..250_000) <= 2000);
}
