//! From records to events: the conditions, the time, the weight, the labels and the keys.

use std::sync::Arc;

use shardtop_core::batch_builder::{GroupId, LabelSetId};
use shardtop_core::filter::{Condition, Scale};
use shardtop_core::{BatchBuilder, Labels, Result, Window, compound};

use crate::chunk::Chunk;
use crate::keys::Keys;
use crate::layout::{Layout, Shape};
use crate::plain::{self, Splitter, Tokens};
use crate::record::{Record, RecordReader, Tally};
use crate::spec::{NGRAM_LABEL, Spec, Stamp};
use crate::{date, number};

/// One for each thread.
pub struct Extractor {
    spec: Arc<Spec>,
    tally: Tally,
    records: RecordReader,
    keys: Keys,
    label_token: Vec<u8>,
    splitter: Splitter,
    tokens: Tokens,
}

/// What the window makes of a record that meets the conditions.
#[derive(Clone, Copy)]
enum Timing {
    /// With the time that its events get, if any.
    Inside(Option<i64>),
    Missing,
}

/// The fields of the spec, as places in a record.
struct Places {
    keys: Vec<usize>,
    weight: Option<usize>,
    labels: Vec<usize>,
}

impl Places {
    fn new(spec: &Spec, layout: &Layout) -> Self {
        let places = |names: &[String]| names.iter().map(|name| layout.place_of(name)).collect();
        Self {
            keys: places(&spec.fields),
            weight: spec.weight.as_ref().map(|it| layout.place_of(it)),
            labels: places(&spec.labels),
        }
    }
}

impl Extractor {
    pub fn new(spec: Arc<Spec>) -> Self {
        let (tally, records, keys, label_token, splitter, tokens) = Default::default();
        Self { spec, tally, records, keys, label_token, splitter, tokens }
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn into_tally(self) -> Tally {
        self.tally
    }

    /// Adds the events of the chunk. Some are held back until [`Self::drain`].
    pub fn extract(&mut self, chunk: &Chunk, events: &mut BatchBuilder) -> Result<()> {
        let spec = &*self.spec;
        let has_short_way = matches!(chunk.layout.shape, Shape::Lines)
            && spec.regex.is_none()
            && spec.words.as_ref().is_none_or(|lengths| *lengths.end() == 1);
        if has_short_way && plain::is_simple(chunk.bytes(), spec.words.is_some()) {
            return match spec.words {
                None => self.splitter.count_lines(chunk.bytes(), events),
                Some(_) if self.tokens.count(chunk.bytes(), &mut self.splitter)? => {
                    self.drain(events)
                }
                Some(_) => Ok(()),
            };
        }
        let places = Places::new(spec, &chunk.layout);
        let (keys, token) = (&mut self.keys, &mut self.label_token);
        select(spec, &mut self.records, chunk, &mut self.tally, |record, timing| {
            let weight = match places.weight {
                Some(field) => {
                    record.parse(field, |text| number::parse_weight(text, record.layout.decimal))?
                }
                None => Some(1),
            };
            let has_keys = spec.records || keys.gather(spec, record, &places.keys)?;
            let time = if let Timing::Inside(time) = timing { time } else { None };
            let mut group = |events: &mut BatchBuilder, words| {
                label_set(spec, record, &places.labels, words, token, events)
                    .map(|labels| events.group(time, labels))
            };
            let (Some(weight), true, Timing::Inside(_)) = (weight, has_keys, timing) else {
                let shortest = spec.words.as_ref().map_or(0, |lengths| *lengths.start());
                return group(events, shortest).map(|group| events.add_missing(group, 1));
            };
            if spec.records {
                return group(events, 0)
                    .and_then(|group| events.add_record(group, record.to_json().as_bytes()));
            }
            let mut last: Option<(usize, GroupId)> = None;
            for (key, words) in keys.iter() {
                let id = last
                    .filter(|last| last.0 == words)
                    .map_or_else(|| group(events, words), |last| Ok(last.1))?;
                last = Some((words, id));
                events.add(id, key, weight)?;
            }
            Ok(())
        })
    }

    /// Hands over the records that are not ruled out, each with whether it has the time it needs.
    pub(crate) fn for_each_selected(
        &mut self,
        chunk: &Chunk,
        mut visit: impl FnMut(&Record, bool) -> Result<()>,
    ) -> Result<()> {
        let visit = |record: &Record, timing| visit(record, matches!(timing, Timing::Inside(_)));
        select(&self.spec, &mut self.records, chunk, &mut self.tally, visit)
    }

    /// Adds the events that were held back.
    pub fn drain(&mut self, events: &mut BatchBuilder) -> Result<()> {
        self.tokens.drain(self.spec.stop_words.as_ref(), events)
    }
}

/// Hands over the records that meet the conditions and are not outside the window.
#[inline]
fn select(
    spec: &Spec,
    records: &mut RecordReader,
    chunk: &Chunk,
    tally: &mut Tally,
    mut visit: impl FnMut(&Record, Timing) -> Result<()>,
) -> Result<()> {
    let conditions: Vec<_> =
        spec.conditions.iter().map(|it| (it, chunk.layout.place_of(&it.name))).collect();
    // Neighbours in a log often have the same time.
    let (mut last_text, mut last_time, mut times) = (String::new(), 0, tally.times);
    records.for_each(spec, chunk, tally, |record| {
        for &(condition, field) in &conditions {
            if !meets(spec, record, condition, field)? {
                return Ok(());
            }
        }
        let Some(field) = record.layout.time else { return visit(record, Timing::Inside(None)) };
        let time = record.parse(field, |text| {
            if text != last_text {
                last_time = date::parse(text, &spec.zone, spec.date_order)?;
                text.clone_into(&mut last_text);
            }
            Ok(last_time)
        });
        let Some(time) = time? else { return visit(record, Timing::Missing) };
        let second = Window::around(time, 1);
        times = Some(times.map_or(second, |times| times.hull(second)));
        let stamp = match spec.stamp {
            Stamp::Nothing => None,
            Stamp::Own | Stamp::OwnIfAny => Some(time),
            Stamp::SideOf(edge) => Some(Stamp::LATER.from - i64::from(time < edge)),
        };
        if spec.window.contains(time) { visit(record, Timing::Inside(stamp)) } else { Ok(()) }
    })?;
    tally.times = times;
    Ok(())
}

/// An array meets a condition if any of its elements does.
fn meets(spec: &Spec, record: &Record, condition: &Condition, field: usize) -> Result<bool> {
    let values = record.fields.all(field);
    for value in (values.len() == 0).then_some("").into_iter().chain(values) {
        let measure = |scale| match scale {
            Scale::Number => number::parse(value, record.layout.decimal),
            Scale::Time => date::parse(value, &spec.zone, spec.date_order).map(|time| time as f64),
        };
        if condition
            .holds(value, measure)
            .map_err(|error| error.at(format!("field {:?}", condition.name)))?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

#[inline]
fn label_set(
    spec: &Spec,
    record: &Record,
    fields: &[usize],
    words: usize,
    token: &mut Vec<u8>,
    events: &mut BatchBuilder,
) -> Result<LabelSetId> {
    let ngram = spec.has_ngram_label().then_some(words);
    if fields.is_empty() && ngram.is_none() {
        return Ok(LabelSetId::default());
    }
    token.clear();
    token.extend(ngram.map(|words| words as u8));
    for &field in fields {
        compound::push_part(token, record.parse(field, Ok)?.unwrap_or_default().as_bytes(), false);
    }
    events.label_set(token, || {
        let value = |&field| record.fields.all(field).next().unwrap_or_default().to_owned();
        let labels = spec.labels.iter().map(|name| name.trim()).zip(fields.iter().map(value));
        labels.chain(ngram.map(|words| (NGRAM_LABEL, words.to_string()))).collect::<Labels>()
    })
}
