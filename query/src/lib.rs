//! The questions that shardtop answers, each written once over the [`Source`] trait.
//!
//! The coordinator asks them of shards, and a shard asks them of its tables and sections.

mod candidates;
mod exact;
mod merge;
mod one_round;
mod selection;
mod source;
mod table_source;
mod top;
mod trending;
mod union;

/// Local sources never wait, so work that may be long, or reads the disk, pauses with this
/// first. There it can be cancelled, or moved off the threads that serve connections.
pub use futures_lite::future::yield_now as pause;
pub use selection::Selection;
pub use source::{Leaders, Pages, Source, sketch_by_scan};
pub use table_source::{SharedTable, TableSource};
pub use top::{TopAnswer, TopBucket, TopQuestion, top};
pub use trending::{Trend, TrendQuestion, trending};
pub use union::Union;
