//! A block: about 4 KiB of keys in order, each without the start that it shares with the last.
//!
//! ```text
//! length of the numbers: varint | (shared, length of the rest, count: varints)... | the rests
//! ```

use shardtop_core::varint;

const BLOCK_BYTES: usize = 4 << 10;

#[derive(Default)]
pub struct BlockBuilder {
    numbers: Vec<u8>,
    rests: Vec<u8>,
    /// Outlives the block, to tell where the next one starts.
    last_key: Vec<u8>,
    /// The shortest start of the block's first key that is above every earlier key.
    pub separator: Vec<u8>,
    pub highest_count: u64,
}

impl BlockBuilder {
    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.numbers.len() + self.rests.len() >= BLOCK_BYTES
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], count: u64) {
        let mut shared = shared_len(&self.last_key, key);
        if self.is_empty() {
            self.separator = key[..key.len().min(shared + 1)].to_vec();
            (shared, self.highest_count) = (0, 0);
        }
        for number in [shared as u64, (key.len() - shared) as u64, count] {
            varint::put(&mut self.numbers, number);
        }
        self.rests.extend_from_slice(&key[shared..]);
        self.last_key.clear();
        self.last_key.extend_from_slice(key);
        self.highest_count = self.highest_count.max(count);
    }

    pub fn take(&mut self) -> Vec<u8> {
        let mut block = Vec::with_capacity(self.numbers.len() + self.rests.len() + 4);
        varint::put(&mut block, self.numbers.len() as u64);
        block.append(&mut self.numbers);
        block.append(&mut self.rests);
        block
    }
}

#[inline]
fn shared_len(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if difference != 0 {
            return shared + difference.trailing_zeros() as usize / 8;
        }
        shared += 8;
    }
    shared + a[shared..].iter().zip(&b[shared..]).take_while(|(a, b)| a == b).count()
}

/// Hands over each key and count in order. `None` if the block is malformed.
#[inline]
pub fn for_each(mut block: &[u8], mut visit: impl FnMut(&[u8], u64)) -> Option<()> {
    let numbers_len = usize::try_from(varint::take(&mut block)?).ok()?;
    let (mut numbers, mut rests) = block.split_at_checked(numbers_len)?;
    let mut key = Vec::new();
    while !numbers.is_empty() {
        let shared =
            usize::try_from(varint::take(&mut numbers)?).ok().filter(|&it| it <= key.len())?;
        let rest = rests.split_off(..usize::try_from(varint::take(&mut numbers)?).ok()?)?;
        key.truncate(shared);
        key.extend_from_slice(rest);
        visit(&key, varint::take(&mut numbers)?);
    }
    Some(())
}
