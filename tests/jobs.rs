//! An ingest that stops can be finished, and counts nothing twice.

use std::io::Write;
use std::process::Stdio;

use crate::harness::*;

fn total(cluster: &Cluster) -> u64 {
    let outcome = cluster.run("stream list --json").json();
    outcome["streams"][0]["total"].as_u64().unwrap_or(0)
}

#[test]
fn a_job_that_was_killed_is_finished_by_running_it_again() {
    let mut cluster = Cluster::new(3);
    let lines = zipf_lines(1, 1_500_000, 100_000);
    cluster.sandbox.write("in.txt", &lines);
    let ingest = format!("ingest -s s --job nightly --server {}", cluster.coordinator.url);
    let mut first =
        Process(Some(cluster.sandbox.command(&ingest).stdin(Stdio::piped()).spawn().unwrap()));
    first
        .0
        .as_mut()
        .unwrap()
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&lines.as_bytes()[..20 << 20])
        .unwrap();
    eventually(|| total(&cluster) > 0);
    first.kill();
    (0..3).for_each(|shard| cluster.restart_shard(shard));

    cluster.sandbox.write("other.txt", lines.replacen("page", "Page", 1));
    cluster.run("ingest -s s --job nightly other.txt").fails(2, &["other input"]);
    assert!(total(&cluster) < 1_500_000);
    for _ in 0..2 {
        cluster.run("ingest -s s --job nightly in.txt").ok();
        assert_eq!(cluster.run("export -s s").counts(), tally(lines.lines()));
    }
    cluster.sandbox.append("in.txt", "one more\n");
    cluster.run("ingest -s s --job nightly in.txt").fails(2, &["other input"]);
    assert_eq!(total(&cluster), 1_500_000);
}

#[test]
fn an_ingest_without_a_job_says_how_to_finish() {
    let cluster = Cluster::new(2);
    let [before, after] = [1, 2].map(|seed| zipf_lines(seed, 400_000, 1000));
    cluster.sandbox.write("in.txt", [before.as_bytes(), b"\xff\n", after.as_bytes()].concat());
    let stopped =
        cluster.run("ingest -s s in.txt").fails(2, &["line 400001", "was counted", "--job run-"]);
    let counted = stopped.stderr.split("a weight of ").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(counted.replace(',', "").parse(), Ok(total(&cluster)));
    let job = stopped.stderr.split_whitespace().last().unwrap();
    cluster.run(&format!("ingest -s s --skip-bad --job {job} in.txt")).ok();
    assert_eq!(cluster.run("export -s s").counts(), tally(before.lines().chain(after.lines())));
}

#[test]
fn two_runs_of_a_job_at_once_count_it_once() {
    let cluster = Cluster::new(3);
    let lines = zipf_lines(1, 1_500_000, 1000);
    cluster.sandbox.write("in.txt", &lines);
    let runs = [0; 3].map(|_| cluster.spawn("ingest -s s --job j in.txt"));
    for outcome in runs.map(Process::finish) {
        assert!(outcome.status == Some(0) || outcome.stderr.contains("taken over"), "{outcome:?}");
    }
    cluster.run("ingest -s s --job j in.txt").ok();
    assert_eq!(cluster.run("export -s s").counts(), tally(lines.lines()));
}

#[test]
fn a_job_that_has_lost_a_shard_is_not_taken_for_finished() {
    let mut cluster = Cluster::new(2);
    cluster.sandbox.write("in.txt", zipf_lines(1, 2_000_000, 1000));
    cluster.run("backup before").ok();
    cluster.run("ingest -s s --job j in.txt").ok();
    cluster.shards[0].process.kill();
    std::fs::remove_dir_all(cluster.sandbox.path("0")).unwrap();
    cluster.sandbox.run("restore before/shard-0 --data 0").ok();
    cluster.restart_shard(0);
    cluster.run("ingest -s s --job j in.txt").fails(1, &["restored"]);
}
