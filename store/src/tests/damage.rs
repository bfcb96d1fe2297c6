use std::fs;

use shardtop_core::ErrorKind;

use super::*;

/// A segment with two batches, and a log with three. Returns the counts after each of the five.
fn fill(path: &Path) -> Vec<Truth> {
    let store = open(path);
    let mut states = Vec::new();
    for round in 0..5 {
        write(&store, batch((0..12).map(|key| (format!("key{}", key + round * 5), 1)))).unwrap();
        states.push(everything(&store).unwrap());
        if round == 1 {
            settle(&store);
        }
    }
    states
}

fn files(path: &Path) -> BTreeMap<String, Vec<u8>> {
    let names =
        fs::read_dir(path).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| name != "LOCK")
        .map(|name| (name.clone(), fs::read(path.join(name)).unwrap()))
        .collect()
}

/// Opens a copy of the folder in which one file has other content, or is missing.
fn open_changed(
    files: &BTreeMap<String, Vec<u8>>,
    name: &str,
    content: Option<&[u8]>,
) -> Result<Truth> {
    let copy = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(copy.path().join(name), bytes).unwrap());
    match content {
        Some(bytes) => fs::write(copy.path().join(name), bytes).unwrap(),
        None => fs::remove_file(copy.path().join(name)).unwrap(),
    }
    let outcome = Store::open(copy.path(), 1 << 20).and_then(|store| everything(&store));
    if let Err(error) = &outcome {
        assert!(error.message.contains(name), "{error}");
    }
    outcome
}

#[test]
fn a_flipped_byte_is_named_or_harmless() {
    let folder = tempfile::tempdir().unwrap();
    let (states, files) = (fill(folder.path()), files(folder.path()));
    assert_eq!(files.len(), 3);
    for (name, bytes) in &files {
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            if let Ok(counts) = open_changed(&files, name, Some(&flipped)) {
                assert!(name.ends_with(".log") && at >= bytes.len() - 16, "{name} at {at}");
                assert_eq!(Some(&counts), states.last());
            }
        }
    }
}

#[test]
fn a_log_that_is_cut_keeps_whole_batches_and_any_other_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (states, files) = (fill(folder.path()), files(folder.path()));
    for (name, bytes) in &files {
        assert_eq!(open_changed(&files, name, None).unwrap_err().kind, ErrorKind::Damaged);
        for len in (0..bytes.len()).step_by(3) {
            match open_changed(&files, name, Some(&bytes[..len])) {
                Ok(counts) => assert!(name.ends_with(".log") && states[1..].contains(&counts)),
                Err(error) => assert!(!name.ends_with(".log") && error.kind == ErrorKind::Damaged),
            }
        }
    }
}

#[test]
fn writing_goes_on_after_a_torn_tail() {
    let folder = tempfile::tempdir().unwrap();
    let mut truth = fill(folder.path()).pop().unwrap();
    let (name, mut log) =
        files(folder.path()).into_iter().find(|it| it.0.ends_with(".log")).unwrap();
    // A stale copy of earlier frames, seals and all, must not be replayed or taken for damage.
    log.extend_from_within(..);
    fs::write(folder.path().join(name), log).unwrap();
    write(&open(folder.path()), batch([("new", 3)])).unwrap();
    truth.insert(b"new".to_vec(), 3);
    assert_eq!(everything(&open(folder.path())), Ok(truth));
}

#[test]
fn a_newer_format_and_a_folder_in_use_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    assert!(Store::open(folder.path(), 1 << 20).err().unwrap().message.contains("in use"));
    drop(store);
    let error =
        open_changed(&files(folder.path()), "MANIFEST", Some(b"shardtop format 2\n")).unwrap_err();
    assert!(error.message.contains("format version 2"), "{error}");
}

#[test]
fn a_restore_checks_the_backup_and_leaves_nothing_of_a_bad_one() {
    let folder = tempfile::tempdir().unwrap();
    let (backup, data) = (folder.path().join("backup"), folder.path().join("data"));
    let truth = fill(&backup).pop().unwrap();
    let (name, good) = files(&backup).into_iter().find(|it| it.0.ends_with(".seg")).unwrap();
    fs::write(backup.join(&name), [&[!good[0]], &good[1..]].concat()).unwrap();
    assert!(crate::restore(&backup, &data, 1 << 20).unwrap_err().message.contains(&name));
    assert!(files(&data).is_empty());
    fs::write(backup.join(&name), good).unwrap();
    crate::restore(&backup, &data, 1 << 20).unwrap();
    assert_eq!(crate::restore(&backup, &data, 1 << 20).unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!(everything(&open(&data)), Ok(truth));
}
