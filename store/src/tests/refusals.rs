use shardtop_core::model::change::Delete;
use shardtop_core::model::{BatchId, Definition, Group};
use shardtop_core::{ErrorKind, time};

use super::*;

fn labelled(hosts: std::ops::Range<u32>) -> Batch {
    let group = |label_set| Group { label_set, ..batch([("k", 1)]).groups.remove(0) };
    Batch {
        groups: (1..=hosts.len() as u32).map(group).collect(),
        label_sets: hosts.map(|host| [("host", host.to_string())].into_iter().collect()).collect(),
    }
}

#[test]
fn a_refused_batch_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let mut from_the_future = batch([("k", 1)]);
    from_the_future.groups[0].time = Some(time::now() + 2 * time::DAY);
    assert!(write(&store, from_the_future.clone()).is_err() && store.streams().is_empty());

    write(&store, labelled(0..9_999)).unwrap();
    let before = (everything(&store), store.streams());
    for (refused, cause) in [
        (labelled(9_998..10_002), "limit of 10000"),
        (batch([("k", i64::MAX as u64)]), "2^63"),
        (batch([("a".into(), 1), ("x".repeat(65_537), 1)]), "64 KiB"),
        (from_the_future, "in the future"),
    ] {
        let error = write(&store, refused).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    assert_eq!((everything(&store), store.streams()), before);
    drop(store);
    let store = open(folder.path());
    assert_eq!((everything(&store), store.streams()), before);
}

#[test]
fn a_repeat_counts_once_across_restarts_and_flushes() {
    let folder = tempfile::tempdir().unwrap();
    let id = Some(BatchId { producer: "p".into(), sequence: 4, ..BatchId::default() });
    let change = Kind::Write(Write { batch: Some(batch([("k", 3)])), id, definition: None });
    for round in 0..4 {
        let store = open(folder.path());
        assert_eq!(commit(&store, change.clone()).unwrap().duplicate, round > 0);
        assert_eq!(everything(&store), Ok([(b"k".to_vec(), 3)].into()));
        if round == 2 {
            settle(&store);
        }
    }
}

#[test]
fn a_stream_keeps_its_first_definition() {
    let store = Store::temporary(1 << 20).unwrap();
    let defined = |text: &str| {
        let definition = Some(Definition { text: text.into(), ..Definition::default() });
        commit(&store, Kind::Write(Write { batch: Some(batch([("k", 1)])), id: None, definition }))
    };
    defined("--field path").unwrap();
    assert_eq!(defined("--field path --weight bytes").unwrap_err().kind, ErrorKind::Taken);
    defined("--field path").unwrap();
}

#[test]
fn a_deleted_stream_leaves_the_disk_and_its_name_starts_afresh() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    write(&store, batch([("old", 1)])).unwrap();
    settle(&store);
    write(&store, batch([("old", 1)])).unwrap();
    commit(&store, Kind::Delete(Delete {})).unwrap();
    settle(&store);
    assert_eq!(store.usage().segments, 0);
    write(&store, batch([("new", 1)])).unwrap();
    drop(store);
    assert_eq!(everything(&open(folder.path())), Ok([(b"new".to_vec(), 1)].into()));
}
