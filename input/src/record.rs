//! The records of a chunk, whatever its format, and what becomes of those that cannot be read.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use shardtop_core::{Error, ErrorKind, Result, Window, limits};

use crate::chunk::Chunk;
use crate::csv::Row;
use crate::json::JsonReader;
use crate::layout::{Layout, Shape, no_such_field};
use crate::spec::Spec;
use crate::{access_log, json, number};

/// The values of the fields that are read. A field has none if it is missing, null or empty, and
/// several if it is a JSON array.
#[derive(Debug, Default)]
pub struct Fields {
    text: String,
    values: Vec<Vec<Range<usize>>>,
}

impl Fields {
    #[inline]
    pub fn reset(&mut self, fields: usize) {
        self.text.clear();
        self.values.resize_with(fields, Vec::new);
        self.values.iter_mut().for_each(Vec::clear);
    }

    #[inline]
    pub fn push(&mut self, field: usize, value: &str) {
        if !value.is_empty() {
            self.values[field].push(self.text.len()..self.text.len() + value.len());
            self.text.push_str(value);
        }
    }

    #[inline]
    pub fn all(&self, field: usize) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.values[field].iter().map(|range| &self.text[range.clone()])
    }
}

pub struct Record<'a> {
    /// Without its line end.
    pub text: &'a str,
    pub fields: &'a Fields,
    pub layout: &'a Layout,
    pub row: Option<&'a Row<'a>>,
}

impl<'a> Record<'a> {
    /// The whole record as a JSON object. Cells stay text, but a decimal comma becomes a point.
    pub fn to_json(&self) -> Cow<'a, str> {
        let members: Vec<(&str, Cow<str>)> = match (&self.layout.shape, self.row) {
            (Shape::Csv(table), Some(row)) => {
                let cell = |column| number::with_point(row.cell(column), self.layout.decimal);
                table
                    .columns
                    .iter()
                    .enumerate()
                    .map(|(column, name)| (name.trim(), cell(column)))
                    .collect()
            }
            (Shape::AccessLog(_), _) => {
                let values = access_log::split(self.text).unwrap_or_default();
                access_log::FIELDS.into_iter().zip(values.map(access_log::unescape)).collect()
            }
            _ => return self.text.trim().into(),
        };
        let mut json = serde_json::Serializer::new(Vec::with_capacity(3 * self.text.len()));
        // Memory takes every write.
        _ = serde::Serializer::collect_map(&mut json, members);
        String::from_utf8(json.into_inner()).unwrap_or_default().into()
    }

    /// Reads the value of a field that must not have several; an error names the field.
    #[inline]
    pub fn parse<T>(
        &self,
        field: usize,
        parse: impl FnOnce(&'a str) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut values = self.fields.all(field);
        let parsed = match values.len() {
            0 | 1 => values.next().map(parse).transpose(),
            count => Err(Error::invalid(format!("it has {count} values where one is needed"))),
        };
        parsed.map_err(|error| error.at(format!("field {:?}", self.layout.names[field])))
    }
}

/// What reading has found out, beside the events.
#[derive(Debug, Default)]
pub struct Tally {
    pub skipped: u64,
    /// Why one of those was skipped, and where.
    pub skipped_example: Option<Error>,
    example_order: (String, u64),
    /// From the earliest record to the latest, inside the window or not, if times were read.
    pub times: Option<Window>,
    /// Each JSON field that is read, and whether any record has had it.
    json_fields: Vec<(String, bool)>,
    /// The fields of some records, for as long as one that is read has not been found.
    json_names: BTreeSet<String>,
}

impl Tally {
    pub fn merge(&mut self, other: Self) {
        if other.skipped > 0 && (self.skipped == 0 || other.example_order < self.example_order) {
            (self.skipped_example, self.example_order) =
                (other.skipped_example, other.example_order);
        }
        self.skipped += other.skipped;
        self.times = self.times.into_iter().chain(other.times).reduce(Window::hull);
        self.json_names.extend(other.json_names);
        self.note_json_fields(other.json_fields);
    }

    fn note_json_fields(&mut self, fields: Vec<(String, bool)>) {
        if self.json_fields.is_empty() {
            self.json_fields = fields;
        } else {
            self.json_fields.iter_mut().zip(fields).for_each(|(ours, theirs)| ours.1 |= theirs.1);
        }
    }

    /// JSON has no header, so a field is known to be misspelt only when no record has had it.
    pub fn check_fields(&self) -> Result<()> {
        match self.json_fields.iter().find(|(_, was_seen)| !was_seen && !self.json_names.is_empty())
        {
            Some((name, _)) => Err(no_such_field(name, &Vec::from_iter(&self.json_names))),
            None => Ok(()),
        }
    }
}

#[derive(Default)]
pub struct RecordReader {
    fields: Fields,
}

impl RecordReader {
    /// An error from `visit` makes the record a bad one.
    pub fn for_each(
        &mut self,
        spec: &Spec,
        chunk: &Chunk,
        tally: &mut Tally,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let (text, not_text) = as_text(chunk.bytes());
        let (layout, fields) = (&*chunk.layout, &mut self.fields);
        let mut finish =
            |range: Range<usize>, fields: &Fields, row: Option<&Row>, parsed: Result<()>| {
                let first_bad = not_text.get(not_text.partition_point(|&at| at < range.start));
                let outcome = match first_bad.filter(|&&at| at < range.end) {
                    Some(_) => Err(not_in_encoding(spec)),
                    None => limits::check_record(&text.as_bytes()[range.clone()]).and(parsed),
                };
                match outcome.and_then(|()| {
                    visit(&Record { text: &text[range.clone()], fields, layout, row })
                }) {
                    Ok(()) => Ok(()),
                    Err(error) => reject(spec, chunk, tally, range.start, error),
                }
            };
        match &layout.shape {
            Shape::Csv(table) => {
                return table.for_each(
                    &text,
                    chunk.ends_file && !spec.keeps_totals,
                    fields,
                    finish,
                );
            }
            Shape::Lines => {
                return lines(&text).try_for_each(|line| finish(line, fields, None, Ok(())));
            }
            _ => {}
        }
        let mut json = JsonReader::new(&layout.names);
        for line in lines(&text) {
            fields.reset(layout.names.len());
            let parsed = match &layout.shape {
                Shape::AccessLog(places) => access_log::read(&text[line.clone()], places, fields),
                _ => json.read(&text[line.start..], line.len(), fields),
            };
            finish(line, fields, None, parsed)?;
        }
        if matches!(layout.shape, Shape::Jsonl) {
            tally.note_json_fields(layout.names.iter().cloned().zip(json.seen).collect());
            if tally.json_fields.iter().any(|(_, was_seen)| !was_seen)
                && tally.json_names.len() < 200
            {
                lines(&text)
                    .take(50)
                    .for_each(|line| json::list_fields(&text[line], &mut tally.json_names));
            }
        }
        Ok(())
    }
}

#[cold]
fn reject(
    spec: &Spec,
    chunk: &Chunk,
    tally: &mut Tally,
    offset: usize,
    error: Error,
) -> Result<()> {
    if error.kind != ErrorKind::Invalid {
        return Err(chunk.locate(offset, error));
    }
    if !spec.skip_bad {
        return Err(chunk
            .locate(offset, Error::invalid(format!("{error} (--skip-bad skips such records)"))));
    }
    if tally.skipped_example.is_none() {
        tally.skipped_example = Some(chunk.locate(offset, error));
        tally.example_order = (chunk.layout.file_name.clone(), chunk.first_line);
    }
    tally.skipped += 1;
    Ok(())
}

fn not_in_encoding(spec: &Spec) -> Error {
    Error::invalid(format!(
        "the text is not valid {}; name its encoding, as in --encoding windows-1252",
        spec.encoding.name()
    ))
}

/// The bytes with `?` for each that is not UTF-8, and the offsets of those.
pub fn as_text(bytes: &[u8]) -> (Cow<'_, str>, Vec<usize>) {
    if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
        return (text.into(), Vec::new());
    }
    let (mut text, mut offsets) = (String::with_capacity(bytes.len()), Vec::new());
    for run in bytes.utf8_chunks() {
        text.push_str(run.valid());
        offsets.extend((!run.invalid().is_empty()).then_some(text.len()));
        text.extend(run.invalid().iter().map(|_| '?'));
    }
    (text.into(), offsets)
}

/// The lines that are not blank, without their ends.
fn lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let line = move |end: usize| {
        let start = std::mem::replace(&mut start, end + 1);
        start..end - usize::from(text.as_bytes()[start..end].ends_with(b"\r"))
    };
    ends.map(line).filter(|line| !text[line.clone()].trim_ascii_start().is_empty())
}
