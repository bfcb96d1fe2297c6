//! The live tables: everything that is in the log and not yet in a segment.

use std::collections::BTreeMap;

use shardtop_core::Window;
use shardtop_query::SharedTable;

use crate::part::{Held, Part, Place};

#[derive(Default)]
pub struct LiveTables {
    tables: BTreeMap<Place, (SharedTable, u64)>,
}

impl LiveTables {
    /// The table for a place, which is also told of `missing` records.
    pub fn table(&mut self, place: Place, missing: u64) -> SharedTable {
        let (table, all_missing) = self.tables.entry(place).or_default();
        *all_missing += missing;
        table.clone()
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.tables.iter().map(part)
    }

    /// The stream's parts that overlap the window.
    pub fn parts_of(&self, stream: u64, window: Window) -> impl Iterator<Item = Part> {
        let first = Place { stream, label_set: 0, bucket: Window::ALL };
        let of_stream =
            self.tables.range(first..).take_while(move |(place, _)| place.stream == stream);
        of_stream.filter(move |(place, _)| place.bucket.overlaps(window)).map(part)
    }
}

fn part((&place, (table, missing)): (&Place, &(SharedTable, u64))) -> Part {
    Part { place, missing: *missing, counts: Held::Live(table.clone()) }
}
