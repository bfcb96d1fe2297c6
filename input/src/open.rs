//! From a path or a pipe to UTF-8 bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use shardtop_core::{Error, Result};

pub type Stream = Box<dyn Read + Send>;

/// A file, or standard input for the path `-`.
#[derive(Debug, Clone)]
pub struct InputFile {
    pub path: PathBuf,
    /// Known for a regular file, which can be read again. It is read up to here every time, so
    /// that a growing log looks the same to each pass.
    pub size: Option<u64>,
    content: Option<Bytes>,
}

impl InputFile {
    pub fn new(path: &Path) -> Result<Self> {
        let mut file = Self { path: path.into(), size: None, content: None };
        if !file.is_stdin() {
            let metadata = path.metadata().map_err(|cause| file.unreadable(&cause))?;
            if metadata.is_dir() {
                return Err(Error::invalid(format!(
                    "{} is a folder; name the files in it",
                    file.name()
                )));
            }
            // Files under /proc claim to be empty.
            file.size = Some(metadata.len()).filter(|&size| metadata.is_file() && size > 0);
            if metadata.is_file() {
                File::open(path).map_err(|cause| file.unreadable(&cause))?;
            }
        }
        Ok(file)
    }

    /// Text that is in memory already, and is never unpacked.
    pub fn in_memory(name: &str, content: Bytes) -> Self {
        Self { path: name.into(), size: Some(content.len() as u64), content: Some(content) }
    }

    pub fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    pub fn name(&self) -> String {
        if self.is_stdin() { "standard input".into() } else { self.path.display().to_string() }
    }

    pub(crate) fn unreadable(&self, cause: &io::Error) -> Error {
        Error::invalid(format!("cannot read {}: {cause}", self.name()))
    }

    /// `bytes_read` counts bytes as they are in the file.
    pub(crate) fn open(
        &self,
        encoding: &'static Encoding,
        bytes_read: Arc<AtomicU64>,
    ) -> io::Result<Stream> {
        if let Some(content) = self.content.clone() {
            return decoded(Box::new(Cursor::new(content)), encoding);
        }
        let raw: Stream = match self.is_stdin() {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&self.path)?.take(self.size.unwrap_or(u64::MAX))),
        };
        decoded(decompressed(Box::new(Counted { raw, bytes_read }))?, encoding)
    }
}

struct Counted {
    raw: Stream,
    bytes_read: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.raw.read(buffer).inspect(|&read| _ = self.bytes_read.fetch_add(read as u64, Relaxed))
    }
}

/// The first four bytes, or the first line if that is shorter: a pipe may have no more for now.
fn take_start(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while start.len() < 4 && !start.ends_with(b"\n") && stream.take(1).read_to_end(&mut start)? > 0
    {
    }
    Ok(start)
}

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

pub fn is_compressed(start: &[u8]) -> bool {
    start.starts_with(GZIP) || start.starts_with(ZSTD)
}

pub fn decompressed(mut stream: Stream) -> io::Result<Stream> {
    let start = take_start(&mut stream)?;
    let whole = Cursor::new(start.clone()).chain(stream);
    Ok(match start.as_slice() {
        start if start.starts_with(GZIP) => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        ZSTD => Box::new(zstd::Decoder::new(whole)?),
        _ => Box::new(whole),
    })
}

/// UTF-8 passes as it is, and is checked later by the threads that read records.
pub fn decoded(mut stream: Stream, encoding: &'static Encoding) -> io::Result<Stream> {
    let mut start = take_start(&mut stream)?;
    let (encoding, mark_bytes) = Encoding::for_bom(&start).unwrap_or((encoding, 0));
    let text = Cursor::new(start.split_off(mark_bytes)).chain(stream);
    if encoding == UTF_8 {
        return Ok(Box::new(text));
    }
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    Ok(Box::new(Transcoded {
        source: BufReader::with_capacity(64 << 10, text),
        decoder,
        ready: Cursor::default(),
    }))
}

/// Puts a byte that UTF-8 never has in place of each malformed sequence, so that the record it
/// stands in is reported like any other that is not text.
struct Transcoded<R> {
    source: R,
    /// None after the end.
    decoder: Option<Decoder>,
    ready: Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Transcoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let (true, Some(decoder)) = (self.ready.fill_buf()?.is_empty(), &mut self.decoder) {
            let bytes = self.source.fill_buf()?;
            let (is_last, mut text) = (bytes.is_empty(), vec![0; bytes.len() + 16]);
            let (outcome, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            text.truncate(written);
            self.source.consume(read);
            match outcome {
                DecoderResult::Malformed(..) => text.push(0xFF),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
            self.ready = Cursor::new(text);
        }
        self.ready.read(buffer)
    }
}
