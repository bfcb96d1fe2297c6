//! Counts files into temporary shards.

mod pass;
mod shards;

use std::sync::Arc;

use shardtop_core::filter::KeyFilter;
use shardtop_core::model::Settings;
use shardtop_core::sieve::{Sieve, SievePass};
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{Counts, Error, Result, Window};
use shardtop_input::{Spec, Stamp, Tally};
use shardtop_proto::v1 as pb;

use self::pass::Pass;
pub use self::shards::STREAM;
use self::shards::Shards;
use crate::subject::{Files, Subject, with_window};
use crate::{RUNTIME, output};

/// Below this, counting every key is as quick as choosing among them.
const SIFTED_BYTES: u64 = 8 << 20;
const SAMPLE_BYTES: (u64, u64) = (2 << 20, 64 << 20);

/// Which keys the question needs counted.
pub enum Needed {
    All,
    /// Enough to prove the first k that have the least count.
    Leaders {
        k: usize,
        min_count: u64,
    },
    Only(Counts),
    /// None, if the keys can go straight into this sketch.
    Sketch(SketchKind),
}

impl Needed {
    pub fn only(keys: &[String], spec: &Spec) -> Self {
        for key in keys.iter().filter(|key| spec.words.is_some() && **key != key.to_lowercase()) {
            output::note(format_args!(
                "words are counted in lower case, so {key:?} is never among them"
            ));
        }
        Self::Only(keys.iter().map(|key| (key, 0)).collect())
    }
}

pub struct Job {
    pub input: Files,
    pub scope: pb::Scope,
    pub needed: Needed,
    pub has_shard_for_each_file: bool,
    pub settings: Settings,
}

/// What reading the files found, beside their counts.
pub struct Counted {
    pub window: Window,
    /// From the first record to the last, inside the window or not.
    pub times: Option<Window>,
    pub total: u64,
    pub was_sifted: bool,
    /// If it is set, the shards are empty.
    pub sketch: Option<Sketch>,
}

impl Counted {
    pub fn describe_window(&self) -> Option<pb::TimeWindow> {
        shardtop_coordinator::describe_window(
            self.window,
            self.window,
            self.times.filter(|_| self.total == 0),
        )
    }
}

/// Says what reading left out, and fails if a field was never found.
pub fn report(tally: &Tally) -> Result<()> {
    if let Some(example) = &tally.skipped_example {
        output::note(format_args!(
            "skipped {}, such as {example}",
            output::counted(tally.skipped, "bad record")
        ));
    }
    tally.check_fields()
}

impl Job {
    pub fn new(input: Files, scope: pb::Scope) -> Self {
        let settings =
            Settings { minutes_kept_seconds: Some(Window::ALL.seconds()), ..Settings::default() };
        Self { input, scope, needed: Needed::All, has_shard_for_each_file: false, settings }
    }

    pub fn run(self) -> Result<Subject> {
        let Files { files, spec, memory } = self.input;
        let spec = Arc::new(spec);
        let scope = if spec.stamp == Stamp::Own {
            with_window(self.scope, spec.window)
        } else {
            self.scope
        };
        let groups: Vec<_> =
            files.chunks(if self.has_shard_for_each_file { 1 } else { files.len() }).collect();
        let shards = Shards::new(groups.len(), memory, &spec, self.settings)?;
        let pass = |shard: usize| Pass::new(&spec, groups[shard], &shards.stores[shard], memory);
        let size: Option<u64> = files.iter().map(|file| file.size).sum();

        let (outcome, was_sifted) = match (self.needed, size) {
            (Needed::Only(keys), _) if spec.is_ungrouped() => {
                (pass(0).run(Some(&SievePass::only(&keys)))?, true)
            }
            (Needed::Sketch(kind), _) if scope.r#where.is_empty() => {
                let mut pass = pass(0);
                pass.sketched = Some((kind, KeyFilter::new(&scope.r#match, &scope.exclude)?));
                (pass.run(None)?, false)
            }
            (Needed::Leaders { k, min_count }, Some(size @ SIFTED_BYTES..))
                if is_cheap_to_read(&spec) =>
            {
                let request = pb::TopRequest {
                    scope: Some(scope.clone()),
                    k: Some(k as u64),
                    ..Default::default()
                };
                let kth_count = || {
                    let answer = RUNTIME.block_on(shards.client.top(request.clone()))?;
                    Ok(answer
                        .buckets
                        .get(k - 1)
                        .map_or(0, |bucket| bucket.doc_count)
                        .max(min_count))
                };
                (sift(&pass(0), size, k, kth_count)?, true)
            }
            _ => (
                (0..groups.len()).try_fold(pass::Outcome::default(), |all, shard| {
                    all.merge(pass(shard).run(None)?)
                })?,
                false,
            ),
        };
        report(&outcome.tally)?;
        if outcome.missing > 0 {
            output::note(output::describe_missing(outcome.missing));
        }
        if outcome.total == 0 && !spec.conditions.is_empty() {
            output::note("no record with a key meets --where");
        }
        let counted = Counted {
            window: spec.window,
            times: outcome.tally.times,
            total: outcome.total,
            was_sifted,
            sketch: outcome.sketch,
        };
        Ok(Subject { client: shards.client, scope, counted: Some(counted) })
    }
}

/// Where finding the keys costs more than counting them, a second pass would lose more than the
/// sieve gains.
fn is_cheap_to_read(spec: &Spec) -> bool {
    spec.is_ungrouped()
        && spec.fields.is_empty()
        && spec.regex.is_none()
        && spec.words.is_none()
        && spec.weight.is_none()
        && spec.window == Window::ALL
}

fn sift(
    pass: &Pass,
    size: u64,
    k: usize,
    kth_count: impl Fn() -> Result<u64>,
) -> Result<pass::Outcome> {
    let mut sieve = Sieve::new(k);
    let sample_bytes = (size / 64).clamp(SAMPLE_BYTES.0, SAMPLE_BYTES.1);
    sieve.observe(&pass.sample(&sieve.sample(), sample_bytes)?.shares);
    let mut first: Option<pass::Outcome> = None;
    while let Some(next) = sieve.next_pass(if first.is_some() { kth_count()? } else { 0 }) {
        let outcome = pass.run(Some(&next))?;
        sieve.observe(&outcome.shares);
        let total = outcome.total;
        if first.get_or_insert(outcome).total != total {
            return Err(Error::invalid(
                "a file changed while it was being read; pipe it in, or read a copy",
            ));
        }
    }
    Ok(first.unwrap_or_default())
}
