//! Finds every byte of some kind, 64 bytes at a time. Lines, words and cells are so short that a
//! call to `memchr` for each would cost more than all the rest.

use wide::u8x16;

pub const BLOCK_BYTES: usize = 64;

/// A bit for each byte of the block at `start` that passes the test.
#[inline(always)]
pub fn block_mask(text: &[u8], start: usize, test: impl Fn(u8x16) -> u8x16) -> u64 {
    let mask_of = |block: &[u8; BLOCK_BYTES]| {
        let lanes = block.as_chunks::<16>().0.iter().zip([0, 16, 32, 48]);
        lanes.fold(0, |mask, (lane, shift)| {
            mask | u64::from(test(u8x16::from_array(*lane)).to_bitmask()) << shift
        })
    };
    let rest = &text[start..];
    if let Some(block) = rest.first_chunk() {
        return mask_of(block);
    }
    let mut block = [0; BLOCK_BYTES];
    block[..rest.len()].copy_from_slice(rest);
    mask_of(&block) & ((1 << rest.len()) - 1)
}

#[inline(always)]
pub fn equal_to(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

pub struct Positions<'a, F> {
    text: &'a [u8],
    test: F,
    next_block: usize,
    mask: u64,
}

#[inline]
pub fn positions<F: Fn(u8x16) -> u8x16>(text: &[u8], test: F) -> Positions<'_, F> {
    Positions { text, test, next_block: 0, mask: 0 }
}

impl<F: Fn(u8x16) -> u8x16> Iterator for Positions<'_, F> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask == 0 {
            if self.next_block >= self.text.len() {
                return None;
            }
            self.mask = block_mask(self.text, self.next_block, &self.test);
            self.next_block += BLOCK_BYTES;
        }
        let at = self.next_block - BLOCK_BYTES + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(at)
    }
}
