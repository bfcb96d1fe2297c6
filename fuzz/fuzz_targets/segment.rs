//! A segment's block is read or refused, and makes no key longer than itself.
#![no_main]

libfuzzer_sys::fuzz_target!(|block: &[u8]| {
    shardtop_store::fuzzing::read_block(block, |key, _| assert!(key.len() <= block.len()));
});
