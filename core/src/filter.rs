//! Conditions on labels and fields, and patterns on keys.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use regex::bytes::Regex;

use crate::error::{Error, Result, excerpt};
use crate::time;

fn compile_regex(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|cause| bad_regex(pattern, &cause))
}

/// The library's report takes several lines, and the last has the cause.
pub fn bad_regex(pattern: &str, cause: &regex::Error) -> Error {
    let report = cause.to_string();
    let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
    Error::invalid(format!("{} is not a regular expression: {cause}", excerpt(pattern)))
}

/// The form in which names of fields and labels are compared when they are not equal as typed.
pub fn loose_name(name: &str) -> String {
    name.trim().to_lowercase()
}

/// One `--where`, such as `host=a`, `status>=500` or `path~^/api`.
#[derive(Debug, Clone)]
pub struct Condition {
    pub name: String,
    operator: &'static str,
    operand: String,
    test: Test,
}

#[derive(Debug, Clone)]
enum Test {
    Equal,
    Unequal,
    Matches(Regex),
    /// Holds where the value compares with the operand in one of these two ways.
    Ordered(Scale, f64, [Ordering; 2]),
}

/// What the values of an ordering condition are read as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    Number,
    /// In seconds since the Unix epoch.
    Time,
}

impl Condition {
    pub fn equal(name: &str, value: &str) -> Self {
        Self { name: name.into(), operator: "=", operand: value.into(), test: Test::Equal }
    }

    /// Whether only one value of `name` can meet the condition.
    pub fn fixes(&self, name: &str) -> bool {
        self.name == name && matches!(self.test, Test::Equal)
    }

    /// Reads a time that names no zone in this one.
    #[must_use]
    pub fn in_zone(mut self, zone: &TimeZone) -> Self {
        if let Test::Ordered(Scale::Time, operand, _) = &mut self.test {
            *operand = time::parse(&self.operand, zone).map_or(*operand, |time| time as f64);
        }
        self
    }

    /// A missing value is the empty text, and has no place in any order. `measure` reads others.
    pub fn holds(&self, value: &str, measure: impl FnOnce(Scale) -> Result<f64>) -> Result<bool> {
        Ok(match &self.test {
            Test::Equal => value == self.operand,
            Test::Unequal => value != self.operand,
            Test::Matches(regex) => regex.is_match(value.as_bytes()),
            Test::Ordered(..) if value.is_empty() => false,
            Test::Ordered(scale, operand, wanted) => {
                measure(*scale)?.partial_cmp(operand).is_some_and(|it| wanted.contains(&it))
            }
        })
    }

    /// A label that is no number, or no time, fails a condition that needs one.
    pub fn holds_for_label(&self, value: &str) -> bool {
        let measure = |scale| match scale {
            Scale::Number => Ok(value.trim().parse().unwrap_or(f64::NAN)),
            Scale::Time => time::parse(value, &TimeZone::UTC).map(|time| time as f64),
        };
        self.holds(value, measure).unwrap_or(false)
    }
}

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        use Ordering::{Equal, Greater, Less};
        let split = text.find(['=', '!', '~', '<', '>']).filter(|&at| at > 0).and_then(|at| {
            let operators = ["!=", "<=", ">=", "=", "~", "<", ">"];
            let operator = operators.into_iter().find(|it| text[at..].starts_with(it))?;
            Some((&text[..at], operator, &text[at + operator.len()..]))
        });
        let Some((name, operator, operand)) = split else {
            return Err(Error::invalid(format!(
                "{} is not a condition; write NAME=VALUE, or use one of != ~ < <= > >=",
                excerpt(text)
            )));
        };
        // `status = 404` is spaced for reading; `city= Oslo` asks for the space.
        let operand = if name.ends_with(' ') { operand.trim_start() } else { operand };
        let ordered = |wanted| match (
            operand.trim().parse::<f64>(),
            time::parse(operand, &TimeZone::UTC),
        ) {
            (Ok(number), _) if number.is_finite() => {
                Ok(Test::Ordered(Scale::Number, number, wanted))
            }
            (_, Ok(time)) => Ok(Test::Ordered(Scale::Time, time as f64, wanted)),
            _ => Err(Error::invalid(format!(
                "{operator} compares with a number such as 1500.5 or a time such as 2024-03-04, and {} is neither",
                excerpt(operand)
            ))),
        };
        let is_another_operator = operand.starts_with(['=', '~'])
            || operand
                .strip_prefix(['<', '>'])
                .is_some_and(|rest| rest.trim().parse::<f64>().is_ok());
        let test = match operator {
            "=" if is_another_operator => {
                return Err(Error::invalid(format!(
                    "{} has no operator of = != ~ < <= > >=; for a value that starts with {}, use ~ and a pattern",
                    excerpt(text),
                    &operand[..1]
                )));
            }
            "=" => Test::Equal,
            "!=" => Test::Unequal,
            "~" => Test::Matches(compile_regex(operand)?),
            "<" => ordered([Less, Less])?,
            "<=" => ordered([Less, Equal])?,
            ">" => ordered([Greater, Greater])?,
            _ => ordered([Greater, Equal])?,
        };
        Ok(Self { name: name.trim().into(), operator, operand: operand.into(), test })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}{}", self.name, self.operator, self.operand)
    }
}

/// Which keys a question is about. The default lets every key through.
#[derive(Debug, Clone, Default)]
pub struct KeyFilter {
    wanted: Option<Regex>,
    unwanted: Option<Regex>,
}

impl KeyFilter {
    /// An empty pattern is no filter.
    pub fn new(wanted: &str, unwanted: &str) -> Result<Self> {
        let compile = |text: &str| (!text.is_empty()).then(|| compile_regex(text)).transpose();
        Ok(Self { wanted: compile(wanted)?, unwanted: compile(unwanted)? })
    }

    #[inline]
    pub fn admits_all(&self) -> bool {
        self.wanted.is_none() && self.unwanted.is_none()
    }

    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        self.wanted.as_ref().is_none_or(|regex| regex.is_match(key))
            && !self.unwanted.as_ref().is_some_and(|regex| regex.is_match(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(condition: &str, value: &str) -> bool {
        condition.parse::<Condition>().unwrap().holds_for_label(value)
    }

    #[test]
    fn numbers_compare_as_numbers_and_times_as_times() {
        assert!(holds("n>9", "10") && !holds("n>10", "10") && holds("n >= 10", "10"));
        assert!(!holds("n<5", "") && !holds("n<5", "abc"));
        assert!(holds("day>=2024-03-01", "2024-11-30") && !holds("day<2024-03-01", ""));
    }

    #[test]
    fn the_first_operator_splits_the_condition() {
        assert!(holds("url=/a?b=c", "/a?b=c") && holds("url~b=c$", "/a?b=c"));
        assert!(holds("host!=a", "") && holds("host=", ""));
        for text in
            ["=a", "host", "n==4", "n=>4", "n=~4", "n<>4", "n>1,000", "n>1M", "d>=06/01/2020"]
        {
            assert!(text.parse::<Condition>().is_err(), "{text}");
        }
    }
}
