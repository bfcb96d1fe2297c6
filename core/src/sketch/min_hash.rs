//! Bottom-k MinHash (a Theta sketch), in the Apache DataSketches format.

use datasketches::common::NumStdDev;
use datasketches::hash::value::raw_bytes;
use datasketches::theta::{
    CompactThetaSketch, ThetaANotB, ThetaIntersection, ThetaJaccardSimilarity, ThetaSketch,
    ThetaSketchBuilder, ThetaSketchView, ThetaUnion, ThetaUnionBuilder,
};

use super::{Estimate, unreadable};
use crate::error::Result;

/// Keeps the 16,384 least hashes.
const HASH_BITS: u8 = 14;

#[derive(Debug)]
pub struct MinHash {
    added: ThetaSketch,
    merged: ThetaUnion,
}

/// How two sets of keys overlap.
#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    pub union: Estimate,
    pub intersection: Estimate,
    pub only_a: Estimate,
    pub only_b: Estimate,
    pub jaccard: Estimate<f64>,
}

fn empty_union() -> ThetaUnion {
    ThetaUnionBuilder::default().lg_k(HASH_BITS).build().expect("2^14 hashes are in range")
}

fn union_of<'a>(sketches: [ThetaSketchView<'a>; 2]) -> CompactThetaSketch {
    let mut union = empty_union();
    for sketch in sketches {
        union.update(sketch).expect("every sketch has the library's default seed");
    }
    union.to_sketch(true)
}

impl Default for MinHash {
    fn default() -> Self {
        let added = ThetaSketchBuilder::default().lg_k(HASH_BITS).build();
        Self { added: added.expect("2^14 hashes are in range"), merged: empty_union() }
    }
}

impl MinHash {
    #[inline]
    pub fn add(&mut self, key: &[u8]) {
        self.added.update(raw_bytes::from_slice(key));
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.merged.update(&other.compact()).map_err(unreadable)
    }

    /// Exactly the least hashes, so that the order of adding and merging leaves no trace.
    fn compact(&self) -> CompactThetaSketch {
        union_of([self.added.as_view(), self.merged.to_sketch(false).as_view()])
    }

    pub fn compare(&self, other: &Self) -> Result<Comparison> {
        let (a, b) = (self.compact(), other.compact());
        let size = |set: &CompactThetaSketch| {
            let bounds = (set.lower_bound(NumStdDev::Two), set.upper_bound(NumStdDev::Two));
            Estimate::rounded(set.estimate(), bounds.0, bounds.1)
        };
        let mut intersection = ThetaIntersection::new();
        intersection.update(&a).and_then(|()| intersection.update(&b)).map_err(unreadable)?;
        let intersection = intersection.to_sketch(false).ok_or_else(|| unreadable("no result"))?;
        let only = |x, y| ThetaANotB::new().compute(x, y, false).map_err(unreadable);
        let jaccard = ThetaJaccardSimilarity::new().compute(&a, &b).map_err(unreadable)?;
        Ok(Comparison {
            union: size(&union_of([a.as_view(), b.as_view()])),
            intersection: size(&intersection),
            only_a: size(&only(&a, &b)?),
            only_b: size(&only(&b, &a)?),
            jaccard: Estimate {
                estimate: jaccard.estimate(),
                lower: jaccard.lower_bound(),
                upper: jaccard.upper_bound(),
            },
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.compact().serialize()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut sketch = Self::default();
        let stored = CompactThetaSketch::deserialize(bytes).map_err(unreadable)?;
        sketch.merged.update(&stored).map_err(unreadable)?;
        Ok(sketch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sketch_of(keys: std::ops::Range<u32>) -> MinHash {
        let mut sketch = MinHash::default();
        keys.for_each(|key| sketch.add(key.to_string().as_bytes()));
        sketch
    }

    #[test]
    fn a_tiny_intersection_of_large_sets_lies_in_its_interval() {
        let found = sketch_of(0..100_000).compare(&sketch_of(99_990..199_990)).unwrap();
        assert!((found.intersection.lower..=found.intersection.upper).contains(&10), "{found:?}");
        assert!(found.jaccard.lower >= 0.0 && found.jaccard.upper < 0.001, "{found:?}");
    }

    #[test]
    fn small_sets_compare_exactly() {
        let found = sketch_of(0..30).compare(&sketch_of(20..40)).unwrap();
        let sizes = [found.union, found.intersection, found.only_a, found.only_b];
        assert_eq!(sizes.map(|it| (it.lower, it.upper)), [(40, 40), (10, 10), (20, 20), (10, 10)]);
        assert_eq!(found.jaccard.estimate, 0.25);
    }

    #[test]
    fn merging_in_any_order_gives_the_same_bytes() {
        let whole = sketch_of(0..90_000).to_bytes();
        let parts = [0..100, 50..60_000, 40_000..90_000].map(sketch_of);
        for order in [[0, 1, 2], [2, 1, 0]] {
            let mut merged = MinHash::default();
            for part in order {
                merged.merge(&MinHash::from_bytes(&parts[part].to_bytes()).unwrap()).unwrap();
            }
            assert!(merged.to_bytes() == whole);
        }
    }
}
