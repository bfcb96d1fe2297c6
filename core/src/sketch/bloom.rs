//! A Bloom filter of keys, in the Apache DataSketches format, for other programs to use.

use datasketches::bloom::{BloomFilter, BloomFilterBuilder};
use datasketches::hash::value::raw_bytes;

use super::unreadable;
use crate::error::{Error, ErrorKind, Result};

/// A little under 1%, since the number of keys is itself an estimate.
const FALSE_POSITIVES: f64 = 0.009;
/// At 9.8 bits a key, this fills one message.
const MAX_KEYS: u64 = 50_000_000;

#[derive(Debug)]
pub struct Bloom(BloomFilter);

impl Bloom {
    pub fn for_keys(keys: u64) -> Result<Self> {
        if keys > MAX_KEYS {
            let message = format!(
                "a Bloom filter is limited to {MAX_KEYS} keys, and there are about {keys}; use `contains`"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        BloomFilterBuilder::with_accuracy(keys.max(1), FALSE_POSITIVES)
            .build()
            .map(Self)
            .map_err(unreadable)
    }

    pub fn add(&mut self, key: &[u8]) {
        self.0.insert(raw_bytes::from_slice(key));
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.serialize()
    }
}
