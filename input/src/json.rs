//! JSON lines. A line is checked whole, in one pass that keeps only the values on the wanted paths.
//!
//! Most of a line is strings that nobody asked for, and they are passed over 16 bytes at a time.
//! `serde_json`, which the tests compare with, undoes escapes and words the errors.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;
use shardtop_core::{Error, Result};
use wide::u8x16;

use crate::layout::spellings;
use crate::positions::equal_to;
use crate::record::Fields;

const MAX_DEPTH: usize = 128;

/// Reads the same fields from many lines.
pub struct JsonReader<'n> {
    /// A stack of fields, each with what is left of its dotted path at some depth.
    paths: Vec<(usize, &'n [u8])>,
    whole_paths: usize,
    /// Whether any line has had each field, even as null.
    pub seen: Vec<bool>,
}

impl<'n> JsonReader<'n> {
    pub fn new(names: &'n [String]) -> Self {
        let spelt = |(field, name): (usize, &'n String)| {
            spellings(name).into_iter().map(move |it| (field, it.as_bytes()))
        };
        let paths: Vec<_> = names.iter().enumerate().flat_map(spelt).collect();
        Self { whole_paths: paths.len(), paths, seen: vec![false; names.len()] }
    }

    /// Reads the line that `text` starts with.
    #[inline]
    pub fn read(&mut self, text: &str, line_len: usize, fields: &mut Fields) -> Result<()> {
        self.paths.truncate(self.whole_paths);
        let mut scanner = Scanner { text, at: 0, reader: self, fields };
        let is_whole =
            scanner.peek() == b'{' && scanner.value(0..scanner.reader.whole_paths, 0).is_some();
        scanner.peek();
        if is_whole && scanner.at >= line_len { Ok(()) } else { Err(explain(&text[..line_len])) }
    }
}

#[cold]
fn explain(line: &str) -> Error {
    let cause =
        match (line.trim_start().as_bytes().first(), serde_json::from_str::<IgnoredAny>(line)) {
            (Some(b'['), _) => "it is an array, which `jq -c '.[]'` turns into lines".into(),
            (_, Err(cause)) => cause.to_string().replace(" at line 1 column ", " at column "),
            (Some(b'{'), Ok(_)) => {
                "it is nested too deeply, or a string holds half of a character".into()
            }
            _ => "it is a single value".into(),
        };
    Error::invalid(format!("the line is not one whole JSON object: {cause}"))
}

/// Every method returns `None` at malformed text, and none reads past a line end.
struct Scanner<'a, 'n> {
    text: &'a str,
    at: usize,
    reader: &'a mut JsonReader<'n>,
    fields: &'a mut Fields,
}

impl<'a> Scanner<'a, '_> {
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(b'\n')
    }

    /// The next byte that is no space.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        while self.byte() <= b' ' && matches!(self.byte(), b' ' | b'\t' | b'\r') {
            self.at += 1;
        }
        self.byte()
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.byte() == byte || self.peek() == byte;
        if is_next {
            self.at += 1;
        }
        is_next
    }

    /// `wanted` is the part of the stack that has the paths which lead here.
    #[inline(always)]
    fn value(&mut self, wanted: Range<usize>, depth: usize) -> Option<()> {
        let (first, start) = (self.peek(), self.at);
        let mut has_escapes = false;
        match first {
            b'"' => has_escapes = self.string()?,
            b'{' => self.object(wanted.clone(), depth + 1)?,
            b'[' => self.array(wanted.clone(), depth + 1)?,
            b't' => self.word("true")?,
            b'f' => self.word("false")?,
            b'n' => self.word("null")?,
            _ => self.number()?,
        }
        if wanted.is_empty() { Some(()) } else { self.keep(wanted, start, has_escapes) }
    }

    fn keep(&mut self, wanted: Range<usize>, start: usize, has_escapes: bool) -> Option<()> {
        for at in wanted {
            let (field, []) = self.reader.paths[at] else { continue };
            self.reader.seen[field] = true;
            match self.text.as_bytes()[start] {
                // An array's elements have been kept one by one.
                b'[' | b'n' => {}
                b'"' => self.fields.push(field, &self.content(start, has_escapes)?),
                _ => self.fields.push(field, &self.text[start..self.at]),
            }
        }
        Some(())
    }

    /// Of the string that has just been passed.
    #[inline(always)]
    fn content(&self, start: usize, has_escapes: bool) -> Option<Cow<'a, str>> {
        match has_escapes {
            true => serde_json::from_str::<String>(&self.text[start..self.at]).ok().map(Cow::Owned),
            false => self.text.get(start + 1..self.at - 1).map(Cow::Borrowed),
        }
    }

    fn object(&mut self, wanted: Range<usize>, depth: usize) -> Option<()> {
        self.at += 1;
        let mut goes_on = (depth <= MAX_DEPTH).then(|| !self.take(b'}'))?;
        let base = self.reader.paths.len();
        while goes_on {
            let start = (self.peek() == b'"').then_some(self.at)?;
            let has_escapes = self.string()?;
            if has_escapes && !wanted.is_empty() {
                self.follow(
                    wanted.clone(),
                    self.content(start, true).unwrap_or_default().as_bytes(),
                );
            } else {
                self.follow(wanted.clone(), &self.text.as_bytes()[start + 1..self.at - 1]);
            }
            self.take(b':').then_some(())?;
            self.value(base..self.reader.paths.len(), depth)?;
            self.reader.paths.truncate(base);
            goes_on = self.separator(b'}')?;
        }
        Some(())
    }

    /// Stacks the paths that go on with this name. It may hold dots, as in `{"http.method": 1}`.
    #[inline(always)]
    fn follow(&mut self, wanted: Range<usize>, name: &[u8]) {
        for at in wanted {
            let (field, path) = self.reader.paths[at];
            if let Some((step, rest @ ([] | [b'.', ..]))) = path.split_at_checked(name.len())
                && !path.is_empty()
                && step.iter().eq(name)
            {
                self.reader.paths.push((field, rest.get(1..).unwrap_or_default()));
            }
        }
    }

    fn array(&mut self, wanted: Range<usize>, depth: usize) -> Option<()> {
        self.at += 1;
        let mut goes_on = (depth <= MAX_DEPTH).then(|| !self.take(b']'))?;
        while goes_on {
            self.value(wanted.clone(), depth)?;
            goes_on = self.separator(b']')?;
        }
        Some(())
    }

    /// Whether more follows.
    #[inline(always)]
    fn separator(&mut self, close: u8) -> Option<bool> {
        if self.take(b',') { Some(true) } else { self.take(close).then_some(false) }
    }

    /// Returns whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<bool> {
        let mut has_escapes = false;
        self.at += 1;
        loop {
            if let Some(&block) = self.text.as_bytes().get(self.at..)?.first_chunk() {
                let bytes = u8x16::from_array(block);
                let is_control = bytes.min(u8x16::splat(0x1F)).simd_eq(bytes);
                let marks =
                    (equal_to(bytes, b'"') | equal_to(bytes, b'\\') | is_control).to_bitmask();
                if marks == 0 {
                    self.at += 16;
                    continue;
                }
                self.at += marks.trailing_zeros() as usize;
            }
            let byte = self.byte();
            self.at += 1;
            match byte {
                b'"' => return Some(has_escapes),
                b'\\' => has_escapes = self.escape().map(|()| true)?,
                ..0x20 => return None,
                _ => {}
            }
        }
    }

    fn escape(&mut self) -> Option<()> {
        self.at += match self.text.as_bytes().get(self.at..)? {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 1,
            [b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 5,
            _ => return None,
        };
        Some(())
    }

    #[inline(always)]
    fn word(&mut self, word: &str) -> Option<()> {
        self.text.as_bytes()[self.at..].starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.at += usize::from(self.byte() == b'-');
        if self.byte() == b'0' {
            self.at += 1
        } else {
            self.digits()?
        }
        if self.byte() == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        while self.byte().is_ascii_digit() {
            self.at += 1;
        }
        (self.at > start).then_some(())
    }
}

/// Adds the dotted path of every value in the line.
pub fn list_fields(line: &str, names: &mut BTreeSet<String>) {
    let mut open = Vec::from_iter(
        serde_json::from_str::<Value>(line).ok().map(|value| (String::new(), value)),
    );
    while let Some((path, value)) = open.pop() {
        match value {
            Value::Object(members) => {
                let dot = if path.is_empty() { "" } else { "." };
                open.extend(
                    members.into_iter().map(|(name, value)| (format!("{path}{dot}{name}"), value)),
                );
            }
            Value::Array(elements) if !elements.is_empty() => {
                open.extend(elements.into_iter().map(|it| (path.clone(), it)))
            }
            _ if path.is_empty() => {}
            _ => _ = names.insert(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_line_is_taken_exactly_when_serde_json_takes_it() {
        let line = r#" {"x": [1, -0.5e+3, {"y": null}, [], {}], "a": {"\u0062": "a long \"value\" é\n"}, "z": [true, false, 10]} "#;
        let (mut random, names) = (StdRng::seed_from_u64(1), ["a.b".to_owned()]);
        let (mut reader, mut fields, mut taken) = (JsonReader::new(&names), Fields::default(), 0);
        for _ in 0..50_000 {
            let mut changed: Vec<char> = line.chars().collect();
            for _ in 0..random.random_range(0..3) {
                let at = random.random_range(0..changed.len());
                let other = "\"\\{}[],:.-+e01 \ttn".chars().choose(&mut random);
                changed.splice(
                    at..at + random.random_range(0..2),
                    other.filter(|_| random.random_bool(0.7)),
                );
            }
            let changed = String::from_iter(changed);
            fields.reset(1);
            let ours = reader.read(
                &format!("{changed}\n\"}} and the next line"),
                changed.len(),
                &mut fields,
            );
            assert_eq!(
                ours.is_ok(),
                serde_json::from_str::<IgnoredAny>(&changed).is_ok(),
                "{changed}"
            );
            if let Ok(theirs) = serde_json::from_str::<Value>(&changed) {
                assert_eq!(fields.all(0).next(), theirs["a"]["b"].as_str(), "{changed}");
                taken += 1;
            }
        }
        assert!(taken > 10_000);
    }
}
