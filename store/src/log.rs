//! The log: every change since the last flush, in frames.
//!
//! ```text
//! length: u32 | kind: u32 | checksum: u64 | payload
//! ```
//!
//! A seal follows each fsync, and says that everything before it reached the disk. A bad frame
//! with no seal after it is therefore a torn tail that nobody was told is safe, and is cut. A bad
//! frame before a seal is damage. The checksum covers the frame's place in its own log, so no key
//! and no stale block can pass for a seal.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytes::{Buf, Bytes};
use prost::Message;
use shardtop_core::model::Change;
use shardtop_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::folder::{FileKind, Folder, open_listed};

const HEADER_BYTES: usize = 16;
const RELEASE_BYTES: u64 = 2 << 20;

/// The payload is the time of arrival as an i64, and a `Change` message.
pub const CHANGE: u32 = u32::from_le_bytes(*b"chng");
const SEAL: u32 = u32::from_le_bytes(*b"seal");
/// The last frame of a log that has a successor.
const END: u32 = u32::from_le_bytes(*b"end.");

pub struct Log {
    pub number: u64,
    file: File,
    path: PathBuf,
    salt: u64,
    /// Where the next frame goes.
    len: u64,
    released_len: u64,
    frame: Vec<u8>,
}

impl Log {
    fn new(folder: &Folder, shard_id: &str, number: u64, file: File) -> Self {
        let (path, salt) =
            (folder.path_of(FileKind::Log, number), xxh3_64_with_seed(shard_id.as_bytes(), number));
        Self { number, file, path, salt, len: 0, released_len: 0, frame: Vec::new() }
    }

    /// Hands over every change from log `first` on, and returns the log to append to.
    pub fn recover(
        folder: &Folder,
        shard_id: &str,
        first: u64,
        mut replay: impl FnMut(i64, Change) -> Result<()>,
    ) -> Result<Self> {
        let last = folder.list(FileKind::Log)?.into_iter().fold(first, u64::max);
        let mut number = first;
        loop {
            let file = open_listed(&folder.path_of(FileKind::Log, number), true)?;
            let mut log = Self::new(folder, shard_id, number, file);
            let has_end = log.read_all(&mut replay)?;
            if number == last {
                log.file.set_len(log.len).map_err(|cause| Error::io("cut", &log.path, cause))?;
                // What was replayed may only have reached the page cache, and now counts as held.
                log.sync()?;
                return Ok(log);
            }
            if !has_end {
                return Err(Error::damaged(
                    &log.path,
                    format!("it breaks off at byte {}", log.len),
                ));
            }
            number += 1;
        }
    }

    /// Stops at the end frame or at a torn tail, and returns which of them it was.
    fn read_all(&mut self, replay: &mut impl FnMut(i64, Change) -> Result<()>) -> Result<bool> {
        let size =
            self.file.metadata().map_err(|cause| Error::io("read", &self.path, cause))?.len();
        while let Some((kind, mut payload)) = self.read_frame(size)? {
            let frame_bytes = (HEADER_BYTES + payload.len()) as u64;
            let damaged = |cause: &dyn std::fmt::Display| {
                Error::damaged(&self.path, format!("at byte {}: {cause}", self.len))
            };
            match kind {
                SEAL => {}
                END => return Ok(true),
                CHANGE => {
                    let arrival = payload.try_get_i64_le().map_err(|cause| damaged(&cause))?;
                    let change = Change::decode(payload).map_err(|cause| damaged(&cause))?;
                    replay(arrival, change).map_err(|cause| damaged(&cause))?;
                }
                _ => return Err(damaged(&"a frame is of an unknown kind")),
            }
            self.len += frame_bytes;
        }
        let tail = self.read_at(self.len, (size - self.len) as usize)?;
        let mut seals = memchr::memmem::find_iter(&tail, b"\0\0\0\0seal");
        if seals.any(|at| tail[at..].starts_with(&self.header(self.len + at as u64, SEAL, &[]))) {
            let cause = format!("the checksum at byte {} does not match", self.len);
            return Err(Error::damaged(&self.path, cause));
        }
        if !tail.is_empty() {
            tracing::warn!("cutting {} unfinished bytes off {}", tail.len(), self.path.display());
        }
        Ok(false)
    }

    fn read_frame(&self, size: u64) -> Result<Option<(u32, Bytes)>> {
        let Some(room) = (size - self.len).checked_sub(HEADER_BYTES as u64) else {
            return Ok(None);
        };
        let header = self.read_at(self.len, HEADER_BYTES)?;
        let mut fields = header.as_slice();
        let (len, kind) = (fields.get_u32_le(), fields.get_u32_le());
        if u64::from(len) > room {
            return Ok(None);
        }
        let payload = self.read_at(self.len + HEADER_BYTES as u64, len as usize)?;
        Ok((header == self.header(self.len, kind, &payload)).then(|| (kind, payload.into())))
    }

    fn read_at(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let read = self.file.read_exact_at(&mut bytes, offset);
        read.map(|()| bytes).map_err(|cause| Error::io("read", &self.path, cause))
    }

    fn header(&self, offset: u64, kind: u32, payload: &[u8]) -> [u8; HEADER_BYTES] {
        let len_and_kind = payload.len() as u64 | u64::from(kind) << 32;
        let seed = xxh3_64_with_seed(&len_and_kind.to_le_bytes(), self.salt ^ offset);
        (u128::from(len_and_kind) | u128::from(xxh3_64_with_seed(payload, seed)) << 64)
            .to_le_bytes()
    }

    pub fn write_frame(&mut self, kind: u32, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.frame.clear();
        self.frame.resize(HEADER_BYTES, 0);
        fill(&mut self.frame);
        let header = self.header(self.len, kind, &self.frame[HEADER_BYTES..]);
        self.frame[..HEADER_BYTES].copy_from_slice(&header);
        let written = self.file.write_all_at(&self.frame, self.len);
        written.map_err(|cause| Error::io("write", &self.path, cause))?;
        self.len += self.frame.len() as u64;
        Ok(())
    }

    pub fn append(&mut self, arrival: i64, change: &Change) -> Result<()> {
        self.write_frame(CHANGE, |frame| {
            frame.extend(arrival.to_le_bytes());
            change.encode_raw(frame);
        })
    }

    pub fn sync(&mut self) -> Result<()> {
        self.sync_data()?;
        self.release_cached_pages();
        self.write_frame(SEAL, |_| ())
    }

    /// The log is read only after a crash, so its pages would push out more useful ones.
    fn release_cached_pages(&mut self) {
        let synced = self.len - self.len % RELEASE_BYTES;
        #[cfg(target_os = "linux")]
        if let Some(len) = std::num::NonZero::new(synced - self.released_len) {
            _ = rustix::fs::fadvise(
                &self.file,
                self.released_len,
                Some(len),
                rustix::fs::Advice::DontNeed,
            );
        }
        self.released_len = synced;
    }

    fn sync_data(&self) -> Result<()> {
        self.file.sync_data().map_err(|cause| Error::io("sync", &self.path, cause))
    }

    /// Ends this log and starts the next.
    pub fn rotate(&mut self, folder: &Folder, shard_id: &str) -> Result<()> {
        self.write_frame(END, |_| ())?;
        self.sync_data()?;
        let number = self.number + 1;
        *self = Self::new(folder, shard_id, number, folder.create(FileKind::Log, number)?);
        Ok(())
    }

    pub fn byte_len(&self) -> u64 {
        self.len
    }
}
