//! Opening a store, and the calls that it takes.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;

use futures::channel::oneshot;
use shardtop_core::model::{Change, Membership, Origin, Receipt, StreamState};
use shardtop_core::{Error, Result};
use shardtop_query::Selection;

use crate::backup::{self, BackupFile};
use crate::catalog::Checked;
use crate::folder::{FileKind, Folder};
use crate::maintenance;
use crate::manifest::{ListedSegment, Manifest};
use crate::segment::{Cache, Segment};
use crate::state::{Budget, Shared, State, Work};
use crate::summary::Summary;
use crate::view::{self, View};
use crate::writer::{Request, Writer};

/// Dropping a store stops its threads. What is not flushed by then is replayed at the next start.
pub struct Store {
    pub(crate) shared: Arc<Shared>,
    requests: Option<mpsc::Sender<Request>>,
    /// The writer comes first.
    threads: Vec<JoinHandle<()>>,
}

#[derive(Debug, Clone)]
pub struct Usage {
    pub table_bytes: u64,
    pub segments: u64,
    pub segment_bytes: u64,
    /// Why the store takes no more writes, if it does not.
    pub failure: Option<Error>,
}

impl Store {
    /// Opens the shard in `path`, or starts one there.
    pub fn open(path: &Path, memory_bytes: usize) -> Result<Self> {
        let folder = Folder::lock(path)?;
        let manifest = Manifest::load_or_create(&folder)?;
        Self::start(Some(folder), manifest, memory_bytes)
    }

    pub fn exists_in(path: &Path) -> bool {
        path.join(crate::folder::MANIFEST).exists()
    }

    /// A store that keeps nothing. What outgrows its memory goes to the system's temporary folder.
    pub fn temporary(memory_bytes: usize) -> Result<Self> {
        Self::start(None, Manifest::for_new_shard(), memory_bytes)
    }

    fn start(folder: Option<Folder>, manifest: Manifest, memory_bytes: usize) -> Result<Self> {
        let budget = Budget::of(memory_bytes);
        let cache = Arc::new(Cache::new(budget.cache_bytes));
        let mut state = State { catalog: manifest.catalog.clone(), ..State::default() };
        for (stream, known) in manifest.catalog.states() {
            let summary = manifest
                .summaries
                .get(&stream)
                .map(|it| Summary::load(known.settings().capacity, it));
            state
                .summaries
                .extend(summary.transpose()?.map(|summary| (stream, Arc::new(summary.into()))));
        }
        if let Some(folder) = &folder {
            let open = |listed: &ListedSegment| Segment::open(folder, listed, cache.clone());
            state.segments = manifest.segments.iter().map(open).collect::<Result<_>>()?;
            discard_leftovers(folder, &manifest)?;
        }
        let work = Work {
            to_flush: None,
            merging: Default::default(),
            failure: None,
            last_write: Instant::now(),
        };
        let shared = Arc::new(Shared {
            shard_id: manifest.shard_id.clone(),
            next_segment: manifest.segments.iter().map(|it| it.number + 1).fold(1, u64::max).into(),
            folder,
            budget,
            cache,
            state: state.into(),
            manifest: manifest.into(),
            work: work.into(),
            work_changed: Default::default(),
            stopping: Default::default(),
            live_bytes: Default::default(),
        });
        let writer = Writer::recover(shared.clone())?;
        let (requests, incoming) = mpsc::channel();
        let mut store = Self { shared, requests: Some(requests), threads: Vec::new() };
        store.spawn("writer", move |_| writer.run(&incoming))?;
        store.spawn("flusher", maintenance::run_flusher)?;
        store.spawn("merger", maintenance::run_merger)?;
        if store.shared.folder.is_some() {
            store.spawn("merger", maintenance::run_merger)?;
        }
        Ok(store)
    }

    fn spawn(&mut self, name: &str, job: impl FnOnce(&Shared) + Send + 'static) -> Result<()> {
        let shared = self.shared.clone();
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || job(&shared));
        self.threads.push(
            thread.map_err(|cause| Error::internal(format!("cannot start a thread: {cause}")))?,
        );
        Ok(())
    }

    pub fn shard_id(&self) -> &str {
        &self.shared.shard_id
    }

    /// Checks the change on this thread, and queues it. The future ends once the change is on the
    /// disk and in every later query; the change goes ahead whether or not the future is awaited.
    pub fn commit(&self, change: Change) -> impl Future<Output = Result<Receipt>> + use<> {
        let is_temporary = self.shared.folder.is_none();
        let checked = Checked::new(change)
            .and_then(|it| if is_temporary { Ok(it) } else { it.refuse_future() });
        let queued =
            checked.map(|checked| self.ask(|reply| Request::Commit(checked.into(), reply)));
        async { queued?.await }
    }

    /// Moves everything from the log into a segment, so that the next start has nothing to replay.
    pub async fn flush(&self) -> Result<()> {
        self.ask(Request::Flush).await.map(drop)
    }

    fn ask<F>(&self, request: F) -> futures::future::BoxFuture<'static, Result<Receipt>>
    where
        F: FnOnce(oneshot::Sender<Result<Receipt>>) -> Request,
    {
        let (reply, answer) = oneshot::channel();
        // If the writer is gone, so is the reply.
        _ = self.requests.as_ref().map(|requests| requests.send(request(reply)));
        Box::pin(async {
            answer.await.map_err(|_| Error::internal("the shard's writer has stopped"))?
        })
    }

    pub fn select(&self, selection: &Selection) -> Result<View> {
        View::of(&self.shared, selection)
    }

    /// The values of one label; the empty text stands for events without it.
    pub fn label_values(&self, selection: &Selection, name: &str) -> Result<BTreeSet<String>> {
        view::label_values(&self.shared, selection, name)
    }

    pub fn streams(&self) -> Vec<StreamState> {
        self.shared.state.read().catalog.streams.values().map(|it| it.state.clone()).collect()
    }

    /// Of a replica: the last message that it took.
    pub fn origin(&self) -> Option<Origin> {
        self.shared.state.read().catalog.origin.clone()
    }

    pub fn membership(&self) -> Option<Membership> {
        self.shared.state.read().catalog.membership.clone()
    }

    /// The cluster's id and the version of its members.
    pub fn cluster(&self) -> (String, u64) {
        let state = self.shared.state.read();
        state
            .catalog
            .membership
            .as_ref()
            .map(|it| (it.cluster.clone(), it.version))
            .unwrap_or_default()
    }

    pub fn usage(&self) -> Usage {
        let failure = self.shared.check_writable().err();
        let state = self.shared.state.read();
        Usage {
            table_bytes: self.shared.live_bytes.load(Relaxed) as u64,
            segments: state.segments.len() as u64,
            segment_bytes: state.segments.iter().map(|segment| segment.byte_len()).sum(),
            failure,
        }
    }

    /// The files that hold every change acknowledged so far. The manifest comes last.
    pub fn backup(&self) -> Result<Vec<BackupFile>> {
        backup::pin(&self.shared)
    }
}

/// Removes what a crash left between writing a file and committing it, or after that.
fn discard_leftovers(folder: &Folder, manifest: &Manifest) -> Result<()> {
    let unlisted = |number: &u64| manifest.segments.iter().all(|listed| listed.number != *number);
    let segments = folder.list(FileKind::Segment)?.into_iter().filter(unlisted);
    segments.for_each(|number| folder.discard(FileKind::Segment, number));
    let logs =
        folder.list(FileKind::Log)?.into_iter().filter(|&number| number < manifest.first_log);
    logs.for_each(|number| folder.discard(FileKind::Log, number));
    Ok(())
}

impl Drop for Store {
    fn drop(&mut self) {
        self.requests = None;
        // The writer may be waiting for the others, so they stop after it.
        for thread in self.threads.drain(..) {
            _ = thread.join();
            self.shared.update_work(|_| self.shared.stopping.store(true, Relaxed));
        }
    }
}
