//! `terms-oracle.jsonl` holds generated per-shard tables and what OpenSearch 3.5.0 answered.

use serde_json::{Value, from_value, json};

use super::*;

#[test]
fn one_round_matches_opensearch_to_the_digit() {
    let cases: Vec<&str> = include_str!("terms-oracle.jsonl").lines().collect();
    assert_eq!(cases.len(), 40);
    for case in cases {
        let case: Value = serde_json::from_str(case).unwrap();
        let shards: Vec<Shard> = from_value(case["shards"].clone()).unwrap();
        let k: usize = from_value(case["size"].clone()).unwrap();
        let shard_size: Option<usize> = from_value(case["shard_size"].clone()).unwrap();
        let answer =
            ask(&union(&shards), TopQuestion { k, shard_size, one_round: true, min_count: 0 });

        let size = shard_size.unwrap_or(k * 3 / 2 + 10).max(k);
        let recorded = &case["response"];
        let bucket = |(at, (key, count)): (usize, (String, u64))| {
            let mut error = answer.buckets[at].doc_count_error_upper_bound;
            // OpenSearch's fault: it takes a threshold of 1 for "unknown".
            let faulty = answer.doc_count_error_upper_bound.saturating_sub(1);
            if recorded["buckets"][at]["doc_count_error_upper_bound"] == faulty
                && shards.iter().any(|shard| sent_with_threshold_one(shard, &key, size))
            {
                assert!(error <= faulty);
                error = faulty;
            }
            json!({"key": key, "doc_count": count, "doc_count_error_upper_bound": error})
        };
        let ours = json!({
            "doc_count_error_upper_bound": answer.doc_count_error_upper_bound,
            "sum_other_doc_count": answer.sum_other_doc_count,
            "buckets": entries(&answer).into_iter().enumerate().map(bucket).collect::<Vec<_>>(),
        });
        assert_eq!(&ours, recorded, "{}", case["name"]);
    }
}

fn sent_with_threshold_one(shard: &Shard, key: &str, size: usize) -> bool {
    let mut ranked: Vec<_> = shard.iter().collect();
    ranked.sort_by_key(|&(key, &count)| (std::cmp::Reverse(count), key));
    ranked.get(size - 1).is_some_and(|&(_, &threshold)| threshold == 1)
        && ranked[..size].iter().any(|&(sent, _)| sent == key)
}
