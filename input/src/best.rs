//! The k best records by a score, from chunks of a file or from a shard's stored records.

use std::collections::BTreeSet;

use shardtop_core::error::excerpt;
use shardtop_core::ranking::{Hit, Point, Ranking};
use shardtop_core::select::{FirstK, Score};
use shardtop_core::{Counts, Result};

use crate::json::{self, JsonReader};
use crate::layout::{ANY_LATITUDE, ANY_LONGITUDE, Layout, Shape};
use crate::record::{Fields, Record};
use crate::{Chunk, Extractor, number};

pub struct Best {
    ranking: Ranking,
    k: usize,
    first: FirstK<Hit>,
    /// Records that have no score.
    pub missing: u64,
    /// Stored records whose score cannot be read, if those are skipped.
    pub skipped: u64,
    /// Whether any stored record has had each field.
    pub seen: Vec<bool>,
    /// The fields of some stored records.
    pub names: BTreeSet<String>,
}

/// The fields that a score is made of.
pub fn score_fields(ranking: &Ranking) -> Vec<String> {
    match ranking {
        Ranking::Highest(field) | Ranking::Lowest(field) => vec![field.clone()],
        Ranking::Nearest(_, given) => given
            .iter()
            .zip([ANY_LATITUDE, ANY_LONGITUDE])
            .map(|(given, usual)| given.as_deref().unwrap_or(usual).into())
            .collect(),
    }
}

impl Best {
    pub fn new(ranking: &Ranking, k: usize) -> Self {
        let seen = vec![false; score_fields(ranking).len()];
        Self {
            ranking: ranking.clone(),
            k,
            first: FirstK::new(k),
            missing: 0,
            skipped: 0,
            seen,
            names: BTreeSet::new(),
        }
    }

    /// The extractor's fields are the [`score_fields`].
    pub fn add_chunk(&mut self, extractor: &mut Extractor, chunk: &Chunk) -> Result<()> {
        let fields: Vec<usize> =
            score_fields(&self.ranking).iter().map(|name| chunk.layout.place_of(name)).collect();
        extractor.for_each_selected(chunk, |record, has_time| match has_time {
            true => self.add(record, &fields, 1),
            false => {
                self.missing += 1;
                Ok(())
            }
        })
    }

    /// Each key is a record in JSON, and its count says how often it came.
    pub fn add_stored(&mut self, records: &Counts, skip_bad: bool) -> Result<()> {
        let layout =
            Layout { shape: Shape::Jsonl, names: score_fields(&self.ranking), ..Layout::default() };
        let (mut reader, mut fields, places) = (
            JsonReader::new(&layout.names),
            Fields::default(),
            Vec::from_iter(0..layout.names.len()),
        );
        let all = String::from_utf8_lossy(&records.keys);
        for span in records.spans() {
            let text =
                all.get(span.start as usize..(span.start + span.len) as usize).unwrap_or_default();
            fields.reset(places.len());
            let read = reader.read(text, text.len(), &mut fields);
            match read.and_then(|()| {
                self.add(
                    &Record { text, fields: &fields, layout: &layout, row: None },
                    &places,
                    span.weight,
                )
            }) {
                Err(_) if skip_bad => self.skipped += span.weight,
                outcome => outcome.map_err(|error| {
                    error.at(format!("the record {} (--skip-bad skips it)", excerpt(text)))
                })?,
            }
            if self.names.is_empty() {
                json::list_fields(text, &mut self.names);
            }
        }
        self.seen.iter_mut().zip(reader.seen).for_each(|(ever, now)| *ever |= now);
        Ok(())
    }

    fn add(&mut self, record: &Record, fields: &[usize], copies: u64) -> Result<()> {
        let number =
            |at: usize| record.parse(fields[at], |text| number::parse(text, record.layout.decimal));
        let score = match &self.ranking {
            Ranking::Nearest(origin, _) => {
                let place = number(0)?
                    .zip(number(1)?)
                    .map(|(latitude, longitude)| Point::new(latitude, longitude));
                place.transpose()?.map(|place| origin.distance_km(place))
            }
            _ => number(0)?,
        };
        match score.map(|score| Score(self.ranking.flip(score))) {
            None => self.missing += copies,
            Some(rank) if self.first.last().is_some_and(|last| rank > last.rank) => {}
            Some(rank) => {
                let hit = Hit { rank, record: record.to_json().into() };
                std::iter::repeat_n(hit, self.k.min(copies as usize))
                    .for_each(|hit| _ = self.first.offer(hit));
            }
        }
        Ok(())
    }

    pub fn into_hits(self) -> Vec<Hit> {
        self.first.into_sorted()
    }
}
