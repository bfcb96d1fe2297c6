//! What is wrong gets a clear error with the right code, and changes nothing.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use shardtop_client::v1::shard_top_client::ShardTopClient;
use shardtop_client::v1::{Event, Scope, TopRequest, WriteRequest};
use shardtop_client::{Client, ErrorKind};
use shardtop_core::{Batch, Counts};
use tonic::Code;

use crate::harness::*;

#[test]
fn the_command_line_names_what_is_wrong() {
    let cluster = Cluster::new(1);
    cluster.put(0, "", "a\n");
    cluster.sandbox.write("long.txt", format!("short\n{}\n", "x".repeat(65_537)));
    for (args, causes) in [
        ("top -s s -k 0", &["k must be from 1 to 100000"][..]),
        ("top -s s -k 100001", &["100001"]),
        ("top -s s --shard-size 0", &["shard size"]),
        ("top -s nothing", &["no stream \"nothing\""]),
        ("top -s ../x", &["not a valid stream name"]),
        ("ingest -s ../x long.txt", &["not a valid stream name"]),
        ("top -s s --where host=a", &["no label \"host\""]),
        ("top -s s --by host", &["no label \"host\""]),
        ("top -s s --words", &["for files"]),
        ("top -s s --match (", &["regular expression"]),
        ("top -s s --from 2024-02-01 --to 2024-01-01", &["start before it ends"]),
        ("top absent.txt", &["absent.txt", "No such file"]),
        ("top .", &["is a folder"]),
        ("top long.txt", &["long.txt, line 2", "64 KiB"]),
        ("ingest -s s long.txt", &["long.txt, line 2", "64 KiB", "a weight of 0 was counted"]),
        ("ingest -s s long.txt absent.txt", &["absent.txt"]),
    ] {
        assert_eq!(cluster.run(args).fails(2, causes).stdout, "", "{args}");
    }
    assert_eq!(cluster.run("export -s s").ok(), "1\ta\n");
}

#[test]
fn a_server_that_is_down_is_named() {
    let mut cluster = Cluster::new(1);
    cluster.sandbox.write("in.txt", "a\n");
    cluster.coordinator.process.kill();
    for args in ["top -s s", "ingest -s s in.txt", "status"] {
        cluster.run(args).fails(1, &[&cluster.coordinator.url, "no answer"]);
    }
}

#[test]
fn a_record_with_no_end_is_refused_long_before_it_is_all_read() {
    let mut child =
        Sandbox::new().command("top").current_dir("/").stdin(Stdio::piped()).spawn().unwrap();
    let (mut stdin, megabyte) = (child.stdin.take().unwrap(), vec![b'x'; 1 << 20]);
    let taken = (0..2048).take_while(|_| stdin.write_all(&megabyte).is_ok()).count();
    assert!(taken <= 18, "{taken} MiB were read");
    Outcome::of(child).fails(2, &["line 1", "16 MiB"]);
}

#[tokio::test]
async fn calls_get_the_fitting_code() {
    let cluster = Cluster::new(2);
    cluster.put(0, "", "a\n");
    let mut grpc = ShardTopClient::new(
        shardtop_proto::transport::remote(&cluster.coordinator.url, &Default::default()).unwrap(),
    );
    for (stream, k, code) in [
        ("s", 0, Code::InvalidArgument),
        ("s", 100_001, Code::InvalidArgument),
        ("other", 1, Code::NotFound),
    ] {
        let request =
            TopRequest { scope: Some(Scope::of(stream)), k: Some(k), ..Default::default() };
        assert_eq!(grpc.top(request).await.unwrap_err().code(), code);
    }
    let event =
        |key: &str, weight| Event { key: key.into(), weight: Some(weight), ..Default::default() };
    let events = |second| WriteRequest {
        stream: "new".into(),
        events: vec![event("fine", 1), second],
        ..Default::default()
    };
    let malformed = Batch::of(Counts { keys: b"abc"[..].into(), numbers: b"\x09\x01"[..].into() });
    for (request, code, cause) in [
        (events(event(&"x".repeat(65_537), 1)), Code::InvalidArgument, "64 KiB"),
        (events(event("k", -1)), Code::InvalidArgument, "event 2: the weight -1 is negative"),
        (events(event("k", i64::MAX)), Code::OutOfRange, "2^63"),
        (
            events(Event { time: "soon".into(), ..event("k", 1) }),
            Code::InvalidArgument,
            "not a time",
        ),
        (
            events(Event { time: "2999-01-01".into(), ..event("k", 1) }),
            Code::InvalidArgument,
            "future",
        ),
        (events(event(&"x".repeat(65 << 20), 1)), Code::OutOfRange, "67108864"),
        (
            WriteRequest { stream: "new".into(), batch: Some(malformed), ..Default::default() },
            Code::InvalidArgument,
            "malformed",
        ),
    ] {
        let status = grpc.write(request).await.unwrap_err();
        assert!(status.code() == code && status.message().contains(cause), "{status:?}");
    }
    cluster.run("top -s new").fails(2, &["no stream"]);
}

#[tokio::test]
async fn a_deadline_ends_a_call_to_a_server_that_hangs() {
    let cluster = Cluster::new(1);
    cluster.coordinator.process.signal("STOP");
    let client =
        Client::new(&cluster.coordinator.url).unwrap().with_deadline(Duration::from_millis(200));
    assert_eq!(client.status(Default::default()).await.unwrap_err().kind, ErrorKind::Timeout);
}
