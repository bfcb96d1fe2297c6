//! shardtop's gRPC interface: the generated messages and services, and how calls travel.

mod best;
mod json;
pub mod status;
pub mod transport;

/// The messages and services of `shardtop.proto` and `shard.proto`.
pub mod v1 {
    #![allow(clippy::all, clippy::unwrap_used)]
    tonic::include_proto!("shardtop.v1");
}

/// The `.proto` files in compiled form, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

use shardtop_core::sketch::SketchKind;
use v1::shard_sketch_request::Kind;

impl From<SketchKind> for Kind {
    fn from(kind: SketchKind) -> Self {
        match kind {
            SketchKind::Distinct => Self::Distinct,
            SketchKind::CountMin => Self::CountMin,
            SketchKind::MinHash => Self::MinHash,
        }
    }
}

impl From<Kind> for SketchKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Distinct => Self::Distinct,
            Kind::CountMin => Self::CountMin,
            Kind::MinHash => Self::MinHash,
        }
    }
}

impl v1::Scope {
    /// All of a stream.
    pub fn of(stream: &str) -> Self {
        Self { stream: stream.into(), ..Self::default() }
    }
}
