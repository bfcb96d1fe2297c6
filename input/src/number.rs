//! Numbers as spreadsheets write them, with a decimal point or comma and with grouped thousands.

use std::borrow::Cow;

use shardtop_core::error::excerpt;
use shardtop_core::limits::MAX_TOTAL;
use shardtop_core::{Error, Result};

/// The decimal separator. Where none is known, 1.234 is taken for a fraction, and 1,234 is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
    /// 1.234 is refused as well.
    Unsure,
}

impl Decimal {
    /// The separator that these cells show, if all that can be read in only one way agree.
    pub(crate) fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let only_reading =
            |cell| match [Self::Point, Self::Comma].map(|it| it.normalize(cell).is_some()) {
                [true, false] => Some(Self::Point),
                [false, true] => Some(Self::Comma),
                _ => None,
            };
        let mut shown = cells.filter_map(only_reading);
        let first = shown.next()?;
        Some(if shown.all(|other| other == first) { first } else { Self::Unsure })
    }

    /// The number as Rust reads it, if it is well formed with this separator.
    fn normalize(self, text: &str) -> Option<String> {
        let (decimal, grouping) = if self == Self::Comma { (',', '.') } else { ('.', ',') };
        let text = text.trim().replace('\u{2212}', "-");
        let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['-', '+'])));
        let (whole, rest) =
            unsigned.split_at(unsigned.find([decimal, 'e', 'E']).unwrap_or(unsigned.len()));
        let groups: Vec<&str> = whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
        let is_grouped_well = match groups.split_first()? {
            (_, []) => true,
            (first, rest) => {
                (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && rest.iter().all(|it| it.len() == 3)
            }
        };
        let number = format!("{sign}{}{}", groups.concat(), rest.replacen(decimal, ".", 1));
        (is_grouped_well && number.parse::<f64>().is_ok_and(f64::is_finite)).then_some(number)
    }
}

fn normalize(text: &str, decimal: Option<Decimal>) -> Result<String> {
    match (Decimal::Point.normalize(text), Decimal::Comma.normalize(text), decimal) {
        (Some(point), Some(comma), _) if point == comma => Ok(point),
        (Some(number), _, Some(Decimal::Point)) | (_, Some(number), Some(Decimal::Comma)) => {
            Ok(number)
        }
        (Some(number), None, _) | (None, Some(number), _) => Ok(number),
        (Some(number), Some(_), None) if !text.contains(',') => Ok(number),
        (Some(point), Some(comma), _) => Err(Error::invalid(format!(
            "{} could be {point} or {comma}; give --decimal point or --decimal comma",
            excerpt(text)
        ))),
        (None, None, _) => Err(Error::invalid(format!("{} is not a finite number", excerpt(text)))),
    }
}

/// Rewrites a number that has a decimal comma or grouped thousands, if its file has such numbers.
pub fn with_point(text: Cow<'_, str>, decimal: Option<Decimal>) -> Cow<'_, str> {
    let is_candidate = decimal == Some(Decimal::Comma) && text.contains([',', '.']);
    is_candidate.then(|| Decimal::Comma.normalize(&text)).flatten().map_or(text, Cow::Owned)
}

#[inline]
pub fn parse(text: &str, decimal: Option<Decimal>) -> Result<f64> {
    let has_plain_point = matches!(decimal, None | Some(Decimal::Point));
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && has_plain_point => Ok(number),
        _ => normalize(text, decimal)?
            .parse()
            .map_err(|_| Error::invalid("the number cannot be read")),
    }
}

#[inline]
pub fn parse_weight(text: &str, decimal: Option<Decimal>) -> Result<u64> {
    match text.parse() {
        Ok(weight @ ..=MAX_TOTAL) => Ok(weight),
        _ => parse_odd_weight(text, decimal),
    }
}

/// Works on the digits, since a float cannot hold every weight.
fn parse_odd_weight(text: &str, decimal: Option<Decimal>) -> Result<u64> {
    let refuse = |fault| Error::invalid(format!("the weight {} is {fault}", excerpt(text)));
    let number = normalize(text, decimal)?;
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((&number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", whole.trim_start_matches(['-', '+']));
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Ok(0);
    }
    if number.starts_with('-') {
        return Err(refuse("negative"));
    }
    let zeros = exponent.parse::<i32>().map_or(-1, i64::from)
        + (digits.len() - significant.len()) as i64
        - fraction.len() as i64;
    let zeros = u32::try_from(zeros).map_err(|_| refuse("not a whole number"))?;
    let weight =
        significant.parse::<u64>().ok().and_then(|it| it.checked_mul(10u64.checked_pow(zeros)?));
    weight.filter(|&it| it <= MAX_TOTAL).ok_or_else(|| refuse("past the limit of 2^63 - 1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_has_one_reading_gets_it() {
        for text in ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", " +1.2345e3 ", "1'234.50"]
        {
            assert_eq!(parse(text, None), Ok(1234.5), "{text}");
        }
        assert_eq!(parse("0,125", None), Ok(0.125));
        assert_eq!(parse("1,234,567", None), Ok(1_234_567.0));
    }

    #[test]
    fn a_number_that_has_two_needs_the_file_or_a_flag_to_tell() {
        assert!(parse("1,234", None).unwrap_err().message.contains("--decimal"));
        assert!(parse("1.234", Some(Decimal::Unsure)).unwrap_err().message.contains("--decimal"));
        assert_eq!(parse("1.234", None), Ok(1.234));
        assert_eq!(parse("1.234", Decimal::shown_by(["x", "5,1", "7"].into_iter())), Ok(1234.0));
    }

    #[test]
    fn weights_are_whole_and_exact() {
        for (text, weight) in [
            ("12.0", 12),
            ("12,0", 12),
            ("1.5E+3", 1500),
            ("-0", 0),
            ("9007199254740993.0", (1 << 53) + 1),
        ] {
            assert_eq!(parse_weight(text, None), Ok(weight), "{text}");
        }
        for (text, fault) in [
            ("-1", "negative"),
            ("1.5", "whole"),
            ("NaN", "finite"),
            ("inf", "finite"),
            ("1e19", "limit"),
            ("9223372036854775808", "limit"),
        ] {
            assert!(parse_weight(text, None).unwrap_err().message.contains(fault), "{text}");
        }
    }
}
