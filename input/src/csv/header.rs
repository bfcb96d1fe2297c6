//! Finds the delimiter and the header, which may stand below a title.
//!
//! The names that the user gave say which reading is meant. Only a row with more cells than all
//! above it can be the header, so that a misspelt name is never found among the values.

use shardtop_core::{Error, Result};

use super::Table;
use super::split::Dialect;
use crate::layout::find_name;
use crate::number::Decimal;
use crate::record::as_text;
use crate::spec::{Format, Spec};

const SAMPLE_ROWS: usize = 100;
const TITLE_ROWS: usize = 30;

pub struct Found {
    pub table: Table,
    pub decimal: Option<Decimal>,
    pub records_start: usize,
}

struct SampleRow {
    cells: Vec<String>,
    filled: usize,
    range: std::ops::Range<usize>,
}

/// The first rows, as one delimiter splits them.
struct Sample {
    dialect: Dialect,
    rows: Vec<SampleRow>,
}

impl Sample {
    fn new(dialect: Dialect, text: &str) -> Self {
        let mut rows = Vec::new();
        _ = dialect.for_each_row(text, |row| {
            let cells: Vec<String> = (0..row.len()).map(|column| row.cell(column).into()).collect();
            let filled = cells.iter().filter(|cell| !cell.trim().is_empty()).count();
            // Blank rows only count as a gap, however many there are.
            if filled > 0 || rows.last().is_some_and(|last: &SampleRow| last.filled > 0) {
                rows.push(SampleRow { cells, filled, range: row.range() });
            }
            if rows.len() < SAMPLE_ROWS { Ok(()) } else { Err(Error::internal("enough")) }
        });
        Self { dialect, rows }
    }

    /// The most common number of cells, and how many rows have it.
    fn usual_width(&self) -> (usize, usize) {
        let widths = || self.rows.iter().filter(|row| row.filled > 0).map(|row| row.cells.len());
        let with_count = |width| (widths().filter(|&other| other == width).count(), width);
        widths().map(with_count).max().map_or((0, 0), |(count, width)| (width, count))
    }

    /// A reading that splits many rows alike is the likely one.
    fn merit(&self) -> (bool, usize, usize) {
        let (width, rows) = self.usual_width();
        (width > 1, rows, width)
    }

    fn header_candidates(&self) -> impl Iterator<Item = usize> {
        let mut most_above = 0;
        (0..self.rows.len().min(TITLE_ROWS)).filter(move |&at| {
            let (filled, follows_gap) =
                (self.rows[at].filled, at > 0 && self.rows[at - 1].filled == 0);
            let is_candidate =
                filled > most_above || (filled > 0 && follows_gap && (most_above == 1 || at <= 3));
            most_above = most_above.max(filled);
            is_candidate
        })
    }

    /// The first candidate that is as wide as the rows below it.
    fn likely_header(&self) -> Option<usize> {
        let width = self.usual_width().0;
        let is_wide =
            |&at: &usize| self.rows[at].cells.len() >= width && 2 * self.rows[at].filled > width;
        self.header_candidates().find(is_wide).or_else(|| self.header_candidates().next())
    }

    fn into_found(
        self,
        columns: Vec<String>,
        header: Option<usize>,
        names: &[String],
        text: &str,
    ) -> Result<Found> {
        let places = names.iter().map(|name| find_name(name, &columns)).collect::<Result<_>>()?;
        let cells = self.rows.iter().flat_map(|row| &row.cells).map(String::as_str);
        // Where cells are not split at commas, 1.234 may well be a thousand and more.
        let decimal = Decimal::shown_by(cells)
            .or((self.dialect.delimiter == b';').then_some(Decimal::Unsure));
        let range = header.map_or(0..0, |at| self.rows[at].range.clone());
        let table =
            Table { dialect: self.dialect, columns, header: text[range.clone()].into(), places };
        Ok(Found { table, decimal, records_start: range.end })
    }
}

/// `None` if no header is found, and more of the file is still to come.
pub fn find_header(
    spec: &Spec,
    format: Format,
    names: &[String],
    start: &[u8],
    is_all: bool,
) -> Result<Option<Found>> {
    let whole_lines =
        if is_all { start.len() } else { memchr::memrchr(b'\n', start).map_or(0, |at| at + 1) };
    let (text, not_text) = as_text(&start[..whole_lines]);
    // The last of equals wins.
    let delimiters = match (spec.delimiter, format) {
        (Some(delimiter), _) => vec![delimiter],
        (None, Format::Tsv) => b"|;,\t".to_vec(),
        (None, _) => b"|\t;,".to_vec(),
    };
    let sample = |delimiter| Sample::new(Dialect { delimiter, has_quotes: spec.has_quotes }, &text);
    let mut samples: Vec<Sample> = delimiters.into_iter().map(sample).collect();
    samples.sort_by_key(Sample::merit);

    let has_names = |row: &SampleRow| {
        !names.is_empty() && names.iter().all(|it| find_name(it, &row.cells).is_ok())
    };
    let named = (0..samples.len()).flat_map(|which| {
        let sample = &samples[which];
        let found = sample.header_candidates().filter(move |&at| has_names(&sample.rows[at]));
        // A title may be the name of a column, but then it stands alone.
        found.map(move |at| ((sample.rows[at].filled > 1, std::cmp::Reverse(at), which), at))
    });
    if let Some(((.., which), at)) = named.max().filter(|_| spec.has_header) {
        let mut sample = samples.swap_remove(which);
        // A single column whose values hold a comma is still a single column.
        if sample.rows[at].cells.len() == 1 && spec.delimiter.is_none() {
            sample.dialect.delimiter = if format == Format::Tsv { b'\t' } else { b',' };
        }
        let columns = sample.rows[at].cells.clone();
        return sample.into_found(columns, Some(at), names, &text).map(Some);
    }
    let sample = samples.pop().expect("there is always a delimiter to try");
    let Some(at) = sample.likely_header() else {
        let table =
            Table { dialect: sample.dialect, places: vec![0; names.len()], ..Table::default() };
        return Ok(is_all.then_some(Found { table, decimal: None, records_start: 0 }));
    };
    if !spec.has_header {
        let width = sample.rows.iter().map(|row| row.cells.len()).fold(0, usize::max);
        return sample
            .into_found((1..=width).map(|it| it.to_string()).collect(), None, names, &text)
            .map(Some);
    }
    if !is_all && !names.is_empty() && sample.rows.len() < 5 {
        return Ok(None);
    }
    let is_garbled = not_text.iter().any(|offset| sample.rows[at].range.contains(offset));
    let columns = sample.rows[at].cells.clone();
    sample.into_found(columns, Some(at), names, &text).map(Some).map_err(|error| match is_garbled {
        true => Error::invalid(format!(
            "{error}, but the header is not valid {}; give --encoding",
            spec.encoding.name()
        )),
        false => error,
    })
}
