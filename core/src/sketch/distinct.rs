//! HyperLogLog with 2^15 registers, in the Apache DataSketches format.

use datasketches::common::NumStdDev;
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{Coupon, HllSketch, HllType, HllUnion};

use super::{Estimate, unreadable};
use crate::error::Result;

const REGISTER_BITS: u8 = 15;
/// Up to here the library keeps each key's hash in place of registers, and is all but exact.
const SPARSE_KEYS: f64 = 3072.0;

#[derive(Debug, Clone)]
pub struct Distinct(HllSketch);

impl Default for Distinct {
    fn default() -> Self {
        Self(HllSketch::new(REGISTER_BITS, HllType::Hll8).expect("2^15 registers are in range"))
    }
}

impl Distinct {
    /// The standard error of an estimate, as a share of it: sqrt(3 ln 2 - 1) / sqrt(2^15).
    pub const RELATIVE_ERROR: f64 = 0.005_74;

    pub fn add_all<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]>) {
        self.0.update_with_coupons(keys.map(|key| Coupon::from_value(raw_bytes::from_slice(key))));
    }

    pub fn merge(&mut self, other: &Self) {
        let mut union = HllUnion::new(REGISTER_BITS).expect("2^15 registers are in range");
        union.update(&self.0);
        union.update(&other.0);
        self.0 = union.to_sketch(HllType::Hll8);
    }

    /// The library's own bounds go with an estimate that depends on the order of arrival. These
    /// depend on the keys alone.
    pub fn estimate(&self) -> Estimate {
        let estimate = self.0.composite_estimate();
        if estimate <= SPARSE_KEYS && estimate == self.0.estimate() {
            let [lower, upper] = [HllSketch::lower_bound, HllSketch::upper_bound]
                .map(|bound| bound(&self.0, NumStdDev::Two));
            return Estimate::rounded(estimate, lower, upper);
        }
        let error = 2.0 * Self::RELATIVE_ERROR;
        Estimate::rounded(estimate, estimate / (1.0 + error), estimate / (1.0 - error))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.serialize()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        HllSketch::deserialize(bytes).map(Self).map_err(unreadable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sketch_of(keys: std::ops::Range<u32>) -> Distinct {
        let keys: Vec<String> = keys.map(|key| key.to_string()).collect();
        let mut sketch = Distinct::default();
        sketch.add_all(keys.iter().map(String::as_bytes));
        Distinct::from_bytes(&sketch.to_bytes()).unwrap()
    }

    #[test]
    fn the_estimate_does_not_depend_on_how_keys_are_split_or_merged() {
        for keys in [0, 1, 603, 3000, 3072, 3073, 3100, 50_000, 300_000] {
            let whole = sketch_of(0..keys).estimate();
            assert!((whole.lower..=whole.upper).contains(&keys.into()), "{keys}: {whole:?}");
            let parts = [0..keys / 9, keys / 10..keys / 2, keys / 3..keys].map(sketch_of);
            for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
                let mut merged = Distinct::default();
                order.iter().for_each(|&part| merged.merge(&parts[part]));
                assert_eq!(merged.estimate(), whole);
            }
        }
    }
}
