//! The gRPC service around a store.

mod blocking;
mod reads;
mod service;

pub use service::Shard;
