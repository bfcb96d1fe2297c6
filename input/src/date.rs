//! Times as people's files have them, beyond the forms that flags and calls take.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use shardtop_core::error::excerpt;
use shardtop_core::{Error, Result, time};

/// What a date such as 03/04/2020 starts with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

pub fn parse(text: &str, zone: &TimeZone, order: Option<DateOrder>) -> Result<i64> {
    time::parse(text, zone).or_else(|error| {
        if let Ok(time) = jiff::fmt::rfc2822::parse(text.trim()) {
            return Ok(time.timestamp().as_second());
        }
        let iso = to_iso(text.trim(), order)?;
        iso.and_then(|iso| time::parse(&iso, zone).ok()).ok_or(error)
    })
}

fn to_iso(text: &str, order: Option<DateOrder>) -> Result<Option<String>> {
    // The clock starts with the digits before the first colon.
    let clock_start = text.find(':').map_or(text.len(), |colon| {
        text[..colon].trim_end_matches(|it: char| it.is_ascii_digit()).len()
    });
    let (date, clock) = text.split_at(clock_start);
    let Some(date) = parse_date(date.trim_end_matches([' ', ',', 'T']), order)? else {
        return Ok(None);
    };
    let clock = clock
        .replace('\u{202f}', " ")
        .replace(" UTC", "Z")
        .replace(" GMT", "Z")
        .replace(" +", "+")
        .replace(" -", "-");
    let twelve_hour =
        ["%I:%M:%S %p", "%I:%M %p"].iter().find_map(|format| Time::strptime(format, &clock).ok());
    Ok(Some(match twelve_hour {
        Some(clock) => format!("{date}T{clock}"),
        None if clock.is_empty() => date.to_string(),
        None if clock.find(':') == Some(1) => format!("{date}T0{clock}"),
        None => format!("{date}T{clock}"),
    }))
}

fn parse_date(text: &str, order: Option<DateOrder>) -> Result<Option<Date>> {
    let plain =
        text.split(['/', '.', '-', ' ', ',']).filter(|part| !part.is_empty()).collect::<Vec<_>>();
    let [first, _, last] = plain[..] else { return Ok(None) };
    let read = |format: &str| Date::strptime(format, plain.join(" ")).ok();
    if first.len() == 4 && first.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(read("%Y %m %d"));
    }
    let year = if last.len() == 4 { "%Y" } else { "%y" };
    let with_year = |start: &str| read(&format!("{start} {year}"));
    if let Some(date) = ["%d %b", "%d %B", "%b %d", "%B %d"].into_iter().find_map(with_year) {
        return Ok(Some(date));
    }
    // Dates with dots start with the day wherever they are written.
    match (
        with_year("%d %m"),
        with_year("%m %d"),
        order.or(text.contains('.').then_some(DateOrder::DayFirst)),
    ) {
        (date, _, Some(DateOrder::DayFirst)) | (_, date, Some(DateOrder::MonthFirst)) => Ok(date),
        (Some(a), Some(b), None) if a != b => Err(Error::invalid(format!(
            "{} could be {a} or {b}; give --date-order dmy or --date-order mdy",
            excerpt(text)
        ))),
        (a, b, None) => Ok(a.or(b)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, order: Option<DateOrder>) -> Result<String> {
        parse(text, &TimeZone::UTC, order).map(time::format)
    }

    #[test]
    fn a_time_that_has_one_reading_gets_it() {
        for text in [
            "2020/04/23 17:06",
            "23.04.2020 17:06:00",
            "4/23/2020 5:06 PM",
            "23/04/20 17:06",
            "Apr 23, 2020, 5:06:00 PM",
            "23-Apr-2020 17:06",
            "2020-04-23 17:06:00 UTC",
            "2020-04-23 19:06:00 +0200",
            "Thu, 23 Apr 2020 17:06:00 GMT",
        ] {
            assert_eq!(read(text, None).as_deref(), Ok("2020-04-23T17:06:00Z"), "{text}");
        }
    }

    #[test]
    fn a_date_that_has_two_needs_the_flag() {
        assert!(read("03/04/2020", None).unwrap_err().message.contains("--date-order"));
        assert_eq!(read("03/04/2020", Some(DateOrder::DayFirst)).unwrap(), "2020-04-03T00:00:00Z");
        assert_eq!(
            read("03/04/2020 9:30", Some(DateOrder::MonthFirst)).unwrap(),
            "2020-03-04T09:30:00Z"
        );
        assert!(read("23/04/2020", Some(DateOrder::MonthFirst)).is_err());
    }
}
