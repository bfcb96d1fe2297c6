//! How to read the input, and what to make of each record.

use std::ops::RangeInclusive;

use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use regex::Regex;
use shardtop_core::filter::{Condition, loose_name};
use shardtop_core::model::Definition;
use shardtop_core::time::HOUR;
use shardtop_core::{Error, Result, Window};

use crate::{DateOrder, Decimal, StopWords};

/// The label that tells phrases of different lengths apart.
pub const NGRAM_LABEL: &str = "ngram";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Lines,
    Csv,
    Tsv,
    Jsonl,
    AccessLog,
}

impl Format {
    /// Looks past the endings that rotation and compression add, as in `access.log.2.gz`.
    pub(crate) fn of_file_name(name: &str) -> Self {
        let known = |ending: &str| match ending.split('-').next()? {
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            "log" => Some(Self::AccessLog),
            "txt" => Some(Self::Lines),
            ending => ending.ends_with("_log").then_some(Self::AccessLog),
        };
        name.to_lowercase().rsplit('.').find_map(known).unwrap_or(Self::Lines)
    }
}

/// What time an event is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    /// None: the window has been applied already.
    Nothing,
    /// Its own, if the input has times.
    OwnIfAny,
    Own,
    /// Only whether it is before this time: it then falls in the hour before [`Stamp::LATER`].
    /// That keeps a window and its baseline exact to the second.
    SideOf(i64),
}

impl Stamp {
    pub const LATER: Window = Window { from: HOUR, to: 2 * HOUR };
}

#[derive(Debug, Clone)]
pub struct Spec {
    /// By default it follows from each file's name.
    pub format: Option<Format>,
    /// A byte-order mark overrides it.
    pub encoding: &'static Encoding,
    pub delimiter: Option<u8>,
    pub has_header: bool,
    pub has_quotes: bool,
    pub keeps_totals: bool,
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    pub zone: TimeZone,
    pub skip_bad: bool,

    /// Whole records are kept, in place of keys.
    pub records: bool,
    pub fields: Vec<String>,
    pub regex: Option<Regex>,
    /// The numbers of words in a key, if keys are made of words.
    pub words: Option<RangeInclusive<usize>>,
    pub stop_words: Option<StopWords>,
    pub weight: Option<String>,
    pub time: Option<String>,
    pub labels: Vec<String>,
    pub conditions: Vec<Condition>,
    pub window: Window,
    pub stamp: Stamp,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            format: None,
            encoding: encoding_rs::UTF_8,
            delimiter: None,
            has_header: true,
            has_quotes: true,
            keeps_totals: false,
            decimal: None,
            date_order: None,
            zone: TimeZone::UTC,
            skip_bad: false,
            records: false,
            fields: Vec::new(),
            regex: None,
            words: None,
            stop_words: None,
            weight: None,
            time: None,
            labels: Vec::new(),
            conditions: Vec::new(),
            window: Window::ALL,
            stamp: Stamp::Nothing,
        }
    }
}

pub fn parse_encoding(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(name.replace("latin-1", "latin1").as_bytes()).ok_or_else(
        || {
            Error::invalid(format!(
                "{name:?} is not an encoding; try one such as windows-1252, utf-16le or shift_jis"
            ))
        },
    )
}

impl Spec {
    pub fn of_records(self) -> Result<Self> {
        match self.fields.is_empty()
            && self.regex.is_none()
            && self.words.is_none()
            && self.weight.is_none()
        {
            true => Ok(Self { records: true, ..self }),
            false => Err(Error::invalid(
                "records are kept whole; --field, --words, --ngrams, --regex and --weight make keys",
            )),
        }
    }

    /// Every field that is read, each once.
    pub(crate) fn field_names(&self) -> Vec<String> {
        let conditions = self.conditions.iter().map(|condition| &condition.name);
        let all = self
            .fields
            .iter()
            .chain(&self.weight)
            .chain(&self.time)
            .chain(&self.labels)
            .chain(conditions);
        let mut names: Vec<String> = all.cloned().collect();
        names.sort();
        names.dedup();
        names
    }

    pub(crate) fn needs_times(&self) -> bool {
        self.window != Window::ALL || matches!(self.stamp, Stamp::Own | Stamp::SideOf(_))
    }

    pub(crate) fn is_compound(&self) -> bool {
        self.fields.len() > 1 && self.regex.is_none() && self.words.is_none()
    }

    pub fn has_ngram_label(&self) -> bool {
        self.words.as_ref().is_some_and(|lengths| lengths.start() != lengths.end())
    }

    /// Whether every event falls in one group, with no time and no labels.
    pub fn is_ungrouped(&self) -> bool {
        self.labels.is_empty() && !self.has_ngram_label() && self.stamp == Stamp::Nothing
    }

    /// About how many bytes of keys one byte of input can make.
    pub fn expansion(&self) -> usize {
        if self.records { 8 } else { self.words.clone().map_or(1, Iterator::sum) }
    }

    /// What a stream remembers, so that it is not given keys or weights of another kind.
    pub fn definition(&self) -> Definition {
        let mut flags: Vec<String> =
            self.fields.iter().map(|name| format!("--field {}", loose_name(name))).collect();
        flags.extend(self.regex.iter().map(|regex| format!("--regex {regex}")));
        flags.extend(self.words.iter().map(|lengths| match (lengths.start(), lengths.end()) {
            (1, 1) => "--words".into(),
            (least, most) if least == most => format!("--ngrams {least}"),
            (least, most) => format!("--ngrams {least}..{most}"),
        }));
        flags.extend(self.stop_words.iter().map(|words| format!("--stop-words {}", words.name())));
        flags.extend(self.records.then(|| "--records".into()));
        flags.extend(self.weight.iter().map(|name| format!("--weight {}", loose_name(name))));
        Definition {
            text: if flags.is_empty() { "lines".into() } else { flags.join(" ") },
            key_parts: if self.is_compound() { self.fields.len() as u32 } else { 0 },
            records: self.records,
            ranked_by: if self.has_ngram_label() { NGRAM_LABEL.into() } else { String::new() },
        }
    }

    /// What must stay the same between the runs of a job. Flags that only settle how to read a bad
    /// or ambiguous record are left out, since adding one is how a stopped job gets finished.
    pub(crate) fn job_text(&self) -> String {
        let conditions: Vec<String> = self.conditions.iter().map(Condition::to_string).collect();
        let parts = [self.time.as_slice(), &self.labels, &conditions].map(|names| names.join("\n"));
        format!("{}\0{}", self.definition().text, parts.join("\0"))
    }
}
