//! A segment's file, as a row of blobs.
//!
//! ```text
//! length when unpacked: u32 | LZ4 block | xxh3 of both, seeded with the blob's offset: u64
//! ```

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use shardtop_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Cache, Extent};
use crate::folder::{FileKind, Folder, open_listed};

const BUFFER_BYTES: usize = 256 << 10;
/// The log's fsyncs queue behind a segment's unwritten pages, so those are kept few.
const SYNC_EVERY_BYTES: u64 = 16 << 20;

pub struct SegmentFile {
    pub number: u64,
    pub cache: Arc<Cache>,
    file: File,
    path: PathBuf,
    is_durable: bool,
}

impl SegmentFile {
    /// Without a folder the file has no name, and is gone however the process ends.
    pub fn create(folder: Option<&Folder>, number: u64, cache: Arc<Cache>) -> Result<Self> {
        let (file, path) = match folder {
            Some(folder) => (
                folder.create(FileKind::Segment, number)?,
                folder.path_of(FileKind::Segment, number),
            ),
            None => {
                let path = PathBuf::from(format!(
                    "a file in {} (set TMPDIR to spill elsewhere)",
                    std::env::temp_dir().display()
                ));
                (tempfile::tempfile().map_err(|cause| Error::io("make", &path, cause))?, path)
            }
        };
        Ok(Self { number, cache, file, path, is_durable: folder.is_some() })
    }

    pub fn open(folder: &Folder, number: u64, cache: Arc<Cache>) -> Result<Self> {
        let path = folder.path_of(FileKind::Segment, number);
        Ok(Self { number, cache, file: open_listed(&path, false)?, path, is_durable: true })
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        Error::damaged(&self.path, cause)
    }

    pub fn read(&self, extent: Extent) -> Result<Bytes> {
        let mut blob = vec![0; extent.len as usize];
        self.file.read_exact_at(&mut blob, extent.offset).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.damaged("it is cut short"),
            _ => Error::io("read", &self.path, cause),
        })?;
        match blob.split_last_chunk() {
            Some((packed, sum))
                if u64::from_le_bytes(*sum) == xxh3_64_with_seed(packed, extent.offset) =>
            {
                lz4_flex::block::decompress_size_prepended(packed)
                    .map(Bytes::from)
                    .map_err(|cause| self.damaged(cause))
            }
            _ => {
                Err(self.damaged(format!("the checksum at byte {} does not match", extent.offset)))
            }
        }
    }

    pub fn read_message<M: Message + Default>(&self, extent: Extent) -> Result<M> {
        M::decode(self.read(extent)?).map_err(|cause| self.damaged(cause))
    }
}

pub struct BlobWriter {
    pub file: Arc<SegmentFile>,
    buffer: Vec<u8>,
    len: u64,
    synced_len: u64,
}

impl BlobWriter {
    pub fn new(file: SegmentFile) -> Self {
        Self { file: Arc::new(file), buffer: Vec::new(), len: 0, synced_len: 0 }
    }

    pub fn write(&mut self, payload: &[u8]) -> Result<Extent> {
        let packed = lz4_flex::block::compress_prepend_size(payload);
        let extent = Extent { offset: self.len, len: packed.len() as u64 + 8 };
        self.buffer.extend_from_slice(&packed);
        self.buffer.extend(xxh3_64_with_seed(&packed, extent.offset).to_le_bytes());
        self.len += extent.len;
        if self.len - self.synced_len >= SYNC_EVERY_BYTES {
            self.sync()?;
        } else if self.buffer.len() >= BUFFER_BYTES {
            self.make_readable()?;
        }
        Ok(extent)
    }

    pub fn write_message(&mut self, message: &impl Message) -> Result<Extent> {
        self.write(&message.encode_to_vec())
    }

    pub fn make_readable(&mut self) -> Result<()> {
        let written = (&self.file.file).write_all(&self.buffer);
        self.buffer.clear();
        written.map_err(|cause| Error::io("write", &self.file.path, cause))
    }

    pub fn sync(&mut self) -> Result<()> {
        self.make_readable()?;
        self.synced_len = self.len;
        if self.file.is_durable {
            self.file
                .file
                .sync_data()
                .map_err(|cause| Error::io("sync", &self.file.path, cause))?;
        }
        Ok(())
    }
}
