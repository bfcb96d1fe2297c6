//! Hashing and comparing keys without branching on their length.
//!
//! Key lengths are as good as random, so a branch on them is often mispredicted, which costs more
//! than the hash. A short key is read as one block of 32 bytes with the bytes past its end zeroed.

use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::counts::KeySpan;

pub const BLOCK_BYTES: usize = 32;

type Block = [u64; 4];

static SEED: LazyLock<u64> = LazyLock::new(rand::random);

/// Random for each process, so that nobody can prepare keys that collide.
#[derive(Debug, Clone, Copy)]
pub struct KeyHasher(u64);

impl Default for KeyHasher {
    fn default() -> Self {
        Self(*SEED)
    }
}

impl KeyHasher {
    #[inline(always)]
    pub fn hash(self, text: &[u8], span: KeySpan) -> u64 {
        let len = span.len as usize;
        if len >= BLOCK_BYTES {
            return hash_long(span.key(text), self.0);
        }
        // The last byte is free, and tells "a" from "a\0".
        let [a, b, c, d] = masked_block(text, span.start as usize, len);
        let d = d | u64::to_le((len as u64) << 56);
        let fold = |x: u64, y: u64| {
            let product = u128::from(x) * u128::from(y);
            product as u64 ^ (product >> 64) as u64
        };
        let secret = |turn| self.0.rotate_left(turn) ^ 0x9E37_79B9_7F4A_7C15;
        let mixed = fold(a ^ secret(0), b ^ secret(17)) ^ fold(c ^ secret(31), d ^ secret(47));
        fold(mixed, 0xD6E8_FEB8_6659_FD93)
    }
}

#[inline(never)]
fn hash_long(key: &[u8], seed: u64) -> u64 {
    xxh3_64_with_seed(key, seed)
}

/// Whether the key at `span` also stands at the start of `stored`, which is padded by a block.
#[inline(always)]
pub fn equal(text: &[u8], span: KeySpan, stored: &[u8]) -> bool {
    let len = span.len as usize;
    if len >= BLOCK_BYTES {
        return span.key(text) == &stored[..len];
    }
    let (ours, theirs) =
        (masked_block(text, span.start as usize, len), masked_block(stored, 0, len));
    (0..4).fold(0, |difference, word| difference | (ours[word] ^ theirs[word])) == 0
}

/// Copies the key to the start of `target`, which is padded by a block.
#[inline(always)]
pub fn copy(text: &[u8], span: KeySpan, target: &mut [u8]) {
    let len = span.len as usize;
    match text[span.start as usize..].first_chunk::<BLOCK_BYTES>() {
        Some(block) if len <= BLOCK_BYTES => target[..BLOCK_BYTES].copy_from_slice(block),
        _ => target[..len].copy_from_slice(span.key(text)),
    }
}

#[inline(always)]
fn masked_block(text: &[u8], start: usize, len: usize) -> Block {
    const MASKS: [[u8; BLOCK_BYTES]; 2] = [[0xFF; BLOCK_BYTES], [0; BLOCK_BYTES]];
    let Some(bytes) = text.get(start..start + BLOCK_BYTES) else {
        return padded_block(&text[start..start + len]);
    };
    let block: Block = bytemuck::pod_read_unaligned(bytes);
    let mask: Block =
        bytemuck::pod_read_unaligned(&MASKS.as_flattened()[BLOCK_BYTES - len..][..BLOCK_BYTES]);
    std::array::from_fn(|word| block[word] & mask[word])
}

#[cold]
fn padded_block(key: &[u8]) -> Block {
    let mut bytes = [0; BLOCK_BYTES];
    bytes[..key.len()].copy_from_slice(key);
    bytemuck::cast(bytes)
}

/// Eight bytes of `key` from `depth` on, padded with zeros, as a number that sorts like them.
#[inline]
pub fn sort_prefix(key: &[u8], depth: usize) -> u64 {
    let rest = key.get(depth..).unwrap_or_default();
    match rest.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => (rest.iter().zip((0..8).rev()))
            .fold(0, |sum, (&byte, at)| sum | u64::from(byte) << (at * 8)),
    }
}
