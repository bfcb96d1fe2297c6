//! Writing a section from keys in order, in memory that does not grow with them.

use datasketches::bloom::BloomFilterBuilder;
use shardtop_core::select::{FirstK, Ranked, first_k};
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{Counts, CountsBuilder, Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::SMALL_SECTION_KEYS;
use super::block::BlockBuilder;
use super::file::BlobWriter;
use super::format::{Extent, Index, SectionEntry, SectionHeader, Span};

const SPAN_BLOCKS: usize = 32;
const BLOOM_FALSE_POSITIVES: f64 = 0.009;
/// A head has a 32nd of the keys, within these bounds. The upper one serves k = 1000.
const HEAD_KEYS: (usize, usize) = (512, 4096);
/// Sections of keys longer than this on average get no head.
const HEAD_KEY_BYTES: u64 = 2048;
/// The sketches take some 250 KB. Below this size, a scan makes them quickly enough.
const SKETCHED_KEYS: u64 = 128 << 10;
const SKETCHED_BYTES: u64 = 8 << 20;

#[derive(Default)]
struct IndexBuilder {
    bounds: CountsBuilder,
    extents: Vec<Extent>,
}

impl IndexBuilder {
    fn push(&mut self, separator: &[u8], highest_count: u64, extent: Extent) {
        self.bounds.push(separator, highest_count);
        self.extents.push(extent);
    }

    fn finish(self) -> Index {
        Index { bounds: self.bounds.finish(), extents: self.extents }
    }
}

/// What it takes to give a section its head and its sketches.
enum Summary {
    /// Most sections end up too small for either.
    Pages(Vec<Counts>),
    Running {
        head: FirstK<Ranked<Vec<u8>>>,
        sketches: Vec<Sketch>,
    },
}

pub struct SectionWriter<'a> {
    out: &'a mut BlobWriter,
    entry: SectionEntry,
    block: BlockBuilder,
    blocks: IndexBuilder,
    hashes: Vec<u64>,
    spans: IndexBuilder,
    summary: Summary,
}

impl<'a> SectionWriter<'a> {
    /// `entry` says what the section is; its sizes are filled in.
    pub fn new(out: &'a mut BlobWriter, entry: SectionEntry) -> Self {
        let (block, blocks, hashes, spans) = Default::default();
        Self { out, entry, block, blocks, hashes, spans, summary: Summary::Pages(Vec::new()) }
    }

    pub fn add(&mut self, page: Counts) -> Result<()> {
        for (key, count) in page.iter() {
            self.block.push(key, count);
            self.hashes.push(xxh3_64(key));
            self.entry.total += count;
            self.entry.keys += 1;
            if self.block.is_full() {
                self.end_block()?;
            }
        }
        self.entry.key_bytes += page.keys.len() as u64;
        self.summarize(page);
        Ok(())
    }

    fn has_short_keys(&self) -> bool {
        self.entry.key_bytes <= self.entry.keys * HEAD_KEY_BYTES
    }

    fn summarize(&mut self, page: Counts) {
        let has_short_keys = self.has_short_keys();
        match &mut self.summary {
            Summary::Running { head, sketches } => {
                if !has_short_keys {
                    *head = FirstK::new(0);
                }
                page.iter().for_each(|(key, count)| head.offer_key(key, count));
                sketches.iter_mut().for_each(|sketch| sketch.add_all(page.iter()));
            }
            Summary::Pages(pages) => {
                pages.push(page);
                if self.entry.keys >= SKETCHED_KEYS || self.entry.key_bytes >= SKETCHED_BYTES {
                    let pages = std::mem::take(pages);
                    let sketches = SketchKind::ALL.map(Sketch::new).into();
                    self.summary = Summary::Running { head: FirstK::new(HEAD_KEYS.1), sketches };
                    pages.into_iter().for_each(|page| self.summarize(page));
                }
            }
        }
    }

    fn end_block(&mut self) -> Result<()> {
        let extent = self.out.write(&self.block.take())?;
        self.blocks.push(&self.block.separator, self.block.highest_count, extent);
        if self.blocks.extents.len() == SPAN_BLOCKS { self.end_span() } else { Ok(()) }
    }

    fn end_span(&mut self) -> Result<()> {
        let bloom =
            BloomFilterBuilder::with_accuracy(self.hashes.len() as u64, BLOOM_FALSE_POSITIVES);
        let mut bloom = bloom.build().map_err(|cause| Error::internal(cause.to_string()))?;
        self.hashes.drain(..).for_each(|hash| bloom.insert(hash));
        let span = Span {
            blocks: std::mem::take(&mut self.blocks).finish(),
            bloom: bloom.serialize().into(),
        };
        let bounds = &span.blocks.bounds;
        let separator = bounds.iter().next().unwrap_or_default().0;
        let highest_count = bounds.iter().map(|(_, count)| count).fold(0, u64::max);
        self.spans.push(separator, highest_count, self.out.write_message(&span)?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<SectionEntry> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        if !self.hashes.is_empty() {
            self.end_span()?;
        }
        let keys = self.entry.keys as usize;
        let has_head = keys > SMALL_SECTION_KEYS && self.has_short_keys();
        let head_keys = if has_head { (keys / 32).clamp(HEAD_KEYS.0, HEAD_KEYS.1) } else { 0 };
        let (head, sketches) = match self.summary {
            Summary::Pages(pages) => {
                let entries =
                    pages.iter().flat_map(Counts::iter).map(|(key, count)| Ranked::new(key, count));
                (
                    first_k(entries, head_keys).into_iter().map(Ranked::into_entry).collect(),
                    Vec::new(),
                )
            }
            Summary::Running { head, sketches } => (
                head.into_sorted().into_iter().take(head_keys).map(Ranked::into_entry).collect(),
                sketches,
            ),
        };
        let sketches =
            sketches.iter().map(|it| self.out.write(&it.to_bytes())).collect::<Result<_>>()?;
        let header = self.out.write_message(&SectionHeader {
            spans: self.spans.finish(),
            head,
            sketches,
        })?;
        Ok(SectionEntry { header, ..self.entry })
    }
}
