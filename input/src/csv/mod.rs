//! CSV and TSV.

mod header;
mod split;

use std::ops::Range;

use shardtop_core::{Error, Result};

pub use self::header::find_header;
use self::split::Dialect;
pub use self::split::Row;
use crate::record::Fields;

#[derive(Debug, Default)]
pub struct Table {
    pub dialect: Dialect,
    pub columns: Vec<String>,
    /// The header as it is written, which stands again where exports were joined.
    header: String,
    /// For each field that is read, its column.
    places: Vec<usize>,
}

impl Table {
    /// Hands over each row that has content, with the outcome of reading its fields.
    #[inline]
    pub fn for_each(
        &self,
        text: &str,
        may_end_in_totals: bool,
        fields: &mut Fields,
        mut visit: impl FnMut(Range<usize>, &Fields, Option<&Row>, Result<()>) -> Result<()>,
    ) -> Result<()> {
        self.dialect.for_each_row(text, |row| {
            if row.is_blank() || (self.columns.len() > 1 && row.text() == self.header) {
                return Ok(());
            }
            fields.reset(self.places.len());
            self.places
                .iter()
                .enumerate()
                .for_each(|(field, &column)| fields.push(field, &row.cell(column)));
            let is_totals =
                may_end_in_totals && self.columns.len() > 1 && row.is_last() && is_totals(row);
            visit(
                row.range(),
                fields,
                Some(row),
                if is_totals { Err(Error::invalid(TOTALS)) } else { self.check(row) },
            )
        })
    }

    /// A short row only lacks values, but in a long one they may have slid into other columns.
    #[inline]
    fn check(&self, row: &Row) -> Result<()> {
        if let Some(fault) = row.fault {
            return Err(Error::invalid(format!(
                "{fault}; if quotes are ordinary text here, give --no-quotes"
            )));
        }
        if (self.columns.len()..row.len()).all(|column| row.cell(column).is_empty()) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the row has {} cells where the header has {}; a cell that holds {:?} needs quotes",
            row.len(),
            self.columns.len(),
            char::from(self.dialect.delimiter)
        )))
    }
}

const TOTALS: &str =
    "the last row looks like the sum of the others; if it is data, give --keep-totals";

fn is_totals(row: &Row) -> bool {
    let first = (0..row.len())
        .map(|column| row.cell(column))
        .find(|cell| !cell.is_empty())
        .unwrap_or_default();
    ["Total", "TOTAL", "Totals", "Grand Total", "Grand total"]
        .contains(&first.trim_end_matches(':'))
}
