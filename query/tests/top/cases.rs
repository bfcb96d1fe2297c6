use shardtop_core::ErrorKind;

use super::*;

fn shard(entries: &[(&str, u64)]) -> Shard {
    entries.iter().map(|&(key, count)| (key.to_owned(), count)).collect()
}

#[test]
fn one_round_admits_that_a_key_left_out_may_be_the_winner() {
    let shards =
        union(&[shard(&[("A", 10), ("B", 5), ("X", 5)]), shard(&[("X", 8), ("C", 3), ("A", 1)])]);
    let question = TopQuestion { shard_size: Some(2), ..TopQuestion::exact(1) };
    let guess = ask(&shards, TopQuestion { one_round: true, ..question });
    assert_eq!(entries(&guess), [("A".into(), 10)]);
    assert_eq!((guess.doc_count_error_upper_bound, guess.omitted_upper_bound), (8, 13));
    assert_eq!(
        (guess.buckets[0].upper_bound, guess.buckets[0].certain, guess.exact),
        (11, false, false)
    );
    assert_eq!((guess.sum_other_doc_count, guess.entries_sent), (22, 4));
    assert_eq!(entries(&ask(&shards, question)), [("X".into(), 13)]);
}

#[test]
fn a_winner_that_no_shard_sends_is_found() {
    let shards = ["a", "b"].map(|name| {
        (0..11).map(|key| (format!("{name}{key}"), 10)).chain([("X".into(), 9)]).collect()
    });
    let answer = ask(&union(&shards), TopQuestion::exact(1));
    assert_eq!((entries(&answer), answer.rounds), (vec![("X".into(), 18)], 2));
}

#[test]
fn ties_go_by_bytes_however_the_keys_are_split() {
    use rand::prelude::*;
    let mut random = StdRng::seed_from_u64(3);
    let mut keys: Vec<String> = (0..57).map(|key| format!("é{key}")).collect();
    keys.extend(["\u{ff5e}", "\u{1f600}", "Z"].map(String::from));
    keys.sort();
    let expected: Vec<_> = keys[..10].iter().map(|key| (key.clone(), 6)).collect();
    for shard_count in 1..=16 {
        let mut shards = vec![Shard::new(); shard_count];
        for key in keys.iter().cycle().take(6 * keys.len()) {
            *shards.choose_mut(&mut random).unwrap().entry(key.clone()).or_default() += 1;
        }
        assert_eq!(entries(&ask(&union(&shards), TopQuestion::exact(10))), expected);
    }
}

#[test]
fn a_merge_past_the_weight_limit_is_refused() {
    for shard_count in [2, 3, 5] {
        let shards = union(&vec![shard(&[("a", i64::MAX as u64)]); shard_count]);
        for one_round in [false, true] {
            let question = TopQuestion { one_round, ..TopQuestion::exact(1) };
            let error = block_on(shardtop_query::top(&shards, &question)).unwrap_err();
            assert_eq!(error.kind, ErrorKind::Limit);
        }
    }
}
