//! The short way for plain lines and their words: keys are counted where they lie in the chunk.

use shardtop_core::batch_builder::GroupId;
use shardtop_core::limits::MAX_KEY_BYTES;
use shardtop_core::{BatchBuilder, CountTable, KeySpan, Result};
use wide::u8x16;

use crate::positions::{BLOCK_BYTES, block_mask, equal_to};
use crate::words::{Segmenter, StopWords};

/// The cuts of this much text are found before any key is looked at.
const STRETCH_BYTES: usize = 4096;
const TOKEN_TABLE_BYTES: usize = 32 << 20;

/// Whether the short way can take the text. The long way names the line of whatever is wrong.
pub fn is_simple(text: &[u8], wants_words: bool) -> bool {
    // A key that is too long spans a whole window, even a word that triples in NFC and lower case.
    let (window, cut) =
        if wants_words { (MAX_KEY_BYTES / 8, b' ') } else { (MAX_KEY_BYTES / 2, b'\n') };
    text.chunks_exact(window).all(|it| memchr::memchr2(b'\n', cut, it).is_some())
        && simdutf8::basic::from_utf8(text).is_ok()
}

pub struct Splitter {
    cuts: Vec<u32>,
    spans: Vec<KeySpan>,
}

impl Default for Splitter {
    fn default() -> Self {
        Self {
            cuts: vec![0; STRETCH_BYTES + BLOCK_BYTES],
            spans: vec![KeySpan::default(); STRETCH_BYTES + 1],
        }
    }
}

impl Splitter {
    pub fn count_lines(&mut self, text: &[u8], events: &mut BatchBuilder) -> Result<()> {
        self.split(text, |bytes| equal_to(bytes, b'\n'), |lines| events.add_plain(text, lines))
    }

    /// Hands over the runs of text between the cuts, less a carriage return at their end.
    #[inline]
    fn split(
        &mut self,
        text: &[u8],
        is_cut: impl Fn(u8x16) -> u8x16,
        mut visit: impl FnMut(&[KeySpan]) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        for stretch in (0..text.len()).step_by(STRETCH_BYTES) {
            let (stretch_end, mut found) = (text.len().min(stretch + STRETCH_BYTES), 0);
            for block in (stretch..stretch_end).step_by(BLOCK_BYTES) {
                let mut mask = block_mask(text, block, &is_cut);
                let (count, slots) =
                    (mask.count_ones() as usize, &mut self.cuts[found..found + BLOCK_BYTES]);
                // Eight at a time whether or not there are so many, to spare a branch for each.
                for slots in slots.as_chunks_mut::<8>().0 {
                    for slot in slots {
                        *slot = block as u32 + mask.trailing_zeros();
                        mask &= mask.wrapping_sub(1);
                    }
                    if mask == 0 {
                        break;
                    }
                }
                found += count;
            }
            self.cuts[found] = text.len() as u32;
            let mut kept = 0;
            for &cut in &self.cuts[..found + usize::from(stretch_end == text.len())] {
                let cut = cut as usize;
                let has_return = text.get(cut.wrapping_sub(1)) == Some(&b'\r');
                let len = (cut - start).saturating_sub(has_return.into());
                self.spans[kept] = KeySpan::new(start, len, 1);
                kept += usize::from(!text[start..][..len].trim_ascii_start().is_empty());
                start = cut + 1;
            }
            visit(&self.spans[..kept])?;
        }
        Ok(())
    }
}

/// Counts the tokens between spaces, so that each different one is split into words only once.
#[derive(Default)]
pub struct Tokens {
    counts: CountTable,
}

impl Tokens {
    /// Returns whether it is time to drain.
    pub fn count(&mut self, text: &[u8], splitter: &mut Splitter) -> Result<bool> {
        let is_space = |bytes: u8x16| bytes.min(u8x16::splat(b' ')).simd_eq(bytes);
        splitter.split(text, is_space, |tokens| {
            self.counts.add_all(text, tokens);
            Ok(())
        })?;
        Ok(self.counts.key_bytes() + 32 * self.counts.len() >= TOKEN_TABLE_BYTES)
    }

    pub fn drain(
        &mut self,
        stop_words: Option<&StopWords>,
        events: &mut BatchBuilder,
    ) -> Result<()> {
        if self.counts.is_empty() {
            return Ok(());
        }
        let (segmenter, mut words) = (Segmenter::default(), String::new());
        for (token, count) in self.counts.iter() {
            words.clear();
            segmenter.push_words(&String::from_utf8_lossy(token), &mut words);
            for word in words
                .split_terminator(' ')
                .filter(|word| !stop_words.is_some_and(|it| it.contains(word)))
            {
                events.add(GroupId::default(), word.as_bytes(), count)?;
            }
        }
        self.counts.clear();
        Ok(())
    }
}
