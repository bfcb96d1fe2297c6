//! Counts on one machine: a log, live tables and immutable segments, read as one `Source`.
//!
//! `docs/storage.md` gives the format and the guarantees.

mod backup;
mod catalog;
mod folder;
#[cfg(fuzzing)]
pub mod fuzzing;
mod live;
mod log;
mod maintenance;
mod manifest;
mod merge_policy;
mod part;
mod producers;
mod remembered;
mod segment;
mod state;
mod store;
mod summary;
#[cfg(test)]
mod tests;
mod view;
mod writer;

pub use backup::{BackupFile, restore};
pub use store::{Store, Usage};
pub use view::View;
