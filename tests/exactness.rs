//! Exact answers and honest bounds, from real shard processes and from files.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::json;
use shardtop_client::Client;
use shardtop_client::v1::{Scope, TopRequest};

use crate::harness::*;

#[test]
fn one_round_gives_bounds_and_the_default_gives_the_truth() {
    let cluster = Cluster::new(2);
    cluster.put_counts(0, [("A", 10), ("B", 5), ("X", 5)]);
    cluster.put_counts(1, [("X", 8), ("C", 3), ("A", 1)]);
    let guess = cluster.run("top -s s -k 1 --shard-size 2 --one-round --with-distinct --json");
    assert!(guess.stderr.contains("not exact"));
    let expected = json!({
        "buckets": [{"key": "A", "doc_count": 10, "doc_count_error_upper_bound": 3, "upper_bound": 11, "certain": false}],
        "doc_count_error_upper_bound": 8, "sum_other_doc_count": 22, "omitted_upper_bound": 13, "exact": false,
        "total": 32, "missing": 0, "distinct": {"estimate": 4, "lower": 4, "upper": 4},
        "rounds": 1, "entries_sent": 4, "shards": {"total": 2, "failed": []},
    });
    assert_eq!(guess.json(), expected);
    let answer = cluster.run("top -s s -k 1 --shard-size 2 --json").json();
    assert_eq!(
        (buckets(&answer), &answer["exact"], &answer["distinct"]),
        (vec![("X", 13)], &json!(true), &json!(null))
    );
    assert_eq!(cluster.run("count -s s --key X --key none").ok(), "13\tX\n0\tnone\n");
    assert_eq!(
        cluster.run("count -s s --key X --approx --json").json()["buckets"][0]["upper_bound"],
        13
    );
}

#[test]
fn a_file_a_pipe_and_a_stream_give_the_same_answer() {
    let cluster = Cluster::new(3);
    let (sandbox, lines) = (&cluster.sandbox, zipf_lines(1, 700_000, 400_000));
    let truth = tally(lines.lines());
    sandbox.write("in.txt", &lines);
    let mut sorted: Vec<&str> = lines.lines().collect();
    sorted.sort_unstable();
    sandbox.write("sorted.txt", sorted.join("\n"));
    cluster.run("ingest -s s in.txt").ok();
    for k in [1, 100, 5000] {
        let top = format!("top -k {k} --json");
        let answers = [
            sandbox.run(&format!("{top} in.txt")),
            sandbox.run(&format!("{top} sorted.txt")),
            sandbox.pipe(&format!("{top} --memory 2MiB"), &lines),
            cluster.run(&format!("{top} -s s")),
        ];
        let expected = true_top(&truth, k);
        for answer in answers.map(Outcome::json) {
            assert_eq!(buckets(&answer), expected);
            assert_eq!(answer["total"], 700_000);
            assert_eq!(
                answer["sum_other_doc_count"],
                700_000 - expected.iter().map(|it| it.1).sum::<u64>()
            );
            assert_eq!(answer["omitted_upper_bound"], expected[k - 1].1);
        }
    }
    assert_eq!(cluster.run("export -s s").counts(), truth);
    let (key, count) = true_top(&truth, 1)[0];
    let counted = sandbox.run(&format!("count --key {key} --json in.txt")).json();
    assert_eq!((buckets(&counted), &counted["total"]), (vec![(key, count)], &json!(700_000)));
}

#[test]
fn a_few_hundred_different_keys_are_counted_to_the_last() {
    let cluster = Cluster::new(3);
    (0..3).for_each(|shard| {
        cluster.put_counts(shard, (shard * 150..shard * 150 + 303).map(|key| (key.to_string(), 1)))
    });
    assert_eq!(cluster.run("distinct -s s --json").json()["estimate"], 603);
    let once_each: String = (0..40_000).map(|key| format!("{key}\n")).collect();
    assert!(
        cluster.sandbox.pipe("distinct --json", once_each).json()["upper"].as_u64().unwrap()
            <= 40_000
    );
}

#[test]
fn weights_are_exact_up_to_their_limit_and_refused_past_it() {
    let cluster = Cluster::new(2);
    cluster.put_counts(0, (0..100_000).map(|key| (key.to_string(), key)));
    assert_eq!(cluster.run("top -s s -k 1").ok(), "99999\t99999\n");
    cluster.put_counts(0, [("big", 1 << 62)]);
    let before = cluster.run("top -s s --json").json();
    assert_eq!(before["total"], (1u64 << 62) + 4_999_950_000);
    let ingest =
        format!("ingest -s s --format csv -f key --weight n --server {}", cluster.shards[0].url);
    for (weight, cause) in [
        ("4611686018427387904", "2^63"),
        ("-1", "negative"),
        ("0.5", "whole"),
        ("NaN", "finite"),
        ("inf", "finite"),
    ] {
        cluster.sandbox.pipe(&ingest, format!("key,n\nnew,1\nbig,{weight}\n")).fails(2, &[cause]);
    }
    assert_eq!(cluster.run("top -s s --json").json(), before);
    cluster.put_counts(1, [("big", 1 << 62)]);
    for question in ["top -s s", "count -s s --key big", "export -s s"] {
        cluster.run(question).fails(2, &["2^63"]);
    }
}

#[test]
fn five_million_single_keys_are_ranked_in_flat_memory() {
    let cluster = Cluster::new(5);
    for shard in 0..5 {
        cluster.put(
            shard,
            "",
            (0..1_000_000).map(|key| format!("key-{:07}\n", key * 5 + shard)).collect::<String>(),
        );
    }
    let answer = cluster.run("top -s s --json").json();
    let expected: Vec<String> = (0..10).map(|key| format!("key-{key:07}")).collect();
    assert!(buckets(&answer).into_iter().eq(expected.iter().map(|key| (key.as_str(), 1))));
    // The keys alone have 55 MB.
    assert!(cluster.coordinator.peak_memory().unwrap_or(0) < 50 << 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn under_writes_each_count_lies_between_those_at_the_start_and_the_end() {
    let cluster = Cluster::with_flags(3, "--memory 1MiB");
    let client = Client::new(&cluster.coordinator.url).unwrap();
    let (attempted, acknowledged) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let mut writer = client.writer("s").await.unwrap();
    let (begun, done) = (attempted.clone(), acknowledged.clone());
    // Each round adds n to the key n, among keys that occur once.
    let writing = tokio::spawn(async move {
        for round in 1..=150 {
            begun.store(round, SeqCst);
            for key in 1..=500 {
                writer.add(&key.to_string(), key).await.unwrap();
                writer.add(&format!("{round}/{key}"), 1).await.unwrap();
            }
            writer.flush().await.unwrap();
            done.store(round, SeqCst);
        }
    });
    let request = TopRequest {
        scope: Some(Scope::of("s")),
        k: Some(20),
        shard_size: Some(20),
        ..Default::default()
    };
    while !writing.is_finished() {
        let least = acknowledged.load(SeqCst);
        let answer = client.top(request.clone()).await.unwrap();
        let most = attempted.load(SeqCst);
        let keys: Vec<u64> = answer.buckets.iter().filter_map(|it| it.key.parse().ok()).collect();
        for (key, bucket) in keys.iter().zip(answer.buckets.iter().filter(|_| least > 0)) {
            assert!((key * least..=key * most).contains(&bucket.doc_count), "{answer:?}");
        }
        let best_omitted = (1..=500).rev().find(|key| !keys.contains(key)).unwrap();
        assert!(best_omitted * least <= answer.buckets.get(19).map_or(0, |last| last.doc_count));
    }
    writing.await.unwrap();
    assert_eq!(client.top(request).await.unwrap().buckets[0].doc_count, 500 * 150);
}
