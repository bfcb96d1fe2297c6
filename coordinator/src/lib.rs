//! The coordinator: remote shards as sources, and the public service over them. It holds no state
//! that it cannot learn again from the shards, so any number can run side by side.

mod gate;
pub mod http;
mod link;
mod operations;
mod questions;
mod reading;
mod remote;
mod roster;
mod scope;
mod service;
mod session;
mod streams;
mod writes;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;
use shardtop_proto::transport::Transport;

pub use self::gate::{Gate, Pass};
use self::link::Link;
pub use self::questions::{
    baseline_before, best_hits, comparison, empty_baseline, kept_sketch, trend_window,
};
use self::roster::Roster;
pub use self::scope::{describe_window, window};
pub use self::service::server;

const QUERY_MEMORY_BYTES: usize = 512 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The shards are a cluster, and are told so.
    Cluster,
    /// Stands in front of a shard, or of temporary ones, and leaves their membership alone.
    Front,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Coordinator(Arc<Inner>);

struct Inner {
    role: Role,
    links: Vec<Link>,
    /// As last seen. Every reply is checked against it.
    roster: Mutex<Option<Arc<Roster>>>,
    /// Held while the shards are asked who they are, so that many callers share one asking.
    calling_roll: tokio::sync::Mutex<()>,
    next_writer: AtomicUsize,
    query_memory: Gate,
}

impl Coordinator {
    /// Each shard has a name for errors, usually its address.
    pub fn new(role: Role, shards: impl IntoIterator<Item = (String, Transport)>) -> Self {
        let links =
            shards.into_iter().map(|(address, transport)| Link::new(address, transport)).collect();
        let (roster, calling_roll, next_writer) = Default::default();
        let query_memory = Gate::new("memory for questions", QUERY_MEMORY_BYTES, 1024);
        Self(Arc::new(Inner { role, links, roster, calling_roll, next_writer, query_memory }))
    }

    fn links(&self) -> &[Link] {
        &self.0.links
    }
}
