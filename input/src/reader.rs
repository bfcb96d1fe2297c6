//! Cuts the input into numbered pieces of whole records.
//!
//! Where a piece ends depends only on the bytes, never on threads or on how a pipe delivers them,
//! so a number stands for the same records in every run of a job.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use shardtop_core::limits::{self, MAX_RECORD_BYTES};
use shardtop_core::model::Progress;
use shardtop_core::{Error, Result};
use xxhash_rust::xxh3::Xxh3;

use crate::chunk::{Chunk, count_lines};
use crate::layout::{Layout, Shape};
use crate::open::{InputFile, Stream};
use crate::spec::Spec;

/// Stays in a core's own cache from the read to the count.
pub const CHUNK_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub struct Piece {
    pub sequence: u64,
    /// In a job, a hash of the input up to the piece's end, and of whether more follows.
    pub checkpoint: Vec<u8>,
    pub(crate) chunks: Vec<Chunk>,
    /// The other chunks only keep their memory.
    pub(crate) used: usize,
}

pub struct Reader {
    spec: Arc<Spec>,
    waiting: VecDeque<InputFile>,
    current: Option<OpenFile>,
    piece_bytes: usize,
    next_sequence: u64,
    is_finished: bool,
    /// Pieces that were read ahead.
    put_back: VecDeque<Piece>,
    digest: Option<Box<Xxh3>>,
    is_eager: bool,
    bytes_read: Arc<AtomicU64>,
}

impl Reader {
    pub fn new(spec: Arc<Spec>, files: &[InputFile]) -> Self {
        Self {
            spec,
            waiting: files.iter().cloned().collect(),
            current: None,
            piece_bytes: 1,
            next_sequence: 0,
            is_finished: false,
            put_back: VecDeque::new(),
            digest: None,
            is_eager: false,
            bytes_read: Arc::default(),
        }
    }

    /// Pieces of at least this size, each with a checkpoint.
    #[must_use]
    pub fn for_job(self, piece_bytes: usize) -> Self {
        let mut digest = Box::new(Xxh3::new());
        digest.update(self.spec.job_text().as_bytes());
        Self { piece_bytes, digest: Some(digest), ..self }
    }

    /// Hands over records as soon as they come, for a pipe that is followed.
    #[must_use]
    pub fn eager(self) -> Self {
        Self { is_eager: true, ..self }
    }

    /// Adds the bytes read from the files to this counter.
    #[must_use]
    pub fn counting(self, bytes_read: Arc<AtomicU64>) -> Self {
        Self { bytes_read, ..self }
    }

    pub fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    /// Reads the next piece into `piece`, and returns whether there was one. The last may be empty.
    pub fn next(&mut self, piece: &mut Piece) -> Result<bool> {
        match self.put_back.pop_front() {
            Some(ready) => *piece = ready,
            None if self.is_finished => return Ok(false),
            None => self.read_piece(piece).inspect_err(|_| self.is_finished = true)?,
        }
        Ok(true)
    }

    pub fn next_sequence(&self) -> u64 {
        self.put_back.front().map_or(self.next_sequence, |piece| piece.sequence)
    }

    /// Reads the first piece ahead, so that a wrong name is found before anything is sent.
    pub fn read_ahead(&mut self) -> Result<()> {
        let mut piece = Piece::default();
        if self.next(&mut piece)? {
            self.put_back.push_front(piece);
        }
        Ok(())
    }

    /// Passes over the pieces that earlier runs have sent, after checking that they were the same.
    pub fn resume(&mut self, job: &str, progress: &Progress) -> Result<()> {
        if !progress.is_whole() {
            return Err(Error::conflict(format!(
                "some batches of job {job:?} are on a shard that was restored, lost or not asked, and it cannot \
                 be told which; run it through a coordinator, or ingest into a new stream"
            )));
        }
        let (mut unsent, mut piece) = (VecDeque::new(), Piece::default());
        for sequence in 0..progress.end() {
            let is_last = sequence + 1 == progress.end();
            if !self.next(&mut piece)? || (is_last && piece.checkpoint != progress.checkpoint) {
                return Err(Error::taken(format!(
                    "job {job:?} was run with other input or other flags; give those again to finish it, or use a new name"
                )));
            }
            if !progress.holds(sequence) {
                unsent.push_back(std::mem::take(&mut piece));
            }
        }
        unsent.append(&mut self.put_back);
        self.put_back = unsent;
        Ok(())
    }

    fn read_piece(&mut self, piece: &mut Piece) -> Result<()> {
        (piece.sequence, piece.used) = (self.next_sequence, 0);
        self.next_sequence += 1;
        let mut bytes = 0;
        while bytes < self.piece_bytes {
            let Some(mut file) =
                self.current.take().map(Ok).or_else(|| self.open_next()).transpose()?
            else {
                break;
            };
            piece.chunks.resize_with(piece.chunks.len().max(piece.used + 1), Chunk::default);
            let chunk = &mut piece.chunks[piece.used];
            let has_more = file.read_chunk(&self.spec, chunk, self.is_eager)?;
            self.digest
                .iter_mut()
                .for_each(|digest| digest.update(&chunk.buffer[..chunk.records.end]));
            // A small file holds a whole buffer all the same.
            bytes += chunk.records.end.max(chunk.buffer.len() / 4);
            piece.used += 1;
            self.current = has_more.then_some(file);
        }
        self.is_finished = self.current.is_none() && self.waiting.is_empty();
        if let Some(digest) = &self.digest {
            piece.checkpoint =
                [&digest.digest128().to_le_bytes()[..], &[self.is_finished.into()]].concat();
        }
        Ok(())
    }

    fn open_next(&mut self) -> Option<Result<OpenFile>> {
        let file = self.waiting.pop_front()?;
        let stream = file
            .open(self.spec.encoding, self.bytes_read.clone())
            .map_err(|cause| file.unreadable(&cause));
        Some(stream.map(|stream| OpenFile {
            file,
            stream,
            layout: None,
            carried: Vec::new(),
            line: 1,
            line_end: None,
        }))
    }
}

struct OpenFile {
    file: InputFile,
    stream: Stream,
    layout: Option<Arc<Layout>>,
    /// The start of a record that the last chunk did not finish.
    carried: Vec<u8>,
    line: u64,
    /// A carriage return in a file that has no line feeds, as some spreadsheets on the Mac save.
    line_end: Option<u8>,
}

impl OpenFile {
    /// Returns whether the file goes on.
    fn read_chunk(&mut self, spec: &Spec, chunk: &mut Chunk, is_eager: bool) -> Result<bool> {
        let (mut filled, mut wanted) = (self.carried.len(), self.carried.len() + CHUNK_BYTES);
        let (buffer, mut start) = (&mut chunk.buffer, 0);
        buffer.resize(buffer.len().max(wanted), 0);
        buffer[..filled].copy_from_slice(&self.carried);
        loop {
            let read = self.fill(&mut buffer[filled..wanted], is_eager)?;
            let has_ended = if is_eager { read == 0 } else { filled + read < wanted };
            self.unify_line_ends(&mut buffer[..filled + read], filled, is_eager);
            filled += read;
            if self.layout.is_none() {
                let is_all = has_ended || filled >= CHUNK_BYTES;
                if let Some((layout, records_start)) =
                    Layout::detect(spec, &self.file, &buffer[..filled], is_all)?
                {
                    (self.layout, start) = (Some(Arc::new(layout)), records_start);
                }
            }
            if let Some(layout) = &self.layout {
                let boundary = layout.last_boundary(&buffer[start..filled]).map(|end| start + end);
                if boundary.is_none() && filled - start > MAX_RECORD_BYTES + 1 {
                    return Err(self.endless_record(layout, &buffer[..start]));
                }
                if let Some(end) = if has_ended { Some(filled) } else { boundary } {
                    self.carried.clear();
                    self.carried.extend_from_slice(&buffer[end..filled]);
                    (chunk.layout, chunk.first_line) = (layout.clone(), self.line);
                    self.line += count_lines(&buffer[..end]);
                    (chunk.records, chunk.ends_file) = (start..end, has_ended);
                    return Ok(!has_ended);
                }
            }
            if filled == wanted {
                wanted = (2 * wanted).min(start + MAX_RECORD_BYTES + 2);
                buffer.resize(buffer.len().max(wanted), 0);
            }
        }
    }

    fn fill(&mut self, space: &mut [u8], is_eager: bool) -> Result<usize> {
        let mut filled = 0;
        while filled < space.len() && !(is_eager && filled > 0) {
            match self.stream.read(&mut space[filled..]) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(self.file.unreadable(&cause)),
            }
        }
        Ok(filled)
    }

    fn unify_line_ends(&mut self, text: &mut [u8], new_from: usize, is_eager: bool) {
        let has = |byte| memchr::memchr(byte, text).is_some();
        let line_end = self.line_end.get_or_insert_with(|| {
            if !is_eager && !has(b'\n') && has(b'\r') { b'\r' } else { b'\n' }
        });
        if *line_end == b'\r' {
            text[new_from..]
                .iter_mut()
                .filter(|byte| **byte == b'\r')
                .for_each(|byte| *byte = b'\n');
        }
    }

    fn endless_record(&self, layout: &Layout, before: &[u8]) -> Error {
        let cause = match layout.shape {
            Shape::Csv(_) => "check for a quote that is never closed",
            _ => "check that the file is text with line ends",
        };
        layout.locate(
            self.line + count_lines(before),
            Error::invalid(format!("{}; {cause}", limits::record_too_long())),
        )
    }
}
