//! Splits text into rows and cells by RFC 4180, looking only at the bytes that matter.
//!
//! A quote opens a cell only at its start, after any spaces; elsewhere it is text, as in `5" disk`.
//! The `csv` crate, which the tests compare with, reads the same but a byte at a time.

use std::borrow::Cow;
use std::ops::Range;

use shardtop_core::Result;

use crate::positions::{equal_to, positions};

#[derive(Debug, Clone, Copy, Default)]
pub struct Dialect {
    pub delimiter: u8,
    pub has_quotes: bool,
}

pub struct Row<'a> {
    dialect: Dialect,
    chunk: &'a str,
    start: usize,
    /// Where each cell ends.
    ends: Vec<usize>,
    pub fault: Option<&'static str>,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start..self.ends.last().copied().unwrap_or(self.start)
    }

    #[inline]
    pub fn text(&self) -> &'a str {
        &self.chunk[self.range()]
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.has_no_cells(self.text())
    }

    pub fn is_last(&self) -> bool {
        self.has_no_cells(&self.chunk[self.range().end..])
    }

    #[inline]
    fn has_no_cells(&self, text: &str) -> bool {
        text.bytes().all(|byte| byte == self.dialect.delimiter || byte.is_ascii_whitespace())
    }

    /// Without its quotes, and without spaces outside them. Empty past the end of the row.
    #[inline]
    pub fn cell(&self, column: usize) -> Cow<'a, str> {
        let Some(&end) = self.ends.get(column) else { return Cow::Borrowed("") };
        let start = column.checked_sub(1).map_or(self.start, |before| self.ends[before] + 1);
        let cell = self.chunk[start..end].trim_matches(' ');
        let quoted = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        match quoted.filter(|_| self.dialect.has_quotes) {
            Some(inner) if memchr::memchr(b'"', inner.as_bytes()).is_some() => {
                inner.replace("\"\"", "\"").into()
            }
            inner => inner.unwrap_or(cell).into(),
        }
    }
}

impl Dialect {
    /// `text` starts with a row, and no quoted cell is open at `at`.
    #[inline]
    fn opens_cell(self, text: &[u8], at: usize) -> bool {
        let before = text[..at].iter().rfind(|&&byte| byte != b' ');
        self.has_quotes && before.is_none_or(|&byte| byte == self.delimiter || byte == b'\n')
    }

    /// Moves past a quoted cell, and returns where its closing quote is.
    #[inline]
    fn close_cell(text: &[u8], marks: &mut impl Iterator<Item = usize>) -> Option<usize> {
        loop {
            let at = marks.find(|&at| text[at] == b'"')?;
            if text.get(at + 1) != Some(&b'"') {
                return Some(at);
            }
            marks.next();
        }
    }

    /// The end of the last line that does not end inside a quoted cell.
    pub fn last_boundary(self, text: &[u8]) -> Option<usize> {
        let mut quotes = positions(text, |bytes| equal_to(bytes, b'"'));
        let mut quoted = Vec::new();
        while let Some(open) = quotes.find(|&at| self.opens_cell(text, at)) {
            quoted.push(open..Self::close_cell(text, &mut quotes).unwrap_or(text.len()));
        }
        let mut end = text.len();
        loop {
            let line_end = memchr::memrchr(b'\n', &text[..end])?;
            match quoted[..quoted.partition_point(|cell| cell.start < line_end)].last() {
                Some(cell) if cell.contains(&line_end) => end = cell.start,
                _ => return Some(line_end + 1),
            }
        }
    }

    #[inline]
    pub fn for_each_row(
        self,
        chunk: &str,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let text = chunk.as_bytes();
        let is_mark = |bytes| {
            equal_to(bytes, self.delimiter) | equal_to(bytes, b'\n') | equal_to(bytes, b'"')
        };
        let mut marks = positions(text, is_mark);
        let mut row = Row { dialect: self, chunk, start: 0, ends: Vec::new(), fault: None };
        while row.start < text.len() {
            let end = loop {
                let Some(at) = marks.next() else { break text.len() };
                if text[at] == self.delimiter {
                    row.ends.push(at);
                } else if text[at] == b'\n' {
                    break at;
                } else if self.opens_cell(text, at) {
                    row.fault =
                        row.fault.or(self.fault_after(text, Self::close_cell(text, &mut marks)));
                }
            };
            row.ends.push(end - usize::from(text[row.start..end].ends_with(b"\r")));
            visit(&row)?;
            row.ends.clear();
            (row.start, row.fault) = (end + 1, None);
        }
        Ok(())
    }

    /// Text after a closing quote is how a stray opening quote shows, rows later.
    #[inline]
    fn fault_after(self, text: &[u8], close: Option<usize>) -> Option<&'static str> {
        let Some(close) = close else { return Some("a quote is never closed") };
        let next = text[close + 1..].iter().find(|&&byte| byte != b' ' && byte != b'\r');
        next.filter(|&&byte| byte != self.delimiter && byte != b'\n')
            .map(|_| "a cell goes on after its closing quote")
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const COMMAS: Dialect = Dialect { delimiter: b',', has_quotes: true };

    /// None for a row with a fault.
    fn rows(text: &str) -> Vec<Option<Vec<String>>> {
        let mut rows = Vec::new();
        let keep = |row: &Row| {
            let cells = || (0..row.len()).map(|column| row.cell(column).into_owned()).collect();
            rows.extend((!row.text().is_empty()).then(|| row.fault.is_none().then(cells)));
            Ok(())
        };
        COMMAS.for_each_row(text, keep).unwrap();
        rows
    }

    fn random_text(random: &mut StdRng, pieces: &[&str]) -> String {
        (0..random.random_range(0..150)).map(|_| *pieces.choose(random).unwrap()).collect()
    }

    #[test]
    fn rows_are_those_of_the_csv_crate() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..3000 {
            let text = random_text(
                &mut random,
                &["a", "é", ",", ",", "\"", "\"\"", "\n", "\r\n", ",\"", "\","],
            );
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            let theirs: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
            let ours = rows(&text);
            assert_eq!(ours.len(), theirs.len(), "{text:?}");
            assert!(
                ours.iter()
                    .zip(&theirs)
                    .all(|(ours, theirs)| ours.as_ref().is_none_or(|it| it == theirs)),
                "{text:?}"
            );
        }
    }

    #[test]
    fn any_cut_at_a_boundary_gives_the_same_rows() {
        let mut random = StdRng::seed_from_u64(2);
        for _ in 0..3000 {
            let text = random_text(
                &mut random,
                &["a", " ", ",", "\"", "\"\"", "\n", "\r\n", ",\"", "\","],
            );
            let seen = random.random_range(0..=text.len());
            let cut = COMMAS.last_boundary(&text.as_bytes()[..seen]).unwrap_or(0);
            assert_eq!(
                [rows(&text[..cut]), rows(&text[cut..])].concat(),
                rows(&text),
                "{text:?} at {cut}"
            );
        }
    }
}
