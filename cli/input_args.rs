//! The flags that say how files become keys.

use std::io::IsTerminal;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::ValueEnum;
use jiff::tz::TimeZone;
use shardtop_core::filter::{self, Condition};
use shardtop_core::{Error, Result};
use shardtop_input::{DateOrder, Decimal, Format, InputFile, Spec, StopWords};

const MAX_NGRAM: usize = 16;

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "From a file to keys (by default each line is a key)")]
pub struct InputArgs {
    /// A CSV column, a dotted JSON path or an access-log field; repeat it for compound keys
    #[arg(long, short, value_name = "NAME")]
    field: Vec<String>,
    /// Count words, in any script, in lower case
    #[arg(long, short)]
    words: bool,
    /// Count phrases of so many words; each length of a range is ranked apart
    #[arg(long, value_name = "2|1..4", value_parser = parse_ngrams)]
    ngrams: Option<RangeInclusive<usize>>,
    /// Leave out common words: a language such as en, or a file of words
    #[arg(long, value_name = "LANGUAGE|FILE")]
    stop_words: Option<String>,
    /// Count each match, or its first group
    #[arg(long, value_name = "RE", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Add this field's whole number in place of 1
    #[arg(long, value_name = "FIELD")]
    weight: Option<String>,
    /// The field that has the record's time; an access log uses its own
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// Keep this field as a label, for --where and --by on the stream
    #[arg(long, value_name = "FIELD")]
    label: Vec<String>,
    /// By default it follows from the file's name
    #[arg(long, value_enum)]
    format: Option<FormatArg>,
    /// The encoding of files that have no byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Skip records that cannot be read, and say how many
    #[arg(long)]
    pub skip_bad: bool,
    /// What separates CSV cells; by default the header shows it
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// The CSV has no header; its columns are called 1, 2, 3
    #[arg(long)]
    no_header: bool,
    /// Quotes in the CSV are ordinary text
    #[arg(long)]
    no_quotes: bool,
    /// A last row that starts with "Total" is data like any other
    #[arg(long)]
    keep_totals: bool,
    /// How to read a number such as 1,234
    #[arg(long, value_enum)]
    decimal: Option<DecimalArg>,
    /// How to read a date such as 03/04/2020
    #[arg(long, value_enum)]
    date_order: Option<DateOrderArg>,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
enum FormatArg {
    Lines,
    Csv,
    Tsv,
    Jsonl,
    AccessLog,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
enum DecimalArg {
    Point,
    Comma,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
enum DateOrderArg {
    Dmy,
    Mdy,
}

fn parse_ngrams(text: &str) -> Result<RangeInclusive<usize>> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    match (least.parse(), most.parse()) {
        (Ok(least @ 1..), Ok(most @ ..=MAX_NGRAM)) if least <= most => Ok(least..=most),
        _ => Err(Error::invalid(format!(
            "give a number of words from 1 to {MAX_NGRAM}, or a range such as 1..4"
        ))),
    }
}

fn parse_delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Error::invalid("give one ASCII character that is no quote, or `tab`")),
    }
}

pub fn parse_zone(name: &str) -> Result<TimeZone> {
    let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name);
    zone.map_err(|_| {
        Error::invalid("this is no time zone; give one such as Europe/Paris or +02:00")
    })
}

impl InputArgs {
    pub fn spec(&self, conditions: &[Condition], zone: &TimeZone) -> Result<Spec> {
        let words = self.ngrams.clone().or(self.words.then_some(1..=1));
        if self.stop_words.is_some() && words.is_none() {
            return Err(Error::invalid("--stop-words needs --words or --ngrams"));
        }
        let defaults = Spec::default();
        Ok(Spec {
            format: self.format.map(|format| match format {
                FormatArg::Lines => Format::Lines,
                FormatArg::Csv => Format::Csv,
                FormatArg::Tsv => Format::Tsv,
                FormatArg::Jsonl => Format::Jsonl,
                FormatArg::AccessLog => Format::AccessLog,
            }),
            encoding: self
                .encoding
                .as_deref()
                .map_or(Ok(defaults.encoding), shardtop_input::parse_encoding)?,
            delimiter: self.delimiter,
            has_header: !self.no_header,
            keeps_totals: self.keep_totals,
            has_quotes: !self.no_quotes,
            decimal: self
                .decimal
                .map(|it| if it == DecimalArg::Point { Decimal::Point } else { Decimal::Comma }),
            date_order: (self.date_order).map(|it| {
                if it == DateOrderArg::Dmy { DateOrder::DayFirst } else { DateOrder::MonthFirst }
            }),
            zone: zone.clone(),
            skip_bad: self.skip_bad,
            fields: self.field.clone(),
            regex: self
                .regex
                .as_deref()
                .map(|it| regex::Regex::new(it).map_err(|cause| filter::bad_regex(it, &cause)))
                .transpose()?,
            words,
            stop_words: self.stop_words.as_deref().map(StopWords::load).transpose()?,
            weight: self.weight.clone(),
            time: self.time.clone(),
            labels: self.label.clone(),
            conditions: conditions
                .iter()
                .map(|condition| condition.clone().in_zone(zone))
                .collect(),
            ..defaults
        })
    }
}

/// Checks every file before any is read. With none, the input is the pipe.
pub fn input_files(paths: &[PathBuf]) -> Result<Vec<InputFile>> {
    if !paths.is_empty() {
        return paths.iter().map(|path| InputFile::new(path)).collect();
    }
    if std::io::stdin().is_terminal() {
        return Err(Error::invalid("there is no input; name a file, pipe one in, or see --help"));
    }
    Ok(vec![InputFile::new("-".as_ref())?])
}
