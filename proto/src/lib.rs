//! shardtop's gRPC interface: the generated messages and services, and how calls travel.

mod best;
pub mod call;
mod json;
pub mod status;
pub mod transport;

use std::sync::LazyLock;

use prost_reflect::DescriptorPool;
use shardtop_core::sketch::SketchKind;

use self::v1::shard_sketch_request::Kind;

/// The messages and services of `shardtop.proto` and `shard.proto`.
pub mod v1 {
    #![allow(clippy::all, clippy::unwrap_used)]
    tonic::include_proto!("shardtop.v1");
}

/// The `.proto` files in compiled form, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

pub fn descriptor_pool() -> &'static DescriptorPool {
    static POOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("the build has checked them"));
    &POOL
}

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
