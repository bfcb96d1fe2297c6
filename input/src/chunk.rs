//! Some whole records of one file.

use std::ops::Range;
use std::sync::Arc;

use shardtop_core::Error;

use crate::layout::Layout;

#[derive(Debug, Clone, Default)]
pub struct Chunk {
    pub(crate) layout: Arc<Layout>,
    /// Kept at its full length between uses, so that it is zeroed only once.
    pub(crate) buffer: Vec<u8>,
    pub(crate) records: Range<usize>,
    /// The number of the line at the start of the buffer, from 1.
    pub(crate) first_line: u64,
    pub(crate) ends_file: bool,
}

impl Chunk {
    pub fn byte_len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.buffer[self.records.clone()]
    }

    /// Puts the file and the line of an offset in the records in front of an error.
    pub(crate) fn locate(&self, offset: usize, error: Error) -> Error {
        let line = self.first_line + count_lines(&self.buffer[..self.records.start + offset]);
        self.layout.locate(line, error)
    }
}

pub fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
