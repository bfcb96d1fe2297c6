//! Threads that take turns at one reader.

use parking_lot::Mutex;
use shardtop_core::{BatchBuilder, Error, Result};

use crate::chunk::Chunk;
use crate::extract::Extractor;
use crate::reader::{Piece, Reader};
use crate::record::Tally;

struct Shared {
    reader: Reader,
    /// The one from the earliest piece, so that the same line is reported in every run.
    failure: Option<(u64, Error)>,
}

pub struct Worker<'a> {
    shared: &'a Mutex<Shared>,
    pub piece: Piece,
    pub extractor: Extractor,
}

impl Worker<'_> {
    /// Takes the next piece. False at the end of the input, or once any thread has failed.
    pub fn advance(&mut self) -> Result<bool> {
        let mut shared = self.shared.lock();
        if shared.failure.is_some() {
            return Ok(false);
        }
        self.piece.sequence = shared.reader.next_sequence();
        shared.reader.next(&mut self.piece)
    }

    pub fn for_each_chunk(
        &mut self,
        mut visit: impl FnMut(&mut Extractor, &Chunk) -> Result<()>,
    ) -> Result<()> {
        self.piece.chunks[..self.piece.used]
            .iter()
            .try_for_each(|chunk| visit(&mut self.extractor, chunk))
    }

    /// Adds the events of the piece. Some are held back until [`Extractor::drain`].
    pub fn extract(&mut self, events: &mut BatchBuilder) -> Result<()> {
        self.for_each_chunk(|extractor, chunk| extractor.extract(chunk, events))
    }
}

/// Runs the job on so many threads, this one among them.
pub fn read_in_parallel<T: Send>(
    reader: Reader,
    threads: usize,
    job: impl Fn(&mut Worker) -> Result<T> + Sync,
) -> Result<(Vec<T>, Tally)> {
    let spec = reader.spec().clone();
    let shared = Mutex::new(Shared { reader, failure: None });
    let outcomes = Mutex::new((Vec::new(), Tally::default()));
    let work = || {
        let mut worker = Worker {
            shared: &shared,
            piece: Piece::default(),
            extractor: Extractor::new(spec.clone()),
        };
        match job(&mut worker) {
            Ok(outcome) => {
                let mut outcomes = outcomes.lock();
                outcomes.0.push(outcome);
                outcomes.1.merge(worker.extractor.into_tally());
            }
            Err(error) => {
                let failure = &mut shared.lock().failure;
                if failure.as_ref().is_none_or(|(earliest, _)| worker.piece.sequence < *earliest) {
                    *failure = Some((worker.piece.sequence, error));
                }
            }
        }
    };
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| _ = scope.spawn(work));
        work();
    });
    shared.into_inner().failure.map_or(Ok(outcomes.into_inner()), |(_, error)| Err(error))
}
