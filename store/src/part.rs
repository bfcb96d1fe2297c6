//! A part is the counts of one stream, label set and bucket: a live table or a stored section.

use std::sync::Arc;

use async_trait::async_trait;
use shardtop_core::filter::KeyFilter;
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{Bucket, CountTable, Counts, Result};
use shardtop_query::{Leaders, Pages, SharedTable, Source, TableSource, Union};

use crate::segment::{Cache, SMALL_SECTION_KEYS, Section, SectionSource, SectionsId};

/// In place of a label set's id: the sum over all label sets.
pub const ALL_LABEL_SETS: u64 = 0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub stream: u64,
    pub label_set: u64,
    pub bucket: Bucket,
}

#[derive(Clone)]
pub struct Part {
    pub place: Place,
    /// Records that had no key or no weight.
    pub missing: u64,
    pub counts: Held,
}

#[derive(Clone)]
pub enum Held {
    Live(SharedTable),
    Stored(Section),
}

impl Part {
    pub fn total(&self) -> u64 {
        match &self.counts {
            Held::Live(table) => table.read().total(),
            Held::Stored(section) => section.entry().total,
        }
    }

    pub fn source(&self, filter: &KeyFilter) -> Arc<dyn Source> {
        let filter = filter.clone();
        match self.counts.clone() {
            Held::Live(table) => Arc::new(TableSource { table, filter }),
            Held::Stored(section) => Arc::new(SectionSource { section, filter }),
        }
    }

    /// The most memory that summing the part can take, if it is small.
    fn summing_bytes(&self) -> Option<u64> {
        let (keys, key_bytes) = match &self.counts {
            Held::Live(table) => {
                let table = table.read();
                (table.len() as u64, table.key_bytes() as u64)
            }
            Held::Stored(section) => (section.entry().keys, section.entry().key_bytes),
        };
        (keys <= SMALL_SECTION_KEYS as u64).then_some(key_bytes + 32 * keys)
    }
}

/// Of the stored sections among the parts.
pub fn id_of(parts: &[Part]) -> SectionsId {
    SectionsId::of(parts.iter().filter_map(|part| match &part.counts {
        Held::Stored(section) => Some(section),
        Held::Live(_) => None,
    }))
}

/// Whether a sum of small sections is worth keeping for the next call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Likely,
    Never,
}

/// The parts as one source. The rounds gain nothing on small parts, which have no clear leaders,
/// so those are summed into one table, as far as memory allows.
pub fn combine(parts: &[Part], filter: &KeyFilter, cache: &Arc<Cache>, reuse: Reuse) -> Union {
    let mut room = cache.summing_bytes();
    let (mut sources, mut tables, mut sections) = (Vec::new(), Vec::new(), Vec::new());
    for part in parts {
        let Some(bytes) = part.summing_bytes().filter(|&bytes| bytes <= room && parts.len() > 1)
        else {
            sources.push(part.source(filter));
            continue;
        };
        room -= bytes;
        match &part.counts {
            Held::Live(_) => tables.push(part.clone()),
            Held::Stored(_) => sections.push(part.clone()),
        }
    }
    // A few live tables know their leaders already, and their sum could not be kept.
    if tables.len() <= 4 {
        sources.extend(tables.drain(..).map(|part| part.source(filter)));
    }
    let cache = (reuse == Reuse::Likely).then(|| cache.clone());
    for (parts, cache) in [(tables, None), (sections, cache)] {
        if !parts.is_empty() {
            sources.push(Arc::new(SmallParts {
                parts,
                filter: filter.clone(),
                cache,
                sum: Default::default(),
            }));
        }
    }
    sources.into_iter().collect()
}

/// Sums its parts when it is first asked.
struct SmallParts {
    parts: Vec<Part>,
    filter: KeyFilter,
    /// Only for stored sections, which never change.
    cache: Option<Arc<Cache>>,
    sum: std::sync::OnceLock<SharedTable>,
}

impl SmallParts {
    fn known_sum(&self) -> Option<TableSource> {
        let table =
            self.sum.get().cloned().or_else(|| self.cache.as_ref()?.sum_of(id_of(&self.parts)))?;
        Some(TableSource {
            table: self.sum.get_or_init(|| table).clone(),
            filter: self.filter.clone(),
        })
    }

    async fn summed(&self) -> Result<TableSource> {
        if let Some(sum) = self.known_sum() {
            return Ok(sum);
        }
        shardtop_query::pause().await;
        let mut sum = CountTable::default();
        for part in &self.parts {
            match &part.counts {
                Held::Live(table) => sum.add_table(&table.read()),
                Held::Stored(section) => {
                    for page in section.pages(1, KeyFilter::default())? {
                        sum.add_counts(&page?);
                    }
                }
            }
        }
        let table = self.sum.get_or_init(|| Arc::new(sum.into())).clone();
        self.cache.iter().for_each(|cache| cache.keep_sum(id_of(&self.parts), &table));
        Ok(TableSource { table, filter: self.filter.clone() })
    }
}

#[async_trait]
impl Source for SmallParts {
    async fn top(&self, size: usize) -> Result<Leaders> {
        self.summed().await?.top(size).await
    }

    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>> {
        // A few keys are quicker to find one part at a time, past the Bloom filters.
        if self.known_sum().is_none() && keys.len() <= 32 {
            let parts: Union = self.parts.iter().map(|part| part.source(&self.filter)).collect();
            return parts.lookup(keys).await;
        }
        self.summed().await?.lookup(keys).await
    }

    async fn scan(&self, at_least: u64) -> Result<Pages> {
        self.summed().await?.scan(at_least).await
    }

    async fn sketch(&self, kind: SketchKind) -> Result<Sketch> {
        self.summed().await?.sketch(kind).await
    }

    fn total(&self) -> u64 {
        self.parts.iter().map(Part::total).sum()
    }
}
