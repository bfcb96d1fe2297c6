//! How far one file has been read, and how to know that file again under any name.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use shardtop_core::limits::{self, MAX_RECORD_BYTES};
use shardtop_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::chunk::{Chunk, count_lines};
use crate::layout::Layout;
use crate::reader::CHUNK_BYTES;
use crate::{InputFile, Spec, open};

const FINGERPRINT_BYTES: u64 = 1024;

/// What a checkpoint keeps.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Mark {
    pub inode: u64,
    pub offset: u64,
    pub line: u64,
    /// A hash of the first and the last bytes read. Inodes are reused, and a copy has a new one.
    fingerprint: u64,
}

fn read_range(file: &File, offset: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len().saturating_sub(offset).min(most) as usize];
    let read = file.read_at(&mut bytes, offset)?;
    bytes.truncate(read);
    Ok(bytes)
}

pub fn start_of(file: &File) -> Vec<u8> {
    read_range(file, 0, FINGERPRINT_BYTES).unwrap_or_default()
}

fn fingerprint(file: &File, offset: u64) -> io::Result<u64> {
    let len = offset.min(FINGERPRINT_BYTES);
    Ok(xxh3_64(&[read_range(file, 0, len)?, read_range(file, offset - len, len)?].concat()))
}

impl Mark {
    /// Whether the file starts with what has been read.
    pub fn fits(&self, file: &File) -> bool {
        fingerprint(file, self.offset).is_ok_and(|found| found == self.fingerprint)
    }
}

pub fn inode_of(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.ino())
}

/// A compressed file is unpacked to a file with no name, so that it can be read at any offset.
pub fn open_unpacked(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    if !open::is_compressed(&start_of(&file)) {
        return Ok(file);
    }
    let mut unpacked = tempfile::tempfile()?;
    io::copy(&mut open::decompressed(Box::new(file))?, &mut unpacked)?;
    Ok(unpacked)
}

pub struct Cursor {
    pub file: File,
    pub mark: Mark,
    pub last_growth: Instant,
    layout: Option<Arc<Layout>>,
}

impl Cursor {
    pub fn new(file: File, mark: Option<Mark>) -> Self {
        let mark = mark.unwrap_or(Mark { inode: 0, offset: 0, line: 1, fingerprint: xxh3_64(&[]) });
        Self {
            mark: Mark { inode: inode_of(&file), ..mark },
            file,
            last_growth: Instant::now(),
            layout: None,
        }
    }

    /// The next whole records. With `is_final`, a last line that has no end is one too.
    pub fn read(
        &mut self,
        spec: &Spec,
        source: &InputFile,
        is_final: bool,
    ) -> Result<Option<Chunk>> {
        let unreadable = |cause| source.unreadable(&cause);
        let mut most = CHUNK_BYTES;
        loop {
            let raw = read_range(&self.file, self.mark.offset, most as u64).map_err(unreadable)?;
            let (is_all, has_end) = (raw.len() < most, is_final && raw.len() < most);
            let whole_lines = memchr::memrchr(b'\n', &raw).map_or(0, |at| at + 1);
            let raw = &raw[..if has_end { raw.len() } else { whole_lines }];
            if let Some(chunk) = self.cut(spec, source, raw, has_end)? {
                return Ok(self
                    .advance(raw, &chunk, has_end)
                    .map_err(unreadable)?
                    .then_some(chunk));
            }
            if is_all {
                return Ok(None);
            }
            if most > MAX_RECORD_BYTES {
                return Err(limits::record_too_long().at(format!(
                    "{}, line {}",
                    source.name(),
                    self.mark.line
                )));
            }
            most = (most * 4).min(MAX_RECORD_BYTES + 2);
        }
    }

    fn cut(
        &mut self,
        spec: &Spec,
        source: &InputFile,
        raw: &[u8],
        has_end: bool,
    ) -> Result<Option<Chunk>> {
        if raw.is_empty() {
            return Ok(None);
        }
        let decode = |raw: Vec<u8>| {
            let mut text = Vec::new();
            let read = open::decoded(Box::new(io::Cursor::new(raw)), spec.encoding)
                .and_then(|mut it| it.read_to_end(&mut text));
            read.map(|_| text).map_err(|cause| source.unreadable(&cause))
        };
        let mut start = 0;
        if self.layout.is_none() || self.mark.offset == 0 {
            let first = read_range(&self.file, 0, CHUNK_BYTES as u64)
                .map_err(|cause| source.unreadable(&cause))?;
            let encoding = encoding_rs::Encoding::for_bom(&first)
                .map_or(spec.encoding, |(encoding, _)| encoding);
            if open::is_compressed(&first) || !encoding.is_ascii_compatible() {
                let cause = "a compressed file, or one in UTF-16, cannot be followed; ingest it without --follow";
                return Err(Error::invalid(cause).at(source.name()));
            }
            let is_all = has_end || first.len() == CHUNK_BYTES;
            let Some((layout, records_start)) =
                Layout::detect(spec, source, &decode(first)?, is_all)?
            else {
                return Ok(None);
            };
            (self.layout, start) =
                (Some(Arc::new(layout)), if self.mark.offset == 0 { records_start } else { 0 });
        }
        let (buffer, layout) = (decode(raw.into())?, self.layout.clone().unwrap_or_default());
        let records = buffer
            .get(start..)
            .and_then(|text| if has_end { Some(text.len()) } else { layout.last_boundary(text) });
        Ok(records.map(|len| Chunk {
            layout,
            buffer,
            records: start..start + len,
            first_line: self.mark.line,
            ends_file: false,
        }))
    }

    /// Moves past the chunk, unless the file was cut short while it was being read.
    fn advance(&mut self, raw: &[u8], chunk: &Chunk, has_end: bool) -> io::Result<bool> {
        let lines = count_lines(&chunk.buffer[..chunk.records.end]);
        // Decoding changes lengths, but not the number of lines.
        let last_line_end = memchr::memchr_iter(b'\n', raw).take(lines as usize).last();
        let len = last_line_end.filter(|_| !has_end).map_or(raw.len(), |at| at + 1);
        let offset = self.mark.offset + len as u64;
        let next = Mark {
            offset,
            line: self.mark.line + lines,
            fingerprint: fingerprint(&self.file, offset)?,
            ..self.mark
        };
        let is_intact = self.mark.fits(&self.file)
            && read_range(&self.file, self.mark.offset, len as u64)? == raw[..len];
        if is_intact {
            (self.mark, self.last_growth) = (next, Instant::now());
        }
        Ok(is_intact)
    }
}
