//! Segments: immutable files of key-sorted sections, with a directory at the end.

pub mod block;
mod cache;
mod file;
mod format;
mod plan;
mod section;
mod section_writer;

use std::sync::Arc;

use shardtop_core::{Result, Window};

pub use self::cache::{Cache, SectionsId};
pub use self::file::SegmentFile;
pub use self::format::Extent;
use self::format::{Directory, SectionEntry, SectionKind};
pub use self::plan::write;
pub use self::section::{Section, SectionSource};
use crate::folder::Folder;
use crate::manifest::ListedSegment;
use crate::part::{ALL_LABEL_SETS, Held, Part};

/// A section with no more keys than this has no head: it is read whole.
pub const SMALL_SECTION_KEYS: usize = 4096;

pub struct Segment {
    file: Arc<SegmentFile>,
    directory: Extent,
    /// By stream, label set and start, and the wider first, so a sum stands before its parts.
    entries: Vec<SectionEntry>,
}

impl Segment {
    pub fn open(folder: &Folder, listed: &ListedSegment, cache: Arc<Cache>) -> Result<Arc<Self>> {
        let file = SegmentFile::open(folder, listed.number, cache)?;
        let entries = file.read_message::<Directory>(listed.directory)?.entries;
        if entries.iter().any(|entry| SectionKind::try_from(entry.kind).is_err()) {
            return Err(file.damaged("a section is of an unknown kind"));
        }
        Ok(Arc::new(Self { file: Arc::new(file), directory: listed.directory, entries }))
    }

    pub fn number(&self) -> u64 {
        self.file.number
    }

    pub fn byte_len(&self) -> u64 {
        self.directory.offset + self.directory.len
    }

    pub fn listing(&self) -> ListedSegment {
        ListedSegment { number: self.number(), directory: self.directory }
    }

    /// The sections that hold each event once, without the sums derived from them.
    pub fn base_entries(&self) -> impl Iterator<Item = &SectionEntry> {
        self.entries.iter().filter(|entry| entry.is_base())
    }

    pub fn base_parts(self: &Arc<Self>) -> impl Iterator<Item = Part> {
        self.base_entries().map(|entry| part(&self.file, entry))
    }

    /// Adds the fewest sections that hold the stream's counts for these label sets and this window.
    pub fn cover(
        &self,
        stream: u64,
        label_sets: Option<&[u64]>,
        window: Window,
        parts: &mut Vec<Part>,
    ) {
        let of_stream = equal_range(&self.entries, stream, |entry| entry.stream);
        let series = |label_set| equal_range(of_stream, label_set, |entry| entry.label_set);
        let mut add = |series| self.cover_series(series, window, parts);
        match label_sets {
            Some(ids) => ids.iter().map(|&id| series(id)).for_each(add),
            None if !series(ALL_LABEL_SETS).is_empty() => add(series(ALL_LABEL_SETS)),
            None => of_stream.chunk_by(|a, b| a.label_set == b.label_set).for_each(add),
        }
    }

    fn cover_series(&self, mut series: &[SectionEntry], window: Window, parts: &mut Vec<Part>) {
        while let Some((entry, rest)) =
            series.split_first().filter(|(entry, _)| entry.from < window.to)
        {
            let bucket = entry.place().bucket;
            let is_wanted = window.overlaps(bucket);
            if is_wanted && !window.covers(bucket) && entry.kind() == SectionKind::SumOverTime {
                series = rest;
                continue;
            }
            if is_wanted {
                parts.push(part(&self.file, entry));
            }
            series = &rest[rest.partition_point(|inner| inner.from < bucket.to)..];
        }
    }

    /// Reads every byte, to check it against its checksum.
    pub fn verify(&self) -> Result<()> {
        self.entries.iter().try_for_each(|entry| Section::new(&self.file, entry).verify())
    }
}

fn part(file: &Arc<SegmentFile>, entry: &SectionEntry) -> Part {
    Part {
        place: entry.place(),
        missing: entry.missing,
        counts: Held::Stored(Section::new(file, entry)),
    }
}

fn equal_range(
    entries: &[SectionEntry],
    wanted: u64,
    field: impl Fn(&SectionEntry) -> u64,
) -> &[SectionEntry] {
    let from = entries.partition_point(|entry| field(entry) < wanted);
    &entries[from..entries.partition_point(|entry| field(entry) <= wanted)]
}
