//! The limits that users can meet, and the refusals that name them.

use crate::error::{Error, ErrorKind, Result, excerpt};

pub const MAX_KEY_BYTES: usize = 64 << 10;
pub const MAX_RECORD_BYTES: usize = 16 << 20;
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// The largest k, and the largest shard size that a user may give.
pub const MAX_K: usize = 100_000;
/// For one stream in one shard.
pub const MAX_LABEL_SETS: usize = 10_000;
/// For the names and values of one label set together.
pub const MAX_LABEL_BYTES: usize = 4 << 10;
/// For one stream in one shard, and for any merge.
pub const MAX_TOTAL: u64 = i64::MAX as u64;
pub const MAX_NAME_BYTES: usize = 128;
/// How far ahead of the shard's clock an event's time may be.
pub const MAX_FUTURE_SECONDS: i64 = 24 * 3600;
/// Of a fixed-memory stream.
pub const MAX_CAPACITY: u64 = 10_000_000;
pub const MAX_SERIES_POINTS: usize = 1_000_000;

#[inline]
pub fn check_key(key: &[u8]) -> Result<()> {
    if key.len() <= MAX_KEY_BYTES { Ok(()) } else { Err(key_too_long(key)) }
}

#[cold]
fn key_too_long(key: &[u8]) -> Error {
    Error::invalid(format!(
        "the key {} has {} bytes, past the limit of 64 KiB for a key",
        excerpt(key),
        key.len()
    ))
}

pub fn check_record(record: &[u8]) -> Result<()> {
    if record.len() <= MAX_RECORD_BYTES { Ok(()) } else { Err(record_too_long()) }
}

pub fn record_too_long() -> Error {
    Error::invalid("the record is longer than the limit of 16 MiB")
}

/// Checks k or a shard size.
pub fn check_size(name: &str, value: u64) -> Result<usize> {
    match usize::try_from(value) {
        Ok(size @ 1..=MAX_K) => Ok(size),
        _ => Err(Error::invalid(format!("{name} must be from 1 to {MAX_K}, not {value}"))),
    }
}

pub fn check_capacity(capacity: u64) -> Result<u64> {
    match capacity {
        1..=MAX_CAPACITY => Ok(capacity),
        _ => Err(Error::invalid(format!(
            "the capacity must be from 1 to {MAX_CAPACITY}, not {capacity}"
        ))),
    }
}

/// Checks the name of a stream or a job.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    let starts_well = name.bytes().next().is_some_and(|byte| byte.is_ascii_alphanumeric());
    if starts_well && name.len() <= MAX_NAME_BYTES && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} is not a valid {what} name: use 1 to {MAX_NAME_BYTES} letters, digits, '_', '-' or \
         '.', starting with a letter or a digit",
        excerpt(name)
    )))
}

/// Adds two weights, and refuses a sum past [`MAX_TOTAL`].
#[inline]
pub fn add_weight(total: u64, weight: u64) -> Result<u64> {
    total.checked_add(weight).filter(|&sum| sum <= MAX_TOTAL).ok_or_else(weight_overflow)
}

#[cold]
fn weight_overflow() -> Error {
    Error::new(ErrorKind::Limit, "the total weight would pass the limit of 2^63 - 1")
}
