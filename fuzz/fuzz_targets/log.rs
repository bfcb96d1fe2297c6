//! Any change in a log, and any tail after it, gives a store that can flush, or an error.
#![no_main]

use std::io::Write;

use shardtop_store::{Store, fuzzing};

libfuzzer_sys::fuzz_target!(|input: (u32, &[u8], &[u8])| {
    let ((arrival, tail, change), folder) = (input, tempfile::tempdir().unwrap());
    let payload = [&i64::from(arrival).to_le_bytes(), &b"\x0a\x01s"[..], change].concat();
    fuzzing::write_log(folder.path(), &payload).unwrap();
    let log = std::fs::File::options().append(true).open(folder.path().join("0000000001.log"));
    log.unwrap().write_all(tail).unwrap();
    if let Ok(store) = Store::open(folder.path(), 1 << 20) {
        pollster::block_on(store.flush()).unwrap();
    }
});
