//! What the start of a file says about all of it: its format, and where its columns are.

use shardtop_core::filter::loose_name;
use shardtop_core::{Error, Result};

use crate::spec::{Format, Spec, Stamp};
use crate::{Decimal, InputFile, access_log, csv};

/// These stand for a field that has any of the names in them.
pub const ANY_LATITUDE: &str = "latitude or lat";
pub const ANY_LONGITUDE: &str = "longitude or lon or lng or long";

pub fn spellings(name: &str) -> Vec<&str> {
    match name {
        ANY_LATITUDE => "latitude Latitude LATITUDE lat Lat LAT".split(' ').collect(),
        ANY_LONGITUDE => "longitude Longitude LONGITUDE lon Lon LON lng Lng LNG long Long LONG"
            .split(' ')
            .collect(),
        _ => vec![name],
    }
}

#[derive(Debug, Default)]
pub struct Layout {
    pub file_name: String,
    pub shape: Shape,
    /// The fields that are read. A record has a place for each.
    pub names: Vec<String>,
    /// The field that gives events their time, if they need one.
    pub time: Option<usize>,
    /// None if the file does not tell.
    pub decimal: Option<Decimal>,
}

#[derive(Debug, Default)]
pub enum Shape {
    #[default]
    Lines,
    Csv(csv::Table),
    Jsonl,
    /// For each field that is read, its place among [`access_log::FIELDS`].
    AccessLog(Vec<usize>),
}

impl Layout {
    /// Also returns where the records begin. `None` if `start` is too little to tell.
    pub fn detect(
        spec: &Spec,
        file: &InputFile,
        start: &[u8],
        is_all: bool,
    ) -> Result<Option<(Self, usize)>> {
        let (file_name, mut names) = (file.name(), spec.field_names());
        let format = spec.format.unwrap_or_else(|| {
            match names.is_empty() && !spec.needs_times() && !spec.records {
                true => Format::Lines,
                false if spec.delimiter.is_some() => Format::Csv,
                false => Format::of_file_name(
                    &file.path.file_name().unwrap_or_default().to_string_lossy(),
                ),
            }
        });
        let time_name =
            spec.time.clone().or_else(|| (format == Format::AccessLog).then(|| "time".into()));
        let time =
            time_name.filter(|_| spec.needs_times() || spec.stamp == Stamp::OwnIfAny).map(|name| {
                names.iter().position(|known| *known == name).unwrap_or_else(|| {
                    names.push(name);
                    names.len() - 1
                })
            });
        let in_file = |error: Error| error.at(&file_name);
        if time.is_none() && spec.needs_times() {
            return Err(in_file(Error::invalid(
                "this needs the time of each record; name its field with --time",
            )));
        }
        let (shape, decimal, records_start) = match format {
            Format::Lines if names.is_empty() && !spec.records => (Shape::Lines, None, 0),
            Format::Lines => {
                return Err(in_file(Error::invalid(
                    "plain lines have no fields; say what they are with --format csv, tsv, jsonl or access-log",
                )));
            }
            Format::Jsonl => (Shape::Jsonl, None, 0),
            Format::AccessLog => {
                let places = names.iter().map(|name| find_name(name, &access_log::FIELDS));
                let hint = |error: Error| {
                    Error::invalid(format!("{error}; if this is not an access log, give --format"))
                };
                (
                    Shape::AccessLog(places.collect::<Result<_>>().map_err(hint).map_err(in_file)?),
                    None,
                    0,
                )
            }
            Format::Csv | Format::Tsv => {
                match csv::find_header(spec, format, &names, start, is_all).map_err(in_file)? {
                    Some(found) => (Shape::Csv(found.table), found.decimal, found.records_start),
                    None => return Ok(None),
                }
            }
        };
        Ok(Some((
            Self { file_name, shape, names, time, decimal: spec.decimal.or(decimal) },
            records_start,
        )))
    }

    /// The end of the last whole record of `text`, which starts with a record.
    pub fn last_boundary(&self, text: &[u8]) -> Option<usize> {
        match &self.shape {
            Shape::Csv(table) => table.dialect.last_boundary(text),
            _ => memchr::memrchr(b'\n', text).map(|at| at + 1),
        }
    }

    pub fn place_of(&self, name: &str) -> usize {
        self.names
            .iter()
            .position(|known| known == name)
            .expect("a layout has every field of its spec")
    }

    pub fn locate(&self, line: u64, error: Error) -> Error {
        error.at(format!("{}, line {line}", self.file_name))
    }
}

/// Finds a name as typed, or else whatever its case and the spaces around it.
pub fn find_name(wanted: &str, names: &[impl AsRef<str>]) -> Result<usize> {
    let places = |is_same: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&at| is_same(names[at].as_ref())).collect()
    };
    let mut found = places(&|name| name == wanted);
    if found.is_empty() {
        found = places(&|name| {
            spellings(wanted).iter().any(|wanted| loose_name(name) == loose_name(wanted))
        });
    }
    match found[..] {
        [only] => Ok(only),
        [] => Err(no_such_field(wanted, names)),
        [first, second, ..] => Err(Error::invalid(format!(
            "columns {} and {} are both called {wanted:?}; rename one of them",
            first + 1,
            second + 1
        ))),
    }
}

pub fn no_such_field(wanted: &str, names: &[impl AsRef<str>]) -> Error {
    const SHOWN: usize = 100;
    let shown: Vec<_> =
        names.iter().take(SHOWN).map(|name| shardtop_core::error::excerpt(name.as_ref())).collect();
    let more = if names.len() > SHOWN { " and more" } else { "" };
    Error::invalid(format!(
        "there is no field {wanted:?}; the fields are {}{more}",
        shown.join(", ")
    ))
}
