//! `ingest --follow` counts each line once.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::harness::*;

const FOLLOW: &str = "ingest -s s --job tail --follow app.log";

/// A log whose lines are all different, so that one lost or doubled shows.
struct Log {
    cluster: Cluster,
    written: Vec<String>,
}

impl Log {
    fn new() -> Self {
        let mut log = Self { cluster: Cluster::new(2), written: Vec::new() };
        log.write("app.log");
        log
    }

    fn write(&mut self, name: &str) {
        let lines: Vec<_> = (0..50).map(|at| format!("line {}", self.written.len() + at)).collect();
        self.cluster.sandbox.append(name, &(lines.join("\n") + "\n"));
        self.written.extend(lines);
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.cluster.sandbox.path(from), self.cluster.sandbox.path(to)).unwrap();
    }

    fn copy_and_truncate(&self, to: &str) {
        fs::copy(self.cluster.sandbox.path("app.log"), self.cluster.sandbox.path(to)).unwrap();
        self.cluster.sandbox.write("app.log", "");
    }

    #[track_caller]
    fn is_counted(&self) {
        eventually(|| self.cluster.run("export -s s").stdout.lines().count() >= self.written.len());
        assert_eq!(self.cluster.run("export -s s").counts(), tally(&self.written));
    }
}

#[test]
fn lines_are_counted_once_through_rotation_and_an_outage() {
    let mut log = Log::new();
    let follower = log.cluster.spawn(FOLLOW);
    log.is_counted();

    log.write("app.log");
    log.rename("app.log", "app.log.1");
    log.write("app.log");
    log.is_counted();
    log.write("app.log.1");
    log.is_counted();

    log.write("app.log");
    log.copy_and_truncate("app.log.2");
    log.write("app.log");
    log.is_counted();

    log.cluster.coordinator.process.kill();
    log.write("app.log");
    log.cluster.sandbox.append("app.log", "half a");
    std::thread::sleep(std::time::Duration::from_millis(500));
    (0..2).for_each(|shard| log.cluster.restart_shard(shard));
    log.cluster.restart_coordinator();
    log.is_counted();
    log.cluster.sandbox.append("app.log", " line\n");
    log.written.push("half a line".into());
    log.is_counted();
    follower.signal("TERM");
    let outcome = follower.finish();
    assert!(outcome.status == Some(0) && !outcome.stderr.contains("not counted"), "{outcome:?}");
}

#[test]
fn rotations_while_it_is_down_lose_nothing() {
    let mut log = Log::new();
    let catch_up = |log: &Log| {
        let _follower = log.cluster.spawn(FOLLOW);
        log.is_counted();
    };
    catch_up(&log);
    log.write("app.log");
    catch_up(&log);

    log.write("app.log");
    log.rename("app.log", "app.log.2");
    log.write("app.log.1");
    log.write("app.log");
    catch_up(&log);

    log.write("app.log");
    let packed =
        zstd::encode_all(fs::File::open(log.cluster.sandbox.path("app.log")).unwrap(), 1).unwrap();
    log.cluster.sandbox.write("app.log.3.zst", packed);
    log.cluster.sandbox.write("app.log", "");
    (0..4).for_each(|_| log.write("app.log"));
    catch_up(&log);
    log.cluster.run(&format!("{FOLLOW} app.log.1")).fails(2, &["other files"]);
}

#[test]
fn a_gap_that_cannot_be_avoided_is_reported() {
    let mut log = Log::new();
    let follower = log.cluster.spawn(FOLLOW);
    log.is_counted();
    drop(follower);
    log.cluster.sandbox.write("app.log", "");
    log.write("app.log");
    let follower = log.cluster.spawn(FOLLOW);
    log.is_counted();
    follower.signal("INT");
    assert!(
        follower
            .finish()
            .stderr
            .contains("any lines after line 50 of the old file are not counted")
    );
}

#[test]
fn a_table_keeps_its_header_across_restarts_and_a_pipe_is_sent_as_it_comes() {
    let cluster = Cluster::new(1);
    cluster.sandbox.write("in.csv", "\u{feff}n;key\r\n1;a\r\n2;\"b\r\n");
    for (more, expected) in [("", "1\ta\n"), ("c\"\r\n3;a\r\n", "2\ta\n1\tb\\r\\nc\n")] {
        cluster.sandbox.append("in.csv", more);
        let _follower = cluster.spawn("ingest -s s --job j --follow -f key in.csv");
        eventually(|| cluster.run("export -s s").stdout == expected);
    }
    let ingest = format!("ingest -s piped --follow --server {}", cluster.coordinator.url);
    let mut follower =
        Process(Some(cluster.sandbox.command(&ingest).stdin(Stdio::piped()).spawn().unwrap()));
    for count in 1..=2 {
        follower.0.as_mut().unwrap().stdin.as_mut().unwrap().write_all(b"a\n").unwrap();
        eventually(|| cluster.run("export -s piped").stdout == format!("{count}\ta\n"));
    }
    follower.finish().ok();
}
