//! Time in whole seconds since the Unix epoch: windows that users ask for, and buckets that
//! shards keep.

use jiff::Timestamp;
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::TimeZone;

use crate::error::{Error, Result, excerpt};

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;

pub fn now() -> i64 {
    Timestamp::now().as_second()
}

#[inline]
pub fn floor(time: i64, width: i64) -> i64 {
    time - time.rem_euclid(width)
}

pub fn ceil(time: i64, width: i64) -> i64 {
    floor(time + width - 1, width)
}

/// The times from `from` up to, but not including, `to`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Window {
    pub from: i64,
    pub to: i64,
}

impl Window {
    /// From 0001-01-01 to 9999-01-01: every time that an event can have.
    pub const ALL: Self = Self { from: -62_135_596_800, to: 253_370_764_800 };

    #[inline]
    pub fn contains(self, time: i64) -> bool {
        self.from <= time && time < self.to
    }

    pub fn covers(self, other: Self) -> bool {
        self.from <= other.from && other.to <= self.to
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.from.max(other.from) < self.to.min(other.to)
    }

    /// The smallest window that covers both.
    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), to: self.to.max(other.to) }
    }

    #[must_use]
    pub fn widened_to(self, width: i64) -> Self {
        Self { from: floor(self.from, width), to: ceil(self.to, width) }
    }

    pub fn seconds(self) -> i64 {
        self.to - self.from
    }
}

/// A window that counts are kept for: a minute, an hour, a day or all time.
pub type Bucket = Window;

impl Bucket {
    /// The bucket of this width that holds `time`.
    #[inline]
    pub fn around(time: i64, width: i64) -> Self {
        let from = floor(time, width);
        Self { from, to: from + width }
    }
}

pub fn format(time: i64) -> String {
    Timestamp::from_second(time).map_or_else(|_| time.to_string(), |time| time.to_string())
}

/// Reads RFC 3339, the same with a space or without a zone, a date alone, the time of an access
/// log, or epoch seconds or milliseconds. A time that names no zone is in `zone`.
pub fn parse(text: &str, zone: &TimeZone) -> Result<i64> {
    let text = text.trim();
    let time = parse_epoch(text)
        .or_else(|| parse_iso(text, zone))
        .or_else(|| parse_log_time(text))
        .filter(|&time| Window::ALL.contains(time));
    time.ok_or_else(|| {
        Error::invalid(format!(
            "{} is not a time; write one such as 2024-03-04T05:06:07Z or 2024-03-04",
            excerpt(text)
        ))
    })
}

fn parse_epoch(text: &str) -> Option<i64> {
    // As seconds this is the year 5138, and as milliseconds 1973.
    const FIRST_MILLISECOND: i64 = 100_000_000_000;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let number: u64 = whole.parse().ok()?;
    // Four digits may be a year, and eight a date such as 20240304.
    let could_be_a_date = matches!(whole.len(), 4 | 8) && fraction.is_empty();
    if could_be_a_date || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let number = i64::try_from(number).ok()?;
    match number {
        ..FIRST_MILLISECOND => Some(number),
        // Fourteen digits are a date and a time run together, not a day after the year 2286.
        FIRST_MILLISECOND..10_000_000_000_000 => Some(number / 1000),
        _ => None,
    }
}

fn parse_iso(text: &str, zone: &TimeZone) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    // Dropping the fraction here rounds down on both sides of the epoch.
    let clock = pieces.time().unwrap_or_default().with().subsec_nanosecond(0).build().ok()?;
    let civil = pieces.date().to_datetime(clock);
    let time = match pieces.offset().as_ref().map(PiecesOffset::to_numeric_offset) {
        Some(offset) => offset.to_timestamp(civil),
        None => pieces.to_time_zone().ok()?.as_ref().unwrap_or(zone).to_timestamp(civil),
    };
    Some(time.ok()?.as_second())
}

fn parse_log_time(text: &str) -> Option<i64> {
    let text = text.trim_start_matches('[').trim_end_matches(']');
    Some(Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", text).ok()?.as_second())
}

/// Reads a length of time such as `90m`, `24h` or `1d12h`, in seconds. A day has 24 hours.
pub fn parse_duration(text: &str) -> Result<i64> {
    let seconds = text.trim().parse::<jiff::Span>().ok().and_then(|span| {
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok().map(|it| it.as_secs())
    });
    seconds.filter(|seconds| (1..=Window::ALL.seconds()).contains(seconds)).ok_or_else(|| {
        Error::invalid(format!(
            "{} is not a length of time; write one such as 15m, 24h, 7d or 2w",
            excerpt(text)
        ))
    })
}

/// The shortest text that [`parse_duration`] reads as `seconds`.
pub fn format_duration(seconds: i64) -> String {
    let units = [(DAY, 'd'), (HOUR, 'h'), (MINUTE, 'm')];
    let (width, unit) =
        units.into_iter().find(|(width, _)| seconds % width == 0).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_time_reads_the_same() {
        for text in [
            "2015-05-17T10:05:03Z",
            "2015-05-17T10:05:03.999Z",
            "2015-05-17 10:05:03",
            " 2015-05-17T12:05:03+02:00 ",
            "17/May/2015:10:05:03 +0000",
            "[17/May/2015:11:05:03 +0100]",
            "1431857103",
            "1431857103.25",
            "1431857103999",
        ] {
            assert_eq!(parse(text, &TimeZone::UTC), Ok(1_431_857_103), "{text}");
        }
        assert_eq!(parse("2015-05-17", &TimeZone::UTC), Ok(1_431_820_800));
        assert_eq!(parse("20150517", &TimeZone::UTC), Ok(1_431_820_800));
        assert_eq!(parse("1969-12-31T23:59:59.5Z", &TimeZone::UTC), Ok(-1));
    }

    #[test]
    fn a_zone_applies_only_to_times_without_one() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        assert_eq!(parse("1970-01-01 02:00", &zone), Ok(0));
        assert_eq!(parse("1970-01-01T00:00Z", &zone), Ok(0));
    }

    #[test]
    fn what_could_mean_two_things_is_no_time() {
        for text in ["03/04/2020", "2020", "20150517100503", "", "soon"] {
            assert!(parse(text, &TimeZone::UTC).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_round_trip() {
        for (text, seconds) in [("90m", 5400), ("1h", HOUR), ("28d", 28 * DAY), ("45s", 45)] {
            assert_eq!(parse_duration(text), Ok(seconds));
            assert_eq!(format_duration(seconds), text);
        }
        assert_eq!(parse_duration("2w"), Ok(14 * DAY));
        assert!(parse_duration("0m").is_err() && parse_duration("-1h").is_err());
    }
}
