//! Which sections a new segment gets. A flush and a merge differ only in the parts that they bring.
//!
//! Each stream gets its base sections, with old minutes rolled up into hours, and then the sums
//! that keep queries short: over all label sets, and over hours, days and all time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::TryStreamExt;
use shardtop_core::filter::KeyFilter;
use shardtop_core::model::StreamState;
use shardtop_core::time::{self, DAY, HOUR};
use shardtop_core::{Bucket, Error, Result};
use shardtop_query::Source;

use super::file::BlobWriter;
use super::format::{Directory, SectionEntry, SectionKind};
use super::section_writer::SectionWriter;
use super::{Segment, SegmentFile};
use crate::catalog::StreamStates;
use crate::part::{self, ALL_LABEL_SETS, Held, Part, Place, Reuse};

/// A sum of fewer sections saves a query too little for its space.
const MIN_SUMMED: usize = 5;

pub fn write(
    file: SegmentFile,
    mut parts: Vec<Part>,
    streams: &StreamStates,
    stopping: &AtomicBool,
) -> Result<Arc<Segment>> {
    let mut writer = SegmentWriter { out: BlobWriter::new(file), entries: Vec::new(), stopping };
    parts.sort_by_key(|part| part.place);
    for parts in parts.chunk_by(|a, b| a.place.stream == b.place.stream) {
        writer.write_stream(parts, &streams[&parts[0].place.stream])?;
    }
    let SegmentWriter { mut out, mut entries, .. } = writer;
    entries.sort_by_key(|it| (it.stream, it.label_set, it.from, Reverse(it.to)));
    let stored = Directory { entries };
    let directory = out.write_message(&stored)?;
    out.sync()?;
    Ok(Arc::new(Segment { file: out.file, directory, entries: stored.entries }))
}

struct SegmentWriter<'a> {
    out: BlobWriter,
    entries: Vec<SectionEntry>,
    stopping: &'a AtomicBool,
}

fn group_by(parts: &[Part], place_of: impl Fn(Place) -> Place) -> BTreeMap<Place, Vec<Part>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    parts
        .iter()
        .for_each(|part| groups.entry(place_of(part.place)).or_default().push(part.clone()));
    groups
}

impl SegmentWriter<'_> {
    fn write_stream(&mut self, parts: &[Part], stream: &StreamState) -> Result<()> {
        // Within a segment, an hour is kept either whole or by the minute, for all label sets.
        let buckets = parts.iter().map(|part| part.place.bucket);
        let hours: BTreeSet<Bucket> = buckets.filter(|bucket| bucket.seconds() == HOUR).collect();
        let hours_before = stream.settings().hours_before(time::now());
        let rolled_up = |place: Place| {
            let hour = Bucket::around(place.bucket.from, HOUR);
            if hour.to <= hours_before || hours.contains(&hour) {
                Place { bucket: hour, ..place }
            } else {
                place
            }
        };
        let kind = if stream.holds_records() { SectionKind::Records } else { SectionKind::Counts };
        let groups = group_by(parts, rolled_up).into_iter();
        let mut written: Vec<Part> = groups
            .map(|(place, parts)| self.write_section(kind, place, &parts))
            .collect::<Result<_>>()?;
        if kind == SectionKind::Records {
            return Ok(());
        }
        self.out.make_readable()?;
        if written.chunk_by(|a, b| a.place.label_set == b.place.label_set).count() >= MIN_SUMMED {
            for (place, parts) in
                group_by(&written, |place| Place { label_set: ALL_LABEL_SETS, ..place })
            {
                written.push(self.sum_over_labels(place, &parts)?);
            }
        }
        for width in [Some(HOUR), Some(DAY), None] {
            self.out.make_readable()?;
            let widen = |from| width.map_or(Bucket::ALL, |width| Bucket::around(from, width));
            let groups =
                group_by(&written, |place| Place { bucket: widen(place.bucket.from), ..place });
            written.clear();
            for (place, parts) in groups {
                if parts.len() < MIN_SUMMED {
                    written.extend(parts);
                    continue;
                }
                // A sum claims only the time that it has counts for, so that more windows cover it.
                let bucket =
                    parts.iter().fold(parts[0].place.bucket, |all, it| all.hull(it.place.bucket));
                written.push(self.write_section(
                    SectionKind::SumOverTime,
                    Place { bucket, ..place },
                    &parts,
                )?);
            }
        }
        Ok(())
    }

    fn sum_over_labels(&mut self, place: Place, parts: &[Part]) -> Result<Part> {
        let kind = SectionKind::SumOverLabels;
        // The sum of one section is that section, under a second name.
        let [Part { counts: Held::Stored(only), .. }] = parts else {
            return self.write_section(kind, place, parts);
        };
        Ok(self.list(SectionEntry {
            kind: kind.into(),
            label_set: place.label_set,
            ..*only.entry()
        }))
    }

    fn write_section(&mut self, kind: SectionKind, place: Place, parts: &[Part]) -> Result<Part> {
        let source =
            part::combine(parts, &KeyFilter::default(), &self.out.file.cache, Reuse::Never);
        let Place { stream, label_set, bucket: Bucket { from, to } } = place;
        let missing = parts.iter().map(|part| part.missing).sum();
        let entry = SectionEntry {
            kind: kind.into(),
            stream,
            label_set,
            from,
            to,
            missing,
            ..Default::default()
        };
        let mut section = SectionWriter::new(&mut self.out, entry);
        let mut pages = pollster::block_on(source.scan(1))?;
        while let Some(page) = pollster::block_on(pages.try_next())? {
            if self.stopping.load(Ordering::Relaxed) {
                return Err(Error::internal("the shard is stopping"));
            }
            section.add(page)?;
        }
        let entry = section.finish()?;
        Ok(self.list(entry))
    }

    fn list(&mut self, entry: SectionEntry) -> Part {
        self.entries.push(entry);
        super::part(&self.out.file, &entry)
    }
}
