//! Rows of cells, as a table for people or as values for programs.

use std::borrow::Cow;
use std::io::IsTerminal;

use console::{Alignment, measure_text_width, pad_str, style};

use super::{Style, escape, grouped};

const BAR_WIDTH: usize = 20;

#[derive(Clone)]
pub enum Cell {
    /// Escaped wherever it goes.
    Text(String),
    /// One line of JSON, which has escapes of its own.
    Json(String),
    Count(u64),
    /// Any other number, as it is to be shown.
    Number(String),
    /// From 0 to 1.
    Bar(f64),
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// An upper bound is unknown in a partial answer.
    pub fn bound(bound: Option<u64>) -> Self {
        bound.map_or_else(|| Self::Number(String::new()), Self::Count)
    }

    fn plain<'a>(&'a self, escape: impl Fn(&'a str) -> Cow<'a, str>) -> Cow<'a, str> {
        match self {
            Self::Text(text) => escape(text),
            Self::Json(text) => escape::json(text.clone()).into(),
            Self::Count(count) => count.to_string().into(),
            Self::Number(text) => text.into(),
            Self::Bar(share) => bar(*share).into(),
        }
    }
}

/// A compound key takes a column for each part.
pub fn key_cells(key: &str, parts: &[String]) -> Vec<Cell> {
    if parts.is_empty() { vec![Cell::text(key)] } else { parts.iter().map(Cell::text).collect() }
}

pub fn key_headers(parts: usize) -> Vec<String> {
    if parts == 0 {
        vec!["key".into()]
    } else {
        (1..=parts).map(|part| format!("key_{part}")).collect()
    }
}

#[derive(Default)]
pub struct Table {
    /// None for rows that continue a table.
    pub headers: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// Shown to people only.
    pub footer: Vec<String>,
}

impl Table {
    pub fn new(headers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { headers: headers.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn render(&self, style: Style) -> Vec<u8> {
        match style {
            Style::Terminal => self.for_people().into(),
            Style::Csv => self.as_csv(),
            _ => self.with_tabs(),
        }
    }

    fn with_tabs(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for row in &self.rows {
            for (at, cell) in row.iter().enumerate() {
                out.extend(cell.plain(escape::for_tabs).as_bytes());
                out.push(if at + 1 < row.len() { b'\t' } else { b'\n' });
            }
        }
        out
    }

    fn as_csv(&self) -> Vec<u8> {
        let is_terminal = std::io::stdout().is_terminal();
        let safe = |text| match escape::for_csv(text) {
            text if is_terminal => escape::for_terminal(&text).into_owned().into(),
            text => text,
        };
        let headers = Some(self.headers.iter().map(Cell::text).collect())
            .filter(|_| !self.headers.is_empty());
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
        for row in headers.iter().chain(&self.rows) {
            // Memory takes every write.
            _ = writer.write_record(row.iter().map(|cell| cell.plain(safe).into_owned()));
        }
        writer.into_inner().unwrap_or_default()
    }

    fn for_people(&self) -> String {
        let shown = |cell: &Cell| match cell {
            Cell::Count(count) => grouped(*count),
            Cell::Bar(share) => style(bar(*share)).cyan().to_string(),
            _ => cell.plain(escape::for_terminal).into(),
        };
        let headers = self
            .headers
            .iter()
            .map(|it| style(escape::for_terminal(it)).bold().to_string())
            .collect();
        let rows = self.rows.iter().map(|row| row.iter().map(shown).collect());
        let lines: Vec<Vec<String>> =
            Some(headers).filter(|_| !self.rows.is_empty()).into_iter().chain(rows).collect();
        let column = |at: usize| {
            let width = lines
                .iter()
                .filter_map(|line| line.get(at))
                .map(|it| measure_text_width(it))
                .fold(0, usize::max);
            let is_number = matches!(self.rows[0].get(at), Some(Cell::Count(_) | Cell::Number(_)));
            (width, if is_number { Alignment::Right } else { Alignment::Left })
        };
        let columns: Vec<_> =
            (0..lines.iter().map(Vec::len).fold(0, usize::max)).map(column).collect();
        let mut out = String::new();
        for line in &lines {
            let cells = line
                .iter()
                .zip(&columns)
                .map(|(text, &(width, side))| pad_str(text, width, side, None));
            out.extend([cells.collect::<Vec<_>>().join("  ").trim_end(), "\n"]);
        }
        out.extend(
            self.footer.iter().map(|line| format!("{}\n", style(escape::for_terminal(line)).dim())),
        );
        out
    }
}

fn bar(share: f64) -> String {
    let eighths = (share.clamp(0.0, 1.0) * (8 * BAR_WIDTH) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// A blank stands for no events at all.
pub fn sparkline(counts: impl Iterator<Item = u64> + Clone) -> String {
    let highest = counts.clone().fold(1, u64::max) as f64;
    counts
        .map(|count| {
            [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█']
                [(count as f64 / highest * 8.0).ceil() as usize]
        })
        .collect()
}
