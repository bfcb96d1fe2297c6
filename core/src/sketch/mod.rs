//! Mergeable summaries of a set of counts. No estimate leaves here without its bounds.

mod bloom;
mod count_min;
mod distinct;
mod min_hash;
mod misra_gries;

pub use self::bloom::Bloom;
pub use self::count_min::CountMin;
pub use self::distinct::Distinct;
pub use self::min_hash::{Comparison, MinHash};
pub use self::misra_gries::MisraGries;
use crate::error::{Error, Result};

/// An estimate and its interval of two standard errors, which holds the truth 95% of the time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate<T = u64> {
    pub estimate: T,
    pub lower: T,
    pub upper: T,
}

impl Estimate {
    fn rounded(estimate: f64, lower: f64, upper: f64) -> Self {
        let [estimate, lower, upper] = [estimate, lower, upper].map(|value| value.round() as u64);
        Self { estimate, lower, upper }
    }

    /// There cannot be more different keys than events.
    #[must_use]
    pub fn at_most(self, events: u64) -> Self {
        let [estimate, lower, upper] =
            [self.estimate, self.lower, self.upper].map(|it| it.min(events));
        Self { estimate, lower, upper }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SketchKind {
    Distinct,
    CountMin,
    MinHash,
}

impl SketchKind {
    pub const ALL: [Self; 3] = [Self::Distinct, Self::CountMin, Self::MinHash];
}

/// Any of the sketches that sources keep, so that they are stored, sent and merged in one way.
#[derive(Debug)]
pub enum Sketch {
    Distinct(Distinct),
    CountMin(CountMin),
    MinHash(MinHash),
}

impl Sketch {
    pub fn new(kind: SketchKind) -> Self {
        match kind {
            SketchKind::Distinct => Self::Distinct(Distinct::default()),
            SketchKind::CountMin => Self::CountMin(CountMin::default()),
            SketchKind::MinHash => Self::MinHash(MinHash::default()),
        }
    }

    pub fn add_all<'a>(&mut self, entries: impl Iterator<Item = (&'a [u8], u64)>) {
        match self {
            Self::Distinct(sketch) => sketch.add_all(entries.map(|(key, _)| key)),
            Self::CountMin(sketch) => entries.for_each(|(key, count)| sketch.add(key, count)),
            Self::MinHash(sketch) => entries.for_each(|(key, _)| sketch.add(key)),
        }
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        match (self, other) {
            (Self::Distinct(ours), Self::Distinct(theirs)) => ours.merge(theirs),
            (Self::CountMin(ours), Self::CountMin(theirs)) => ours.merge(theirs),
            (Self::MinHash(ours), Self::MinHash(theirs)) => ours.merge(theirs)?,
            _ => return Err(Error::internal("sketches of different kinds cannot be merged")),
        }
        Ok(())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Distinct(sketch) => sketch.to_bytes(),
            Self::CountMin(sketch) => sketch.to_bytes(),
            Self::MinHash(sketch) => sketch.to_bytes(),
        }
    }

    pub fn from_bytes(kind: SketchKind, bytes: &[u8]) -> Result<Self> {
        match kind {
            SketchKind::Distinct => Distinct::from_bytes(bytes).map(Self::Distinct),
            SketchKind::CountMin => CountMin::from_bytes(bytes).map(Self::CountMin),
            SketchKind::MinHash => MinHash::from_bytes(bytes).map(Self::MinHash),
        }
    }
}

macro_rules! convert_from_sketch {
    ($($name:ident),*) => {$(
        impl TryFrom<Sketch> for $name {
            type Error = Error;

            fn try_from(sketch: Sketch) -> Result<Self> {
                let Sketch::$name(sketch) = sketch else {
                    return Err(Error::internal("a source sent the wrong kind of sketch"));
                };
                Ok(sketch)
            }
        }
    )*};
}

convert_from_sketch!(Distinct, CountMin, MinHash);

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::internal(format!("a sketch cannot be read: {cause}"))
}
