//! Making, changing and deleting streams.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_stream_is_created_updated_and_deleted_on_every_shard() {
    let mut cluster = Cluster::new(2);
    for _ in 0..2 {
        cluster.run("stream create s --retention 30d").ok();
    }
    cluster.run("stream create s").fails(2, &["other settings"]);
    cluster.run("stream update other --retention 1d").fails(2, &["no stream"]);
    assert_eq!(cluster.run("top -s s").ok(), "");
    cluster.run("stream update s --keep-minutes 2h").ok();
    cluster.put(1, "--format csv -f k --label host", "k,host\na,x\n");
    (0..2).for_each(|shard| cluster.restart_shard(shard));
    let listed = &cluster.run("stream list --json").json()["streams"][0];
    let expected = json!({"name": "s", "total": 1, "retention": "30d", "keep_minutes": "2h", "definition": "--field k", "labels": ["host"]});
    expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&listed[name], value));

    cluster.run("stream delete s").ok();
    (0..2).for_each(|shard| cluster.restart_shard(shard));
    cluster.run("top -s s").fails(2, &["no stream"]);
    assert_eq!(cluster.run("stream list").ok(), "");
}

#[test]
fn bytes_are_never_added_to_hits() {
    let cluster = Cluster::new(2);
    cluster.sandbox.write("in.csv", "Path,bytes\n/a,500\n");
    cluster.sandbox.write("in.jsonl", "{\"path\": \"/a\"}\n");
    // A misspelt name must not bind the stream.
    cluster.run("ingest -s s -f paht in.csv").fails(2, &["no field"]);
    cluster.run("ingest -s s -f paht in.jsonl").fails(2, &["no field"]);
    cluster.run("ingest -s s -f Path in.csv").ok();
    cluster
        .run("ingest -s s -f path --weight bytes in.csv")
        .fails(2, &["holds `--field path`", "--weight bytes"]);
    cluster.run("ingest -s s -f path in.jsonl").ok();
    assert_eq!(cluster.run("top -s s").ok(), "2\t/a\n");
}

#[test]
fn shards_that_were_fed_different_things_are_not_merged() {
    let cluster = Cluster::new(2);
    cluster.put(0, "", "a\n");
    cluster.put(1, "--words", "a\n");
    cluster.run("top -s s").fails(1, &["disagree", &cluster.shards[1].url]);
}
