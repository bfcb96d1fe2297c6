//! The keys of one record: its text or fields, their matches, and the words of those.

use std::ops::Range;

use regex::CaptureLocations;
use shardtop_core::{Error, Result, compound, limits};

use crate::record::Record;
use crate::spec::Spec;
use crate::words::Phrases;

/// Arrays in several fields multiply.
const MAX_COMPOUND_KEYS: usize = 100_000;

/// All keys are gathered before any is counted, so that a bad record adds nothing.
#[derive(Default)]
pub struct Keys {
    list: KeyList,
    phrases: Phrases,
    groups: Option<CaptureLocations>,
}

#[derive(Default)]
struct KeyList {
    text: Vec<u8>,
    /// Each with its number of words, if it is made of words.
    keys: Vec<(Range<usize>, usize)>,
}

impl KeyList {
    #[inline]
    fn push(&mut self, key: &str, words: usize) {
        self.keys.push((self.text.len()..self.text.len() + key.len(), words));
        self.text.extend_from_slice(key.as_bytes());
    }
}

impl Keys {
    /// Returns false if the record lacks what its keys are made of.
    #[inline]
    pub fn gather(&mut self, spec: &Spec, record: &Record, fields: &[usize]) -> Result<bool> {
        self.list.text.clear();
        self.list.keys.clear();
        let mut is_present = false;
        if spec.is_compound() {
            is_present = self.gather_compound(record, fields)?;
        } else if fields.is_empty() {
            is_present = self.gather_matches(spec, record.text);
        } else {
            for value in fields.iter().flat_map(|&field| record.fields.all(field)) {
                is_present |= self.gather_matches(spec, value);
            }
        }
        self.iter().try_for_each(|(key, _)| limits::check_key(key)).map(|()| is_present)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], usize)> {
        self.list.keys.iter().map(|(range, words)| (&self.list.text[range.clone()], *words))
    }

    #[inline]
    fn gather_matches(&mut self, spec: &Spec, text: &str) -> bool {
        let mut is_present = false;
        let mut gather_words = |text: &str| {
            is_present |= !text.is_empty();
            match &spec.words {
                Some(lengths) => {
                    self.phrases.for_each(text, lengths, spec.stop_words.as_ref(), |key, words| {
                        self.list.push(key, words)
                    })
                }
                None if text.is_empty() => {}
                None => self.list.push(text, 0),
            }
        };
        match &spec.regex {
            None => gather_words(text),
            Some(regex) if regex.captures_len() == 1 => {
                regex.find_iter(text).for_each(|it| gather_words(it.as_str()))
            }
            Some(regex) => {
                // Unlike `captures_iter`, this allocates nothing for each match.
                let (groups, mut from) =
                    (self.groups.get_or_insert_with(|| regex.capture_locations()), 0);
                while let Some(whole) = (from <= text.len())
                    .then(|| regex.captures_read_at(groups, text, from))
                    .flatten()
                {
                    groups
                        .get(1)
                        .into_iter()
                        .for_each(|(start, end)| gather_words(&text[start..end]));
                    from = whole.end() + usize::from(whole.is_empty());
                }
            }
        }
        is_present
    }

    /// One key for each way to pick a value of every field.
    fn gather_compound(&mut self, record: &Record, fields: &[usize]) -> Result<bool> {
        let count = fields
            .iter()
            .fold(1usize, |count, &field| count.saturating_mul(record.fields.all(field).len()));
        if count > MAX_COMPOUND_KEYS {
            return Err(Error::invalid(format!(
                "its arrays combine to {count} keys, past the limit of {MAX_COMPOUND_KEYS}"
            )));
        }
        for mut choice in 0..count {
            let start = self.list.text.len();
            for (at, &field) in fields.iter().enumerate() {
                let mut values = record.fields.all(field);
                let choices = values.len();
                let value = values.nth(choice % choices).unwrap_or_default();
                compound::push_part(&mut self.list.text, value.as_bytes(), at == 0);
                choice /= choices;
            }
            limits::check_key(&self.list.text[start..])?;
            self.list.keys.push((start..self.list.text.len(), 0));
        }
        Ok(count > 0)
    }
}
