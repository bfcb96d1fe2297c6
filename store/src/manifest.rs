//! The manifest: the shard as it stood at its last flush. Replacing it commits a flush or a merge.
//!
//! ```text
//! "shardtop format 1\n" | xxh3 of the message: u64 | Manifest message
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use prost::Message;
use shardtop_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::Catalog;
use crate::folder::{FileKind, Folder, MANIFEST};
use crate::segment::Extent;
use crate::summary::StoredSummary;

const FORMAT_VERSION: u32 = 1;
const TITLE: &str = "shardtop format ";

#[derive(Clone, PartialEq, Message)]
pub struct Manifest {
    #[prost(string, tag = 1)]
    pub shard_id: String,
    #[prost(message, required, tag = 2)]
    pub catalog: Catalog,
    #[prost(message, repeated, tag = 3)]
    pub segments: Vec<ListedSegment>,
    /// This log and those after it hold every change since.
    #[prost(uint64, tag = 4)]
    pub first_log: u64,
    /// Of the fixed-memory streams, by generation.
    #[prost(btree_map = "uint64, message", tag = 5)]
    pub summaries: BTreeMap<u64, StoredSummary>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListedSegment {
    #[prost(uint64, tag = 1)]
    pub number: u64,
    #[prost(message, required, tag = 2)]
    pub directory: Extent,
}

impl Manifest {
    pub fn for_new_shard() -> Self {
        let shard_id = format!("{:016x}", rand::random::<u64>());
        Self { shard_id, first_log: 1, ..Self::default() }
    }

    /// Reads the folder's manifest, or starts a shard in a folder that has held none.
    pub fn load_or_create(folder: &Folder) -> Result<Self> {
        let path = folder.join(MANIFEST);
        match std::fs::read(&path) {
            Ok(bytes) => Self::parse(&path, &bytes),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Self::create(folder),
            Err(cause) => Err(Error::io("read", &path, cause)),
        }
    }

    fn create(folder: &Folder) -> Result<Self> {
        let manifest = Self::for_new_shard();
        let logs = folder.list(FileKind::Log)?;
        // A first start that was cut short leaves an empty first log.
        let is_blank = |&log: &u64| {
            let size = folder.path_of(FileKind::Log, log).metadata().map(|it| it.len());
            log == manifest.first_log && size.is_ok_and(|size| size == 0)
        };
        if !logs.iter().all(is_blank) || !folder.list(FileKind::Segment)?.is_empty() {
            return Err(Error::damaged(&folder.join(MANIFEST), "it is missing"));
        }
        if logs.is_empty() {
            folder.create(FileKind::Log, manifest.first_log)?;
        }
        manifest.store(folder)?;
        Ok(manifest)
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let titled = bytes.strip_prefix(TITLE.as_bytes()).and_then(|rest| {
            let (version, rest) = rest.split_at(memchr::memchr(b'\n', rest)?);
            Some((str::from_utf8(version).ok()?.parse::<u32>().ok()?, &rest[1..]))
        });
        match titled {
            Some((FORMAT_VERSION, rest)) => match rest.split_first_chunk() {
                Some((checksum, message)) if u64::from_le_bytes(*checksum) == xxh3_64(message) => {
                    Self::decode(message).map_err(|cause| Error::damaged(path, cause))
                }
                _ => Err(Error::damaged(path, "its checksum does not match")),
            },
            Some((version, _)) if version > FORMAT_VERSION => Err(Error::conflict(format!(
                "{} has format version {version}, and this shardtop reads up to version \
                 {FORMAT_VERSION}; use a newer shardtop",
                path.display()
            ))),
            _ => Err(Error::damaged(path, "it does not start with a format version")),
        }
    }

    pub fn store(&self, folder: &Folder) -> Result<()> {
        let message = self.encode_to_vec();
        let title = format!("{TITLE}{FORMAT_VERSION}\n");
        folder.replace(
            MANIFEST,
            &[title.as_bytes(), &xxh3_64(&message).to_le_bytes(), &message].concat(),
        )
    }
}
