//! What the writer, the background threads and the queries share.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, RwLock};
use shardtop_core::{CountTable, Error, ErrorKind, Result, Window};

use crate::catalog::Catalog;
use crate::folder::Folder;
use crate::live::LiveTables;
use crate::manifest::Manifest;
use crate::part::Part;
use crate::segment::{Cache, Segment};
use crate::summary::{SharedSummary, StoredSummary};

/// How `--memory` is divided. Each quarter for tables needs up to a third more to be sorted, and
/// what is left is for the batches and queries in flight.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// For the live tables, and as much again for those being flushed.
    pub table_bytes: usize,
    pub cache_bytes: usize,
}

impl Budget {
    pub fn of(memory_bytes: usize) -> Self {
        Self {
            table_bytes: (memory_bytes / 4).min(CountTable::MAX_BYTES),
            cache_bytes: memory_bytes / 8,
        }
    }
}

/// What a query sees. A flush or a merge replaces its inputs by its output in one step.
#[derive(Default)]
pub struct State {
    pub catalog: Catalog,
    pub live: LiveTables,
    /// Tables that take no more writes, and are being flushed.
    pub frozen: Option<Arc<LiveTables>>,
    pub segments: Vec<Arc<Segment>>,
    /// Of the fixed-memory streams, by generation.
    pub summaries: BTreeMap<u64, SharedSummary>,
}

impl State {
    /// The fewest parts that hold a stream's counts in a window, for the label sets given (in
    /// order) or else for all. A bucket that lies across an edge of the window is among them.
    /// The live tables come first.
    pub fn parts(&self, stream: u64, label_sets: Option<&[u64]>, window: Window) -> Vec<Part> {
        let tables = self.frozen.as_deref().into_iter().chain([&self.live]);
        let mut parts: Vec<Part> = tables
            .flat_map(|tables| tables.parts_of(stream, window))
            .filter(|part| {
                label_sets.is_none_or(|ids| ids.binary_search(&part.place.label_set).is_ok())
            })
            .collect();
        for segment in &self.segments {
            segment.cover(stream, label_sets, window, &mut parts);
        }
        parts
    }
}

/// Tables handed to the flusher, with the catalog and the log as they stood at that moment.
#[derive(Clone)]
pub struct Frozen {
    pub tables: Arc<LiveTables>,
    pub catalog: Arc<Catalog>,
    pub summaries: BTreeMap<u64, StoredSummary>,
    pub next_log: u64,
}

pub struct Work {
    pub to_flush: Option<Frozen>,
    /// The segments that some thread is merging.
    pub merging: HashSet<u64>,
    /// Once a write has failed, the disk may not hold what it seems to, and no more are tried.
    pub failure: Option<Error>,
    pub last_write: Instant,
}

pub struct Shared {
    pub shard_id: String,
    /// None for a temporary store, which has no log and spills to files with no name.
    pub folder: Option<Folder>,
    pub budget: Budget,
    pub cache: Arc<Cache>,
    pub state: RwLock<State>,
    /// Held while a flush or a merge commits.
    pub manifest: Mutex<Manifest>,
    pub work: Mutex<Work>,
    pub work_changed: Condvar,
    pub stopping: AtomicBool,
    pub next_segment: AtomicU64,
    pub live_bytes: AtomicUsize,
}

impl Shared {
    pub fn update_work(&self, update: impl FnOnce(&mut Work)) {
        update(&mut self.work.lock());
        self.work_changed.notify_all();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Refuses all writes from now on, and returns the error that they get.
    pub fn fail(&self, cause: &Error) -> Error {
        let failure = match self.folder {
            Some(_) => Error::new(
                ErrorKind::Unavailable,
                format!("the shard takes no writes until it is restarted: {cause}"),
            ),
            None => cause.clone(),
        };
        let failure = self
            .work
            .lock()
            .failure
            .get_or_insert_with(|| {
                tracing::error!("{failure}");
                failure
            })
            .clone();
        self.work_changed.notify_all();
        failure
    }

    pub fn check_writable(&self) -> Result<()> {
        self.work.lock().failure.clone().map_or(Ok(()), Err)
    }
}
