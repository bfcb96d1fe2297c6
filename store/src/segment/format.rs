//! The messages in a segment. Each is stored as one blob, after everything that it points to.
//!
//! ```text
//! Directory ─► SectionHeader ─► Span ─► block of keys
//!                    └─► sketches
//! ```

use bytes::Bytes;
use prost::Message;
use shardtop_core::{Counts, Window};

use crate::part::Place;

/// Where a blob lies.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Extent {
    #[prost(uint64, tag = 1)]
    pub offset: u64,
    #[prost(uint64, tag = 2)]
    pub len: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Directory {
    #[prost(message, repeated, tag = 1)]
    pub entries: Vec<SectionEntry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub enum SectionKind {
    /// The counts of one label set in one minute or hour.
    Counts = 0,
    /// The same, where each key is a whole record.
    Records = 1,
    /// The sum of all label sets in one minute or hour.
    SumOverLabels = 2,
    /// The sum of the sections of its label set that lie within its time.
    SumOverTime = 3,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct SectionEntry {
    #[prost(enumeration = "SectionKind", tag = 1)]
    pub kind: i32,
    #[prost(uint64, tag = 2)]
    pub stream: u64,
    #[prost(uint64, tag = 3)]
    pub label_set: u64,
    #[prost(sint64, tag = 4)]
    pub from: i64,
    #[prost(sint64, tag = 5)]
    pub to: i64,
    #[prost(uint64, tag = 6)]
    pub total: u64,
    #[prost(uint64, tag = 7)]
    pub missing: u64,
    #[prost(uint64, tag = 8)]
    pub keys: u64,
    #[prost(uint64, tag = 9)]
    pub key_bytes: u64,
    #[prost(message, required, tag = 10)]
    pub header: Extent,
}

impl SectionEntry {
    pub fn place(&self) -> Place {
        Place {
            stream: self.stream,
            label_set: self.label_set,
            bucket: Window { from: self.from, to: self.to },
        }
    }

    pub fn is_base(&self) -> bool {
        matches!(self.kind(), SectionKind::Counts | SectionKind::Records)
    }
}

/// A run of spans, or of blocks.
#[derive(Clone, PartialEq, Message)]
pub struct Index {
    /// For each, a key that is above all keys before it and not above its first, and its highest
    /// count.
    #[prost(message, required, tag = 1)]
    pub bounds: Counts,
    #[prost(message, repeated, tag = 2)]
    pub extents: Vec<Extent>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SectionHeader {
    #[prost(message, required, tag = 1)]
    pub spans: Index,
    /// The first entries in the order of an answer. A small section has none.
    #[prost(message, required, tag = 2)]
    pub head: Counts,
    /// None, or the HyperLogLog, the Count-Min and the MinHash.
    #[prost(message, repeated, tag = 3)]
    pub sketches: Vec<Extent>,
}

/// Some dozens of blocks. Indexes and Bloom filters are cut into spans so that neither the writer
/// nor a lookup needs memory in proportion to the section.
#[derive(Clone, PartialEq, Message)]
pub struct Span {
    #[prost(message, required, tag = 1)]
    pub blocks: Index,
    /// An Apache DataSketches Bloom filter of each key's xxh3 hash.
    #[prost(bytes = "bytes", tag = 2)]
    pub bloom: Bytes,
}
