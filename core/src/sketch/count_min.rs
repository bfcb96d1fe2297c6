//! Count-Min: about how often a key occurs, and never too few.
//!
//! Stored as a version byte, the number of rows, log2 of the width, and the cells as varints.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::unreadable;
use crate::error::Result;
use crate::varint;

const ROWS: usize = 4;
const WIDTH_BITS: usize = 14;
const WIDTH: usize = 1 << WIDTH_BITS;
const HEADER: [u8; 3] = [1, ROWS as u8, WIDTH_BITS as u8];
/// Fixed, so that sketches from any machine merge.
const SEED: u64 = 0x7368_6172_6474_6f70;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CountMin {
    cells: Vec<u64>,
}

impl Default for CountMin {
    fn default() -> Self {
        Self { cells: vec![0; ROWS * WIDTH] }
    }
}

/// Each row takes its own 16 bits of one hash.
#[inline]
fn cells_of(key: &[u8]) -> [usize; ROWS] {
    let hash = xxh3_64_with_seed(key, SEED);
    std::array::from_fn(|row| row * WIDTH + (hash >> (16 * row)) as usize % WIDTH)
}

impl CountMin {
    #[inline]
    pub fn add(&mut self, key: &[u8], weight: u64) {
        for cell in cells_of(key) {
            self.cells[cell] = self.cells[cell].saturating_add(weight);
        }
    }

    pub fn upper_bound(&self, key: &[u8]) -> u64 {
        cells_of(key).into_iter().map(|cell| self.cells[cell]).fold(u64::MAX, u64::min)
    }

    /// A bound on every key at once.
    pub fn largest_upper_bound(&self) -> u64 {
        let row_maxima = self.cells.chunks(WIDTH).map(|row| row.iter().copied().fold(0, u64::max));
        row_maxima.fold(u64::MAX, u64::min)
    }

    /// With probability 1 - e^-4, or 98%, an upper bound is at most this far above the truth.
    pub fn likely_error(&self) -> u64 {
        let total = self.cells[..WIDTH].iter().fold(0u64, |sum, &cell| sum.saturating_add(cell));
        (std::f64::consts::E * total as f64 / WIDTH as f64) as u64
    }

    pub fn merge(&mut self, other: &Self) {
        for (ours, theirs) in self.cells.iter_mut().zip(&other.cells) {
            *ours = ours.saturating_add(*theirs);
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = HEADER.to_vec();
        self.cells.iter().for_each(|&cell| varint::put(&mut bytes, cell));
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut rest = bytes.strip_prefix(&HEADER).ok_or_else(|| unreadable("unknown shape"))?;
        let mut sketch = Self::default();
        for cell in &mut sketch.cells {
            *cell = varint::take(&mut rest).ok_or_else(|| unreadable("it is cut short"))?;
        }
        Ok(sketch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_bounds_are_never_low_and_rarely_far_high() {
        let mut halves = [CountMin::default(), CountMin::default()];
        let weight = |key: u64| 1 + 100_000 / (key + 1);
        for key in 0..100_000u64 {
            halves[key as usize % 2].add(&key.to_le_bytes(), weight(key));
        }
        let mut merged = CountMin::from_bytes(&halves[0].to_bytes()).unwrap();
        merged.merge(&halves[1]);
        let errors =
            (0..100_000u64).map(|key| merged.upper_bound(&key.to_le_bytes()) - weight(key));
        let likely_error = merged.likely_error();
        assert!(errors.filter(|&error| error > likely_error).count() < 2000);
        assert!(merged.largest_upper_bound() >= weight(0));
    }

    #[test]
    fn the_cells_of_a_key_never_change() {
        assert_eq!(cells_of(b"shardtop"), [3572, 18829, 47598, 64207]);
    }
}
