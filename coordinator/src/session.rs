//! One question from start to end. It starts again when the ground moves under it: when a shard
//! needs another window, a stream is replaced, the members change, or a shard may be left out.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use shardtop_core::time::MINUTE;
use shardtop_core::{Error, ErrorKind, Result, Window, time};
use shardtop_proto::v1 as pb;

use crate::Coordinator;
use crate::reading::Reading;
use crate::roster::Roster;

const MAX_RESTARTS: usize = 8;

/// What one attempt passes on to the next.
#[derive(Default)]
struct Learned {
    /// By stream and window asked for, the window that the shards can answer for.
    windows: HashMap<(String, Window), Window>,
    /// By link, the shards that are left out.
    failed: BTreeMap<usize, Error>,
    is_roster_stale: bool,
}

pub struct Session {
    pub coordinator: Coordinator,
    pub now: i64,
    started: u64,
    roster: Arc<Roster>,
    allow_partial: bool,
    learned: Arc<Mutex<Learned>>,
    /// By link and stream, the generation first seen in this attempt.
    generations: Mutex<HashMap<(usize, String), u64>>,
}

impl Coordinator {
    pub(crate) async fn ask<T, F>(
        &self,
        allow_partial: bool,
        question: impl Fn(Arc<Session>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (now, learned) = (time::now(), Arc::<Mutex<Learned>>::default());
        let mut roster = self.roster().await?;
        // A shard that is known to hang is not waited for again.
        let hanging = roster
            .shards
            .iter()
            .enumerate()
            .filter_map(|(link, shard)| Some((link, shard.clone().err()?)));
        learned
            .lock()
            .failed
            .extend(hanging.filter(|(_, error)| allow_partial && error.kind == ErrorKind::Timeout));
        for _ in 0..MAX_RESTARTS + self.links().len() {
            if let Some(address) = roster.out_of_reach.first().filter(|_| !allow_partial) {
                return Err(Error::conflict(format!(
                    "this shard holds only a part of its cluster's counts ({address} holds another); \
                     ask a coordinator, or allow a partial answer"
                )));
            }
            let session = Session {
                coordinator: self.clone(),
                now,
                started: shardtop_proto::call::ticket(),
                roster: roster.clone(),
                allow_partial,
                learned: learned.clone(),
                generations: Mutex::default(),
            };
            match question(Arc::new(session)).await {
                Err(Error { kind: ErrorKind::Restart(_), .. }) => {}
                outcome => return outcome,
            }
            if std::mem::take(&mut learned.lock().is_roster_stale) {
                roster = self.renew_roster(Some(&roster)).await?;
            }
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            "the shards kept changing under the query; ask again",
        ))
    }
}

fn restart(cause: &str) -> Error {
    Error::new(ErrorKind::Restart(Window::ALL), cause)
}

impl Session {
    /// The selection on every shard that has not been left out.
    pub fn read(self: &Arc<Self>, mut selection: pb::Selection) -> Reading {
        let asked = Window { from: selection.from, to: selection.to };
        selection.started = self.started;
        let learned = self.learned.lock();
        let used = learned.windows.get(&(selection.stream.clone(), asked)).copied();
        Window { from: selection.from, to: selection.to } =
            used.unwrap_or(asked.widened_to(MINUTE));
        let links =
            (0..self.coordinator.links().len()).filter(|link| !learned.failed.contains_key(link));
        Reading::new(self, selection, asked, links)
    }

    pub fn read_scope(self: &Arc<Self>, scope: &pb::Scope) -> Result<Reading> {
        Ok(self.read(crate::scope::resolve(scope, self.now)?))
    }

    /// How much of the time that is left one call to a shard may take.
    pub fn share_of_time(&self) -> f64 {
        if self.allow_partial { 0.5 } else { crate::link::NEARLY_ALL }
    }

    /// Checks that a reply comes from the shard, and the stream, that earlier ones came from.
    pub fn check(&self, link: usize, stream: &str, header: &pb::ReplyHeader) -> Result<()> {
        if !self.roster.shards[link].as_ref().is_ok_and(|identity| identity.signed(header)) {
            self.learned.lock().is_roster_stale = true;
            return Err(restart("the cluster's members have changed"));
        }
        // A stream that appears has only grown.
        let generation = header.stream.as_ref().map_or(0, |stream| stream.generation);
        let before = self.generations.lock().insert((link, stream.into()), generation);
        match before {
            Some(before) if before != 0 && before != generation => {
                Err(restart("the stream was deleted"))
            }
            _ => Ok(()),
        }
    }

    /// Decides what a shard's error means for the question.
    pub fn on_error(&self, link: usize, (stream, asked): (&str, Window), error: Error) -> Error {
        let mut learned = self.learned.lock();
        if let ErrorKind::Restart(window) = error.kind {
            learned.windows.insert((stream.into(), asked), window);
        } else if self.allow_partial && (error.is_transient() || error.kind == ErrorKind::Damaged) {
            learned.failed.insert(link, error.clone());
            if learned.failed.len() < self.coordinator.links().len() {
                return restart(&error.message);
            }
        }
        error
    }

    pub fn first_failure(&self) -> Option<Error> {
        self.learned.lock().failed.values().next().cloned()
    }

    pub fn is_partial(&self) -> bool {
        self.first_failure().is_some() || !self.roster.out_of_reach.is_empty()
    }

    /// An upper bound means nothing if a shard is missing.
    pub fn upper_bound(&self, bound: u64) -> Option<u64> {
        (!self.is_partial()).then_some(bound)
    }

    pub fn shards(&self) -> Option<pb::Shards> {
        let learned = self.learned.lock();
        Some(
            self.coordinator.shards_report(
                &self.roster,
                learned.failed.iter().map(|(&link, error)| (link, error)),
            ),
        )
    }
}

impl Coordinator {
    pub(crate) fn shards_report<'a>(
        &self,
        roster: &Roster,
        failed: impl Iterator<Item = (usize, &'a Error)>,
    ) -> pb::Shards {
        let entry =
            |shard: &str, error: &str| pb::FailedShard { shard: shard.into(), error: error.into() };
        let failed = failed.map(|(link, error)| entry(&self.links()[link].address, &error.message));
        let not_asked =
            roster.out_of_reach.iter().map(|address| entry(address, "only a coordinator asks it"));
        let total = (self.links().len() + roster.out_of_reach.len()) as u32;
        pb::Shards { total, failed: failed.chain(not_asked).collect() }
    }
}
