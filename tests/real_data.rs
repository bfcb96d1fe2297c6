//! Real inputs with answers known from brute force. SHARDTOP_TEST_DATA names their folder.

use serde_json::{Value, json};

use crate::harness::*;

const PARTS: [&str; 5] = ["vol1", "vol2", "vol3", "vol4", "epilogue"];

fn war_and_peace() -> [String; 5] {
    PARTS.map(|part| test_data(&format!("war-and-peace/{part}.txt")))
}

fn only_in<'a>(answer: &'a Value, other: &Value) -> Vec<(&'a str, u64)> {
    buckets(answer)
        .into_iter()
        .filter(|(key, _)| buckets(other).iter().all(|it| it.0 != *key))
        .collect()
}

#[test]
#[ignore = "needs SHARDTOP_TEST_DATA"]
fn war_and_peace_on_five_shards_and_in_five_files() {
    let (cluster, files) = (Cluster::new(5), war_and_peace());
    for (shard, file) in cluster.shards.iter().zip(&files) {
        cluster.sandbox.run(&format!("ingest -s s --words {file} --server {}", shard.url)).ok();
    }
    let truth = cluster.run("export -s s").counts();
    assert_eq!((truth.values().sum::<u64>(), truth.len()), (452_511, 51_266));
    assert_eq!(true_top(&truth, 3), [("и", 21083), ("в", 10903), ("не", 8511)]);
    assert_eq!(true_top(&truth, 20)[17..], [("сказал", 2001), ("так", 1978), ("по", 1921)]);
    for subject in ["-s s".into(), format!("--words {}", files.join(" "))] {
        for (flags, k, error, lost, instead) in [
            (
                "--shard-size 20",
                20,
                2060,
                &[("так", 1978), ("по", 1921)][..],
                &[("за", 1018), ("из", 884)][..],
            ),
            ("", 20, 1035, &[], &[]),
            ("", 100, 312, &[("ежели", 473), ("граф", 464)], &[("может", 457), ("раз", 451)]),
        ] {
            let [exact, guess] = ["", "--one-round"].map(|mode| {
                cluster.run(&format!("top -k {k} {flags} {mode} {subject} --json")).json()
            });
            assert_eq!(buckets(&exact), true_top(&truth, k));
            assert_eq!(guess["doc_count_error_upper_bound"], error);
            assert_eq!(
                (only_in(&exact, &guess), only_in(&guess, &exact)),
                (lost.into(), instead.into())
            );
            assert!(error != 1035 || buckets(&guess).contains(&("сказал", 1938)));
            let [all, first] = [&exact, &guess].map(|it| it["entries_sent"].as_u64().unwrap());
            println!("k {k} {flags}: {} rounds, {all} entries against {first}", exact["rounds"]);
            assert!(
                exact["rounds"].as_u64().unwrap() <= 3 && (!flags.is_empty() || all < 2 * first)
            );
        }
    }
}

#[test]
#[ignore = "needs SHARDTOP_TEST_DATA"]
fn the_access_log_and_the_edits_from_the_file_and_through_a_stream() {
    let cluster = Cluster::new(2);
    let jar = "/files/logstash/logstash-1.3.2-monolithic.jar";
    let cases = [
        (
            "access.log",
            "-f path",
            &[("/favicon.ico", 807), ("/", 575), ("/style2.css", 546)][..],
            0,
        ),
        ("access.log", "-f path --where status=404", &[(jar, 61)], 0),
        ("wikipedia-edits.jsonl", "-f country", &[("US", 106), ("GB", 54), ("RU", 44)], 7082),
        ("wikipedia-edits.jsonl", "-f page.namespace", &[("Main", 6317)], 0),
        ("wikipedia-edits.jsonl", "-f channel --weight added", &[("#en.wikipedia", 529_575)], 0),
    ];
    for (stream, (file, flags, expected, missing)) in cases.into_iter().enumerate() {
        let input = format!("{flags} {}", test_data(file));
        cluster.run(&format!("ingest -s {stream} {input}")).ok();
        for subject in [format!("-s {stream}"), input] {
            let answer = cluster.run(&format!("top -k {} {subject} --json", expected.len())).json();
            assert_eq!((buckets(&answer), &answer["missing"]), (expected.into(), &json!(missing)));
            assert!(stream != 0 || answer["total"] == 10_000);
        }
    }
    cluster.run(&format!("ingest -s s -f path --label status {}", test_data("access.log"))).ok();
    assert_eq!(cluster.run("top -s s -k 1 --where status=404").ok(), format!("61\t{jar}\n"));
}

#[test]
#[ignore = "needs SHARDTOP_TEST_DATA"]
fn every_csv_spectrum_file_reads_right() {
    let (sandbox, folder) = (Sandbox::new(), test_data("csv-spectrum"));
    let names: Vec<_> =
        std::fs::read_dir(format!("{folder}/csvs")).unwrap().map(|it| it.unwrap().path()).collect();
    assert_eq!(names.len(), 11);
    for file in names {
        let expected =
            std::fs::read(format!("{folder}/json/{}.json", file.file_stem().unwrap().display()))
                .unwrap();
        let rows: Vec<std::collections::BTreeMap<String, String>> =
            serde_json::from_slice(&expected).unwrap();
        for column in rows[0].keys() {
            let answer = sandbox.run(&format!("top -f {column} --json {}", file.display())).json();
            let values = rows.iter().map(|row| &row[column]).filter(|value| !value.is_empty());
            assert_eq!(buckets(&answer), true_top(&tally(values), 10), "{file:?}");
        }
    }
}

#[test]
#[ignore = "needs SHARDTOP_TEST_DATA"]
fn the_headlines_trend_from_the_file_and_from_three_shards() {
    let mut cluster = Cluster::new(3);
    let flags = "--format csv -f title --words --time created_at";
    deal_rows(&cluster, flags, &test_data("headlines.csv"));
    cluster.stop_shard(0);
    assert!(cluster.sandbox.path("0").read_dir().unwrap().count() <= 5);
    cluster.restart_shard(0);
    for subject in ["-s s".into(), format!("{flags} {}", test_data("headlines.csv"))] {
        for (window, expected) in [
            ("--from 2016-06-23 --to 2016-06-30", "16\t1\t46.3\tbrexit\n10\t2\t23.5\teu\n"),
            ("--from 2016-03-09 --to 2016-03-16", "10\t0\t33.5\talphago\n7\t0\t23.4\tsedol\n"),
        ] {
            assert_eq!(
                cluster.run(&format!("trending -k 2 {window} --baseline 28d {subject}")).ok(),
                expected
            );
        }
    }
    let phrases =
        format!("-f title --ngrams 1..2 --time created_at {}", test_data("headlines.csv"));
    cluster.run(&format!("ingest -s phrases {phrases}")).ok();
    for subject in ["-s phrases", &phrases] {
        let answer = cluster
            .run(&format!(
                "trending --from 2016-03-09 --to 2016-03-16 --baseline 28d --json {subject}"
            ))
            .json();
        assert_eq!(
            [0, 1].map(|length| buckets(&answer["groups"][length])[0].0),
            ["alphago", "lee sedol"]
        );
    }
}

#[test]
#[ignore = "needs SHARDTOP_TEST_DATA"]
fn the_earthquakes_from_the_file_and_from_three_shards() {
    let (cluster, file) = (Cluster::new(3), test_data("earthquakes.csv"));
    deal_rows(&cluster, "--format csv --records --time time", &file);
    let nearest = "us70007qp2 us20006fsr us100044km us7000m1fq us7000lt02 us7000lu3e us7000lt1i us7000lsze us7000lt0j us7000lszy";
    for subject in ["-s s", &file] {
        let hits = |flags: &str| {
            cluster.run(&format!("best {flags} {subject} --json")).json()["hits"]
                .as_array()
                .unwrap()
                .clone()
        };
        let near = hits("--near 43.238,76.945");
        assert!(near.iter().map(|hit| &hit["record"]["id"]).eq(nearest.split(' ')));
        assert_eq!(
            [0, 9].map(|at| format!("{:.1}", near[at]["score"].as_f64().unwrap())),
            ["248.0", "265.8"]
        );
        let strongest = hits("--score mag");
        assert!(
            strongest
                .iter()
                .map(|hit| &hit["score"])
                .eq([8.8, 8.3, 8.2, 8.2, 8.2, 8.1, 8.1, 8.0, 7.9, 7.9])
        );
        assert_eq!(strongest[0]["record"]["id"], "us6000qw60");
    }
}

#[test]
#[ignore = "needs SHARDTOP_TEST_DATA"]
fn two_volumes_share_a_quarter_of_their_words() {
    let [first, second, ..] = war_and_peace();
    let jaccard =
        &Sandbox::new().run(&format!("compare --words --json {first} {second}")).json()["jaccard"];
    assert!(
        (jaccard["lower"].as_f64().unwrap()..jaccard["upper"].as_f64().unwrap()).contains(&0.2645),
        "{jaccard}"
    );
}

/// Gives each shard the header and every third row.
fn deal_rows(cluster: &Cluster, flags: &str, file: &str) {
    let text = std::fs::read_to_string(file).unwrap();
    for shard in 0..3 {
        let rows = text.lines().enumerate().filter(|(at, _)| *at == 0 || at % 3 == shard);
        cluster.put(shard, flags, rows.map(|(_, row)| format!("{row}\n")).collect::<String>());
    }
}
