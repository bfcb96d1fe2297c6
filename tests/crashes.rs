//! Nothing that was acknowledged is lost, and nothing is counted twice.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rand::prelude::*;
use shardtop_client::v1::{Event, WriteRequest};
use shardtop_client::{Client, ErrorKind};

use crate::harness::*;

/// Set SHARDTOP_TEST_KILLS for a longer run.
#[tokio::test(flavor = "multi_thread")]
async fn kills_at_random_moments_leave_the_counts_exact() {
    let kills = std::env::var("SHARDTOP_TEST_KILLS").map_or(25, |kills| kills.parse().unwrap());
    // So little memory keeps each shard flushing and merging nearly all the time.
    let mut cluster = Cluster::with_flags(2, "--memory 1MiB");
    let mut writer = Client::new(&cluster.coordinator.url).unwrap().writer("s").await.unwrap();
    let stop = Arc::new(AtomicBool::new(false));
    let is_stopped = stop.clone();
    let writing = tokio::spawn(async move {
        let (mut random, mut truth) = (StdRng::seed_from_u64(1), Truth::new());
        while !is_stopped.load(Relaxed) {
            for _ in 0..random.random_range(1..8000) {
                let (key, weight) =
                    (format!("key {}", random.random_range(0..300_000)), random.random_range(1..9));
                writer.add(&key, weight).await.unwrap();
                *truth.entry(key).or_default() += weight;
            }
            writer.flush().await.unwrap();
        }
        truth
    });
    let (mut random, mut unfinished_segments) = (StdRng::seed_from_u64(2), 0);
    for kill in 0..kills {
        tokio::time::sleep(Duration::from_millis(random.random_range(0..250))).await;
        let at = random.random_range(0..2);
        cluster.shards[at].process.kill();
        let segments = |cluster: &Cluster| {
            let names = cluster
                .sandbox
                .path(&at.to_string())
                .read_dir()
                .unwrap()
                .map(|it| it.unwrap().path());
            names.filter(|it| it.extension().is_some_and(|it| it == "seg")).collect::<Vec<_>>()
        };
        let left_behind = segments(&cluster);
        cluster.restart_shard(at);
        unfinished_segments += usize::from(left_behind.iter().any(|path| !path.exists()));
        if kill % 8 == 7 {
            cluster.restart_coordinator();
        }
    }
    stop.store(true, Relaxed);
    let truth = writing.await.unwrap();
    println!(
        "{kills} kills, {unfinished_segments} in a flush or a merge; weight {}",
        truth.values().sum::<u64>()
    );
    assert!(cluster.run("export -s s").counts() == truth);
}

#[tokio::test]
async fn a_write_that_is_sent_again_after_a_kill_counts_once() {
    let mut cluster = Cluster::new(3);
    let request = |key: &str| WriteRequest {
        stream: "s".into(),
        events: vec![Event { key: key.into(), ..Default::default() }],
        idempotency_key: "order-1".into(),
        ..Default::default()
    };
    assert!(
        !Client::new(&cluster.coordinator.url)
            .unwrap()
            .write(request("a"))
            .await
            .unwrap()
            .duplicate
    );
    (0..3).for_each(|shard| cluster.restart_shard(shard));
    let other = cluster.sandbox.server(&coordinator_of(cluster.shards.iter().rev()));
    let client = Client::new(&other.url).unwrap();
    assert!(client.write(request("a")).await.unwrap().duplicate);
    assert_eq!(client.write(request("b")).await.unwrap_err().kind, ErrorKind::Taken);
    assert_eq!(cluster.run("export -s s").ok(), "1\ta\n");
}

#[test]
fn after_a_failed_write_a_shard_answers_but_takes_no_more() {
    let sandbox = Sandbox::new();
    // A limit on the size of files fails a write as a full disk does.
    let mut limited = Command::new("sh");
    let shard = format!(
        "trap '' XFSZ; ulimit -f 200; exec {BINARY} shard --data d --listen {}",
        free_address()
    );
    limited.args(["-c", &shard]).current_dir(sandbox.path(""));
    let mut shard = Server::start(limited);
    let run =
        |args: &str, input: &str, url: &str| sandbox.pipe(&format!("{args} --server {url}"), input);
    run("ingest -s s", "kept\n", &shard.url).ok();
    run("ingest -s s --retry-for 100ms", &zipf_lines(1, 50_000, 1_000_000), &shard.url)
        .fails(1, &[".log", "no writes"]);
    run("ingest -s s", "refused\n", &shard.url).fails(1, &["no writes"]);
    assert_eq!(run("export -s s", "", &shard.url).ok(), "1\tkept\n");
    assert!(run("status", "", &shard.url).fails(1, &[]).stdout.contains("read-only"));
    shard.process.kill();
    let shard = sandbox.server("shard --data d");
    run("ingest -s s", "kept\n", &shard.url).ok();
    assert_eq!(run("export -s s", "", &shard.url).ok(), "2\tkept\n");
}

#[test]
fn a_clean_stop_leaves_nothing_to_replay_and_damage_is_never_served() {
    let sandbox = Sandbox::new();
    let lines = zipf_lines(1, 20_000, 100_000);
    let server = sandbox.server("serve --data d");
    sandbox.run("serve --data d --listen 127.0.0.1:0").fails(1, &["in use"]);
    sandbox.pipe(&format!("ingest -s s --server {}", server.url), &lines).ok();
    server.process.signal("TERM");
    server.process.finish().ok();
    assert_eq!(sandbox.path("d/shard-0/0000000002.log").metadata().unwrap().len(), 0);

    let segment = "d/shard-0/0000000001.seg";
    let mut bytes = std::fs::read(sandbox.path(segment)).unwrap();
    bytes[100] ^= 1;
    sandbox.write(segment, bytes);
    let server = sandbox.server("serve --data d");
    sandbox.run(&format!("export -s s --server {}", server.url)).fails(1, &[segment, "damaged"]);
}

#[test]
fn a_backup_of_a_busy_cluster_holds_whole_batches_and_all_that_was_acknowledged() {
    let cluster = Cluster::with_flags(2, "--memory 2MiB");
    let lines = zipf_lines(1, 100_000, 1_000_000);
    cluster.put(0, "", &lines);
    cluster.put(1, "", &lines);
    cluster.sandbox.write("more.txt", zipf_lines(2, 1_000_000, 1_000_000));
    let ingest = cluster.spawn("ingest -s more --job j more.txt");
    cluster.run("backup copy").ok();
    ingest.finish().ok();
    cluster.run("backup copy").fails(2, &["not empty"]);
    cluster.sandbox.run("restore copy --data restored").ok();

    let server = cluster.sandbox.server("serve --data restored");
    let run = |args: &str| cluster.sandbox.run(&format!("{args} --server {}", server.url));
    assert_eq!(run("export -s s").counts(), tally(lines.lines().chain(lines.lines())));
    assert_eq!(run("status --json").json()["shards"].as_array().unwrap().len(), 2);
}
