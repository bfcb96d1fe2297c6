//! Reading a section. Its head answers most calls; for the others, the highest count of each span
//! and block says which need not be read.

use std::sync::Arc;

use async_trait::async_trait;
use datasketches::bloom::BloomFilter;
use futures::StreamExt;
use shardtop_core::filter::KeyFilter;
use shardtop_core::select::{FirstK, Ranked};
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{CountTable, Counts, CountsBuilder, KeySpan, Result};
use shardtop_query::{Leaders, Pages, Source, pause, sketch_by_scan};
use xxhash_rust::xxh3::xxh3_64;

use super::format::{self, Extent, SectionEntry};
use super::{SegmentFile, block};

/// A merge holds one page of each section, so these are smaller than a table's.
const PAGE_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct Section {
    file: Arc<SegmentFile>,
    entry: SectionEntry,
}

/// Keys in order, ready for binary search.
struct Sorted {
    text: bytes::Bytes,
    entries: Vec<KeySpan>,
}

impl Sorted {
    fn new(counts: Counts) -> Self {
        Self { entries: counts.spans().collect(), text: counts.keys }
    }

    /// The position of the last key that is not above `key`.
    fn floor(&self, key: &[u8]) -> Option<usize> {
        self.entries.partition_point(|entry| entry.key(&self.text) <= key).checked_sub(1)
    }
}

struct Index {
    bounds: Sorted,
    extents: Vec<Extent>,
}

impl Index {
    fn new(index: format::Index) -> Self {
        Self { bounds: Sorted::new(index.bounds), extents: index.extents }
    }

    fn find(&self, key: &[u8]) -> Option<Extent> {
        self.extents.get(self.bounds.floor(key)?).copied()
    }

    /// Each extent with its highest count.
    fn iter(&self) -> impl DoubleEndedIterator<Item = (Extent, u64)> {
        self.extents.iter().zip(&self.bounds.entries).map(|(&extent, bound)| (extent, bound.weight))
    }

    fn memory_bytes(&self) -> usize {
        self.extents.len() * (size_of::<Extent>() + size_of::<KeySpan>())
    }
}

struct Header {
    spans: Index,
    head: Counts,
    head_table: CountTable,
    /// The last count in the head. Every key above it is in the head.
    head_floor: u64,
    sketches: Vec<Extent>,
}

struct Span {
    blocks: Index,
    bloom: BloomFilter,
}

/// The blocks of a section in key order.
struct Blocks {
    section: Section,
    /// Both are reversed.
    spans: Vec<(Extent, u64)>,
    blocks: Vec<(Extent, u64)>,
}

impl Blocks {
    /// Reads the next block that has a count of `at_least`; false if there is none.
    fn read_next(&mut self, at_least: u64, mut visit: impl FnMut(&[u8], u64)) -> Result<bool> {
        loop {
            while let Some((block, highest)) = self.blocks.pop() {
                if highest >= at_least {
                    let wanted = |key: &[u8], count| {
                        if count >= at_least {
                            visit(key, count)
                        }
                    };
                    return self.section.read_block(block, wanted).map(|()| true);
                }
            }
            let Some((span, highest)) = self.spans.pop() else { return Ok(false) };
            if highest >= at_least {
                // Past the cache, which a scan would only fill with Bloom filters.
                let span: format::Span = self.section.file.read_message(span)?;
                self.blocks.extend(Index::new(span.blocks).iter().rev());
            }
        }
    }
}

impl Section {
    pub(super) fn new(file: &Arc<SegmentFile>, entry: &SectionEntry) -> Self {
        Self { file: file.clone(), entry: *entry }
    }

    pub fn entry(&self) -> &SectionEntry {
        &self.entry
    }

    pub(super) fn id(&self) -> (u64, u64) {
        (self.file.number, self.entry.header.offset)
    }

    fn header(&self) -> Result<Arc<Header>> {
        self.file.cache.blob(self.id(), || {
            let stored: format::SectionHeader = self.file.read_message(self.entry.header)?;
            let stored_bytes = prost::Message::encoded_len(&stored);
            let mut head_table = CountTable::default();
            head_table.add_counts(&stored.head);
            let head_floor = stored.head.iter().last().map_or(u64::MAX, |(_, count)| count);
            let spans = Index::new(stored.spans);
            let bytes = stored_bytes + spans.memory_bytes() + head_table.memory_bytes();
            Ok((
                Header {
                    spans,
                    head: stored.head,
                    head_table,
                    head_floor,
                    sketches: stored.sketches,
                },
                bytes,
            ))
        })
    }

    /// Pauses if the header has to come from the disk.
    async fn fetch_header(&self) -> Result<Arc<Header>> {
        if let Some(header) = self.file.cache.known_blob(self.id()) {
            return Ok(header);
        }
        pause().await;
        self.header()
    }

    fn span(&self, extent: Extent) -> Result<Arc<Span>> {
        self.file.cache.blob((self.file.number, extent.offset), || {
            let stored: format::Span = self.file.read_message(extent)?;
            let bloom = BloomFilter::deserialize(&stored.bloom)
                .map_err(|cause| self.file.damaged(cause))?;
            let blocks = Index::new(stored.blocks);
            let bytes = 2 * stored.bloom.len() + blocks.bounds.text.len() + blocks.memory_bytes();
            Ok((Span { blocks, bloom }, bytes))
        })
    }

    fn read_block(&self, extent: Extent, visit: impl FnMut(&[u8], u64)) -> Result<()> {
        block::for_each(&self.file.read(extent)?, visit)
            .ok_or_else(|| self.file.damaged("a block is malformed"))
    }

    fn blocks(&self) -> Result<Blocks> {
        let header: format::SectionHeader = self.file.read_message(self.entry.header)?;
        let spans = Index::new(header.spans).iter().rev().collect();
        Ok(Blocks { section: self.clone(), spans, blocks: Vec::new() })
    }

    pub fn pages(
        &self,
        at_least: u64,
        filter: KeyFilter,
    ) -> Result<impl Iterator<Item = Result<Counts>> + use<>> {
        let mut blocks = self.blocks()?;
        let mut next_page = move || {
            let mut page = CountsBuilder::default();
            while page.byte_len() < PAGE_BYTES
                && blocks.read_next(at_least, |key, count| {
                    if filter.admits(key) {
                        page.push(key, count)
                    }
                })?
            {}
            Ok(Some(page.finish()).filter(|page| !page.is_empty()))
        };
        Ok(std::iter::from_fn(move || next_page().transpose()))
    }

    /// The block that may hold the key, unless its Bloom filter rules that out.
    pub(crate) fn block_for(&self, key: &[u8]) -> Result<Option<Extent>> {
        let Some(span) = self.header()?.spans.find(key) else { return Ok(None) };
        let span = self.span(span)?;
        Ok(span.bloom.contains(xxh3_64(key)).then(|| span.blocks.find(key)).flatten())
    }

    pub(super) fn verify(&self) -> Result<()> {
        self.header()?.sketches.iter().try_for_each(|&sketch| self.file.read(sketch).map(drop))?;
        self.pages(1, KeyFilter::default())?.try_for_each(|page| page.map(drop))
    }
}

pub struct SectionSource {
    pub section: Section,
    pub filter: KeyFilter,
}

#[async_trait]
impl Source for SectionSource {
    async fn top(&self, size: usize) -> Result<Leaders> {
        let header = self.section.fetch_header().await?;
        let admitted = header.head.iter().filter(|(key, _)| self.filter.admits(key));
        let head: Vec<_> =
            admitted.take(size + 1).map(|(key, count)| Ranked::new(key, count)).collect();
        if head.len() > size {
            return Ok(Leaders::of(&head, size));
        }
        pause().await;
        let mut first = FirstK::<Ranked<Vec<u8>>>::new(size + 1);
        let mut blocks = self.section.blocks()?;
        // Later keys sort after those kept, so a tie with the last of them loses.
        while blocks.read_next(first.last().map_or(1, |last| last.count() + 1), |key, count| {
            if self.filter.admits(key) {
                first.offer_key(key, count);
            }
        })? {}
        Ok(Leaders::of(&first.into_sorted(), size))
    }

    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>> {
        let mut counts = self.section.fetch_header().await?.head_table.lookup(keys);
        if counts.contains(&0) {
            pause().await;
        }
        // Keys often come in order, many to a block.
        let mut last_block: Option<(Extent, Sorted)> = None;
        for ((key, _), count) in keys.iter().zip(&mut counts).filter(|(_, count)| **count == 0) {
            let Some(extent) = self.section.block_for(key)? else { continue };
            let (_, block) = match last_block.take().filter(|(last, _)| *last == extent) {
                Some(known) => last_block.insert(known),
                None => {
                    let mut entries = CountsBuilder::default();
                    self.section.read_block(extent, |key, count| entries.push(key, count))?;
                    last_block.insert((extent, Sorted::new(entries.finish())))
                }
            };
            let entry = block.floor(key).map(|at| block.entries[at]);
            *count =
                entry.filter(|entry| entry.key(&block.text) == key).map_or(0, |entry| entry.weight);
        }
        Ok(counts)
    }

    async fn scan(&self, at_least: u64) -> Result<Pages> {
        if at_least > 1 {
            let header = self.section.fetch_header().await?;
            if at_least > header.head_floor {
                let ids = header.head_table.sorted_ids(at_least, &self.filter);
                let page = ids.iter().map(|&id| header.head_table.entry(id)).collect();
                return Ok(futures::stream::iter([Ok(page)]).boxed());
            }
        }
        pause().await;
        Ok(futures::stream::iter(self.section.pages(at_least, self.filter.clone())?).boxed())
    }

    async fn sketch(&self, kind: SketchKind) -> Result<Sketch> {
        let header = self.section.fetch_header().await?;
        let stored =
            SketchKind::ALL.iter().zip(&header.sketches).find(|(stored, _)| **stored == kind);
        // A Count-Min of all keys still bounds those that pass a filter.
        match stored.filter(|_| self.filter.admits_all() || kind == SketchKind::CountMin) {
            Some((_, &extent)) => Sketch::from_bytes(kind, &self.section.file.read(extent)?),
            None => sketch_by_scan(self, kind).await,
        }
    }

    fn total(&self) -> u64 {
        self.section.entry.total
    }
}
