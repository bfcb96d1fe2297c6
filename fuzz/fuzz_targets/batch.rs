//! A batch that passes its check counts to the weight that the check gave.
#![no_main]

use prost::Message;
use shardtop_core::{Batch, CountTable};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(batch) = Batch::decode(bytes) else { return };
    let Ok(weights) = batch.validate(false) else { return };
    let mut table = CountTable::default();
    batch.groups.iter().for_each(|group| table.add_counts(group.counts()));
    assert_eq!(table.total(), weights.iter().sum::<u64>());
});
