//! Ways past the checksums, so that a fuzzer reaches the parsers behind them.

use std::path::Path;

use shardtop_core::Result;

use crate::folder::Folder;
use crate::log::{CHANGE, Log};
use crate::manifest::Manifest;
pub use crate::segment::block::for_each as read_block;

/// Starts a shard whose log has one well-framed change with this payload.
pub fn write_log(path: &Path, payload: &[u8]) -> Result<()> {
    let folder = Folder::lock(path)?;
    let manifest = Manifest::load_or_create(&folder)?;
    let mut log = Log::recover(&folder, &manifest.shard_id, manifest.first_log, |_, _| Ok(()))?;
    log.write_frame(CHANGE, |frame| frame.extend(payload))
}
