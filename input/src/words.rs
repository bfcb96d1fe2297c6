//! Words and phrases in any script: Unicode's boundaries (UAX #29), with dictionaries for Chinese,
//! Japanese and Thai, in NFC and lower case.
//!
//! No word reaches across a space, so text is cut into tokens at spaces first, and the costly part
//! is done once for each different token.

use std::io::Read;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use icu_segmenter::{SentenceSegmenter, WordSegmenter, WordSegmenterBorrowed};
use shardtop_core::{Error, Result};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use crate::InputFile;

const REMEMBERED_TOKENS: usize = 200_000;
const REMEMBERED_TOKEN_BYTES: usize = 64;

fn normalize(word: &str) -> String {
    let mut lower = word.to_lowercase();
    // Word processors curl the apostrophe that was typed.
    if lower.contains('’') {
        lower = lower.replace('’', "'");
    }
    if is_nfc_quick(lower.chars()) == IsNormalized::Yes { lower } else { lower.nfc().collect() }
}

pub struct Segmenter(WordSegmenterBorrowed<'static>);

impl Default for Segmenter {
    fn default() -> Self {
        Self(WordSegmenter::new_dictionary(Default::default()))
    }
}

impl Segmenter {
    /// Appends each word of a token, with a space after it.
    pub fn push_words(&self, token: &str, words: &mut String) {
        // The dictionaries know composed characters only.
        let token = normalize(token);
        if token.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return words.extend([&token, " "]);
        }
        let mut start = 0;
        for end in self.0.segment_str(&token) {
            let word = &token[std::mem::replace(&mut start, end)..end];
            if word.chars().any(char::is_alphanumeric) {
                words.extend([word, " "]);
            }
        }
    }
}

#[derive(Debug, Clone)]
pub struct StopWords {
    name: String,
    words: HashSet<String>,
}

impl StopWords {
    /// From a language's code or English name, or else from a file of words.
    pub fn load(source: &str) -> Result<Self> {
        let name = source.to_lowercase();
        let code =
            LANGUAGES.iter().find(|(language, _)| *language == name).map_or(&*name, |it| it.1);
        if let Some(words) = stop_words::lookup(code) {
            return Ok(Self::of(&words.join(" "), Some(code)));
        }
        let file = InputFile::new(Path::new(source)).map_err(|error| {
            let codes = stop_words::available_languages().join(", ");
            Error::invalid(format!("{error}, and it is not one of the languages {codes}"))
        })?;
        let mut text = String::new();
        let read = file
            .open(encoding_rs::UTF_8, Default::default())
            .and_then(|mut it| it.read_to_string(&mut text));
        read.map_err(|cause| file.unreadable(&cause))?;
        let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with('#')).collect();
        Ok(Self::of(&lines.join(" "), None))
    }

    fn of(text: &str, name: Option<&str>) -> Self {
        let (segmenter, mut all) = (Segmenter::default(), String::new());
        tokens(text).for_each(|token| segmenter.push_words(token, &mut all));
        let mut words: Vec<&str> = all.split_terminator(' ').collect();
        words.sort_unstable();
        words.dedup();
        let hash = xxhash_rust::xxh3::xxh3_64(words.join(" ").as_bytes());
        let name =
            name.map_or_else(|| format!("({} words, {hash:016x})", words.len()), String::from);
        Self { name, words: words.into_iter().map(String::from).collect() }
    }

    /// The same for the same words, whatever file they came from.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn contains(&self, word: &str) -> bool {
        self.words.contains(word)
    }
}

const LANGUAGES: [(&str, &str); 16] = [
    ("arabic", "ar"),
    ("chinese", "zh"),
    ("danish", "da"),
    ("dutch", "nl"),
    ("english", "en"),
    ("finnish", "fi"),
    ("french", "fr"),
    ("german", "de"),
    ("greek", "el"),
    ("italian", "it"),
    ("norwegian", "no"),
    ("portuguese", "pt"),
    ("russian", "ru"),
    ("spanish", "es"),
    ("swedish", "sv"),
    ("turkish", "tr"),
];

/// Cuts at spaces and control characters.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| character <= ' ').filter(|token| !token.is_empty())
}

#[derive(Default)]
pub struct Phrases {
    segmenter: Segmenter,
    words_by_token: HashMap<Box<str>, Box<str>>,
    /// The words of one sentence, each with a space after it, so that a phrase is a slice.
    sentence: String,
    words: Vec<Range<usize>>,
}

impl Phrases {
    /// Hands over each phrase with its number of words. None crosses a sentence, and none starts or
    /// ends with a stop word.
    pub fn for_each(
        &mut self,
        text: &str,
        lengths: &RangeInclusive<usize>,
        stop_words: Option<&StopWords>,
        mut visit: impl FnMut(&str, usize),
    ) {
        let mut visit_sentence = |sentence: &str| {
            self.split(sentence);
            let is_stop = |word: &Range<usize>| {
                stop_words.is_some_and(|it| it.contains(&self.sentence[word.clone()]))
            };
            for length in lengths.clone() {
                for phrase in self
                    .words
                    .windows(length)
                    .filter(|it| !is_stop(&it[0]) && !is_stop(&it[length - 1]))
                {
                    visit(&self.sentence[phrase[0].start..phrase[length - 1].end], length);
                }
            }
        };
        let could_end_a_sentence = |byte: u8| !byte.is_ascii() || b".!?\n\r".contains(&byte);
        if *lengths.end() == 1 || !text.bytes().any(could_end_a_sentence) {
            return visit_sentence(text);
        }
        let mut start = 0;
        for end in SentenceSegmenter::new(Default::default()).segment_str(text) {
            visit_sentence(&text[std::mem::replace(&mut start, end)..end]);
        }
    }

    fn split(&mut self, sentence: &str) {
        self.sentence.clear();
        for token in tokens(sentence) {
            let start = self.sentence.len();
            if token.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                self.sentence.extend([token, " "]);
                self.sentence[start..].make_ascii_lowercase();
            } else if let Some(words) = self.words_by_token.get(token) {
                self.sentence.push_str(words);
            } else {
                self.segmenter.push_words(token, &mut self.sentence);
                if self.words_by_token.len() >= REMEMBERED_TOKENS {
                    self.words_by_token.clear();
                }
                if token.len() <= REMEMBERED_TOKEN_BYTES {
                    self.words_by_token.insert(token.into(), self.sentence[start..].into());
                }
            }
        }
        let mut start = 0;
        let ends = crate::positions::positions(self.sentence.as_bytes(), |bytes| {
            crate::positions::equal_to(bytes, b' ')
        });
        self.words.clear();
        self.words.extend(ends.map(|end| std::mem::replace(&mut start, end + 1)..end));
    }
}
