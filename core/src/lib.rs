//! The plain data structures of shardtop: no files, no network, no threads.

mod batch;
pub mod batch_builder;
pub mod compound;
pub mod counts;
pub mod error;
pub mod filter;
pub mod limits;
pub mod model;
mod progress;
pub mod ranking;
pub mod select;
pub mod sieve;
pub mod sketch;
mod summer;
pub mod table;
pub mod time;
pub mod varint;

pub use batch_builder::BatchBuilder;
pub use counts::{CountsBuilder, KeySpan};
pub use error::{Error, ErrorKind, Result};
pub use model::{Batch, Counts, Labels};
pub use table::CountTable;
pub use time::{Bucket, Window};
