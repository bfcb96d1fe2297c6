//! Windows, labels, series and trends, on streams and on files alike.

use rand::prelude::*;
use serde_json::{Value, json};
use shardtop_core::time::{self, DAY, HOUR, MINUTE};

use crate::harness::*;

const COLUMNS: &str = "--format csv -f key --time time --weight n";

fn table(rows: &[(&str, &str, u64)]) -> String {
    rows.iter().fold("time,key,n\n".into(), |text, (time, key, count)| {
        format!("{text}{time},{key},{count}\n")
    })
}

#[test]
fn a_key_that_leads_on_no_day_can_lead_over_both() {
    let cluster = Cluster::new(2);
    cluster.put(0, COLUMNS, table(&[("2024-01-01", "A", 10), ("2024-01-01", "X", 9)]));
    cluster.put(0, COLUMNS, table(&[("2024-01-02", "B", 10), ("2024-01-02", "X", 9)]));
    assert_eq!(cluster.run("top -s s -k 1 --from 2024-01-01 --to 2024-01-03").ok(), "18\tX\n");
    assert_eq!(cluster.run("top -s s -k 1 --from 2024-01-02").ok(), "10\tB\n");
    assert_eq!(cluster.run("top -s s -k 1 --from 2024-01-02T01:00 --tz +01:00").ok(), "10\tB\n");

    let widened = cluster.run("top -s s -k 1 --from 2024-01-02T00:30 --to 2024-01-03 --json");
    assert!(widened.stderr.contains("widened"));
    let window = json!({"from": "2024-01-02T00:00:00Z", "to": "2024-01-03T00:00:00Z", "widened": true, "expired": false});
    assert_eq!(widened.json()["window"], window);
    assert!(
        cluster
            .run("top -s s --last 1h")
            .stderr
            .contains("the data runs from 2024-01-01T00:00:00Z to 2024-01-02T01:00:00Z")
    );

    let series = cluster.run("count -s s --key B --step 1d --from 2023-12-31 --to 2024-01-03").ok();
    assert_eq!(
        series,
        "2023-12-31T00:00:00Z\t0\tB\n2024-01-01T00:00:00Z\t0\tB\n2024-01-02T00:00:00Z\t10\tB\n"
    );
    cluster.run("count -s s --key B --step 10m").fails(2, &["kept by the hour"]);
}

#[test]
fn a_key_that_only_moved_between_shards_is_not_trending() {
    let cluster = Cluster::new(2);
    cluster.put(0, COLUMNS, table(&[("2024-01-03", "X", 100), ("2024-01-10", "new", 30)]));
    cluster.put(1, COLUMNS, table(&[("2024-01-03", "old", 30), ("2024-01-10", "X", 100)]));
    let answer =
        cluster.run("trending -s s --from 2024-01-08 --to 2024-01-15 --min-score 0 --json").json();
    assert_eq!(
        (buckets(&answer), &answer["buckets"][0]["baseline_count"]),
        (vec![("new", 30)], &json!(0))
    );
    assert!((answer["buckets"][0]["score"].as_f64().unwrap() - 60.0 * 2f64.ln()).abs() < 1e-9);
    assert_eq!(
        cluster.run("count -s s --key X --from 2024-01-01 --to 2024-01-08").ok(),
        "100\tX\n"
    );
    cluster
        .run("trending -s s --from 2024-01-01 --to 2024-01-08")
        .fails(2, &["baseline", "no events"]);
    cluster.run("trending -s s").fails(2, &["needs a window"]);
}

#[test]
fn a_window_that_reaches_into_expired_time_says_so() {
    let (cluster, now) = (Cluster::new(2), time::now());
    let [old, recent] = [now - 10 * DAY, now - HOUR].map(time::format);
    cluster.put(0, COLUMNS, table(&[(&old, "old", 5), (&recent, "new", 1)]));
    assert_eq!(cluster.run("top -s s").ok(), "5\told\n1\tnew\n");
    cluster.run("stream update s --retention 7d").ok();
    let outcome = cluster.run("top -s s --json");
    assert!(outcome.stderr.contains("expired"), "{outcome:?}");
    let answer = outcome.json();
    assert_eq!((buckets(&answer), &answer["window"]["expired"]), (vec![("new", 1)], &json!(true)));
    assert_eq!(cluster.run("top -s s --last 1d --json").json()["window"]["expired"], false);
    cluster.sandbox.write("late.csv", table(&[(&old, "late", 3)]));
    assert!(
        cluster.run(&format!("ingest -s s {COLUMNS} late.csv")).stderr.contains("3 was dropped")
    );
}

#[test]
fn watch_shows_new_writes() {
    use std::io::{BufRead, BufReader};
    let cluster = Cluster::new(1);
    cluster.put(0, "", "a\n");
    let mut watcher = cluster.spawn("top -s s --last 5m --watch");
    let mut lines = BufReader::new(watcher.0.as_mut().unwrap().stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "1\ta");
    cluster.put(0, "", "a\n");
    assert!(lines.take(60).any(|line| line.unwrap() == "2\ta"));
}

struct Event {
    time: i64,
    host: usize,
    key: String,
}

fn select(events: &[Event], from: i64, to: i64, hosts: impl Fn(usize) -> bool) -> Truth {
    tally(
        events
            .iter()
            .filter(|it| (from..to).contains(&it.time) && hosts(it.host))
            .map(|it| &it.key),
    )
}

fn brute_force_trends(window: &Truth, baseline: &Truth) -> Vec<(String, u64)> {
    let [n, m] = [window, baseline].map(|counts| counts.values().sum::<u64>() as f64);
    let mut trends = Vec::new();
    for (key, &count) in window.iter().filter(|(_, count)| **count >= 3) {
        let (x, y) = (count as f64, baseline.get(key).copied().unwrap_or(0) as f64);
        let term = |seen: f64, total: f64| {
            if seen == 0.0 { 0.0 } else { seen * (seen / (total * (x + y) / (n + m))).ln() }
        };
        trends
            .extend((x / n > y / m).then(|| (2.0 * (term(x, n) + term(y, m)), key.clone(), count)));
    }
    trends.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    trends
        .into_iter()
        .filter(|it| it.0 >= 2.0)
        .take(10)
        .map(|(_, key, count)| (key, count))
        .collect()
}

#[test]
fn random_questions_equal_brute_force_on_a_stream_and_on_its_file() {
    let (mut cluster, mut random, now) = (Cluster::new(3), StdRng::seed_from_u64(5), time::now());
    let random_time = |random: &mut StdRng| {
        let width = *[1, MINUTE, HOUR].choose(random).unwrap();
        time::floor(now - random.random_range(0..4 * DAY), width) - random.random_range(0..2)
    };
    let event = |_| {
        let key = format!("k{}", random.random_range(0..300).min(random.random_range(0..300)));
        Event { time: random_time(&mut random), host: random.random_range(0..6), key }
    };
    let events: Vec<Event> = (0..9000).map(event).collect();
    let csv = |events: &[Event]| {
        events.iter().fold("t,host,key\n".to_owned(), |text, it| {
            text + &format!("{},{},{}\n", it.time, it.host, it.key)
        })
    };
    events.chunks(3000).enumerate().for_each(|(shard, part)| {
        cluster.put(shard, "--format csv -f key --time t --label host", csv(part))
    });
    cluster.sandbox.write("in.csv", csv(&events));
    let edges = |window: &Value| {
        ["from", "to"].map(|side| {
            time::parse(window[side].as_str().unwrap(), &jiff::tz::TimeZone::UTC).unwrap()
        })
    };

    for round in 0..24 {
        if round == 12 {
            cluster.run("stream update s --keep-minutes 3h").ok();
            cluster.stop_shard(0);
            (0..2).for_each(|shard| cluster.restart_shard(shard));
        }
        let [a, b] = [0; 2].map(|_| random_time(&mut random).max(now - 3 * DAY));
        let (from, to, host) = (a.min(b), a.max(b) + 1, random.random_range(0..6));
        for subject in ["-s s", "-f key --time t in.csv"] {
            let ask = |args: &str| {
                cluster.run(&format!("{args} {subject} --from {from} --to {to} --json")).json()
            };
            let answer =
                ask(&format!("top --where host!={host} --match 1 --exclude 2$ --min-count 2"));
            let [start, end] = edges(&answer["window"]);
            assert!(if subject == "-s s" {
                start <= from && to <= end
            } else {
                [start, end] == [from, to]
            });
            let mut truth = select(&events, start, end, |it| it != host);
            truth.retain(|key, count| key.contains('1') && !key.ends_with('2') && *count >= 2);
            assert_eq!(buckets(&answer), true_top(&truth, 10));

            let answer = ask("top -k 3 --by host");
            let [start, end] = edges(&answer["window"]);
            assert_eq!(
                answer["total"],
                select(&events, start, end, |_| true).values().sum::<u64>()
            );
            for group in answer["groups"].as_array().unwrap() {
                assert_eq!(
                    buckets(group),
                    true_top(
                        &select(&events, start, end, |it| group["value"].as_str().unwrap().parse()
                            == Ok(it)),
                        3
                    )
                );
            }

            let answer = ask("top --one-round --shard-size 10");
            let [start, end] = edges(&answer["window"]);
            let truth = select(&events, start, end, |_| true);
            for (bucket, (key, lower)) in
                answer["buckets"].as_array().unwrap().iter().zip(buckets(&answer))
            {
                assert!((lower..=bucket["upper_bound"].as_u64().unwrap()).contains(&truth[key]));
            }

            let answer = ask("trending --baseline 20h --min-score 2");
            let [window, baseline] = ["window", "baseline"]
                .map(|name| edges(&answer[name]))
                .map(|[from, to]| select(&events, from, to, |_| true));
            assert!(
                buckets(&answer)
                    .into_iter()
                    .map(|(key, count)| (key.into(), count))
                    .eq(brute_force_trends(&window, &baseline))
            );
        }
    }
}
