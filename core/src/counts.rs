//! A list of keys and counts, packed so that nothing is allocated for each key.
//!
//! The same form travels in batches, in a shard's replies and between the stages of a query.

use crate::error::{Error, Result};
use crate::model::Counts;
use crate::{limits, varint};

/// Where a key lies in some text, and the weight that it adds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KeySpan {
    pub start: u32,
    pub len: u32,
    pub weight: u64,
}

impl KeySpan {
    #[inline]
    pub fn new(start: usize, len: usize, weight: u64) -> Self {
        Self { start: start as u32, len: len as u32, weight }
    }

    #[inline]
    pub fn key(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..][..self.len as usize]
    }
}

/// A place in a [`Counts`] that borrows nothing, so that it can be kept beside its list.
#[derive(Debug, Clone, Copy, Default)]
pub struct Position {
    key: usize,
    number: usize,
}

impl Counts {
    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    pub fn len(&self) -> usize {
        self.numbers.iter().filter(|&&byte| byte < 0x80).count() / 2
    }

    pub fn byte_len(&self) -> usize {
        self.keys.len() + self.numbers.len()
    }

    /// The entry at `position`, which moves on to the next. A malformed entry ends the list.
    #[inline]
    pub fn next_span(&self, position: &mut Position) -> Option<KeySpan> {
        let mut numbers = self.numbers.get(position.number..)?;
        let len = usize::try_from(varint::take(&mut numbers)?).ok()?;
        let count = varint::take(&mut numbers)?;
        if len > self.keys.len() - position.key {
            return None;
        }
        let span = KeySpan::new(position.key, len, count);
        *position =
            Position { key: position.key + len, number: self.numbers.len() - numbers.len() };
        Some(span)
    }

    #[inline]
    pub fn spans(&self) -> impl Iterator<Item = KeySpan> + '_ {
        let mut position = Position::default();
        std::iter::from_fn(move || self.next_span(&mut position))
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> + '_ {
        self.spans().map(|span| (span.key(&self.keys), span.weight))
    }

    /// Checks a list that came from outside, and returns the sum of its counts.
    pub fn validate(&self, check_key: impl Fn(&[u8]) -> Result<()>) -> Result<u64> {
        let malformed = |cause| Error::invalid(format!("the batch is malformed: {cause}"));
        let text =
            simdutf8::basic::from_utf8(&self.keys).map_err(|_| malformed("a key is not UTF-8"))?;
        let mut position = Position::default();
        let mut total = 0;
        while let Some(span) = self.next_span(&mut position) {
            check_key(span.key(&self.keys))?;
            if !text.is_char_boundary(position.key) {
                return Err(malformed("a key ends inside a character"));
            }
            total = limits::add_weight(total, span.weight)?;
        }
        if (position.key, position.number) != (self.keys.len(), self.numbers.len()) {
            return Err(malformed("its lengths do not match its keys"));
        }
        Ok(total)
    }
}

impl<K: AsRef<[u8]>> FromIterator<(K, u64)> for Counts {
    fn from_iter<I: IntoIterator<Item = (K, u64)>>(entries: I) -> Self {
        let mut builder = CountsBuilder::default();
        entries.into_iter().for_each(|(key, count)| builder.push(key.as_ref(), count));
        builder.finish()
    }
}

#[derive(Debug, Default)]
pub struct CountsBuilder {
    keys: Vec<u8>,
    numbers: Vec<u8>,
}

impl CountsBuilder {
    /// Scans hand over their keys in pages of about this size.
    const PAGE_BYTES: usize = 64 << 10;

    /// An empty list with room for about as much as this one has.
    pub fn with_same_room(&self) -> Self {
        let room = |bytes: &Vec<u8>| Vec::with_capacity(bytes.len() + bytes.len() / 8);
        Self { keys: room(&self.keys), numbers: room(&self.numbers) }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], count: u64) {
        self.keys.extend_from_slice(key);
        varint::put(&mut self.numbers, key.len() as u64);
        varint::put(&mut self.numbers, count);
    }

    /// The same as `push`, and quicker for a short key that is not at the end of its text.
    #[inline]
    pub fn push_span(&mut self, text: &[u8], span: KeySpan) {
        let block = text[span.start as usize..].first_chunk::<32>();
        let Some(block) = block.filter(|_| span.len <= 32 && span.weight < 0x80) else {
            return self.push(span.key(text), span.weight);
        };
        let len = self.keys.len() + span.len as usize;
        self.keys.extend_from_slice(block);
        self.keys.truncate(len);
        self.numbers.extend_from_slice(&[span.len as u8, span.weight as u8]);
    }

    #[inline]
    pub fn byte_len(&self) -> usize {
        self.keys.len() + self.numbers.len()
    }

    #[inline]
    pub fn fills_a_page(&self) -> bool {
        self.byte_len() >= Self::PAGE_BYTES
    }

    pub fn finish(self) -> Counts {
        Counts { keys: self.keys.into(), numbers: self.numbers.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_as_pushed() {
        let entries = [("", 1), ("é", 300), (&"x".repeat(200), 1 << 40)];
        let counts: Counts = entries.into_iter().collect();
        assert_eq!(counts.len(), 3);
        assert_eq!(counts.validate(limits::check_key), Ok(301 + (1 << 40)));
        assert!(counts.iter().eq(entries.map(|(key, count)| (key.as_bytes(), count))));
    }

    #[test]
    fn malformed_lists_are_refused() {
        let cases: [(&[u8], &[u8]); 6] = [
            (b"ab", &[3, 1]),
            (b"ab", &[1, 1]),
            (b"ab", &[2]),
            (b"ab", &[2, 0x80]),
            (b"\xff", &[1, 1]),
            ("é".as_bytes(), &[1, 1, 1, 1]),
        ];
        for (keys, numbers) in cases {
            let counts = Counts { keys: keys.to_vec().into(), numbers: numbers.to_vec().into() };
            assert!(
                counts.validate(limits::check_key).unwrap_err().message.contains("malformed"),
                "{counts:?}"
            );
        }
    }
}
