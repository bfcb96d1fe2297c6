//! The streams of a shard, and the rules by which a change is let in.
//!
//! Admission depends only on the catalog, the change and its time of arrival, so a replay of the
//! log decides every change as it was decided the first time.

use std::collections::{BTreeMap, BTreeSet};

use shardtop_core::limits::{self, MAX_FUTURE_SECONDS, MAX_LABEL_SETS};
use shardtop_core::model::change::{Kind, Prepare, Write};
use shardtop_core::model::{
    Change, Definition, Membership, Origin, Receipt, Settings, StreamState,
};
use shardtop_core::time::{self, HOUR, MINUTE};
use shardtop_core::{Bucket, Error, ErrorKind, Labels, Result, Window};

use crate::part::Place;
use crate::producers::Producers;
use crate::summary;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Catalog {
    #[prost(btree_map = "string, message", tag = 1)]
    pub streams: BTreeMap<String, Stream>,
    #[prost(uint64, tag = 2)]
    last_generation: u64,
    #[prost(message, optional, tag = 3)]
    pub membership: Option<Membership>,
    /// Of a replica: the last message that it took.
    #[prost(message, optional, tag = 4)]
    pub origin: Option<Origin>,
}

/// By generation, which is how tables and sections name a stream.
pub type StreamStates = BTreeMap<u64, StreamState>;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Stream {
    #[prost(message, required, tag = 1)]
    pub state: StreamState,
    /// Ordered by their labels.
    #[prost(message, repeated, tag = 2)]
    pub label_sets: Vec<LabelSet>,
    #[prost(uint64, tag = 3)]
    last_label_set: u64,
    #[prost(message, required, tag = 4)]
    pub producers: Producers,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct LabelSet {
    /// From 1.
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(message, required, tag = 2)]
    pub labels: Labels,
    /// The end of its latest bucket. Once that has expired, the set makes room for another.
    #[prost(sint64, tag = 3)]
    latest: i64,
}

/// A change whose bytes have been checked, which needs no lock and so is done by the caller.
pub struct Checked {
    pub change: Change,
    /// For a write, the weight of each group.
    weights: Vec<u64>,
}

impl Checked {
    pub fn new(change: Change) -> Result<Self> {
        if !matches!(change.kind, Some(Kind::Join(_) | Kind::Mark(_))) {
            limits::check_name("stream", &change.stream)?;
        }
        let weights = match &change.kind {
            Some(Kind::Write(Write { batch: Some(batch), definition, .. })) => {
                let is_records = definition.as_ref().is_some_and(|it| it.records);
                batch.validate(is_records)?
            }
            Some(Kind::Prepare(Prepare { job, .. })) if !job.is_empty() => {
                limits::check_name("job", job)?;
                Vec::new()
            }
            _ => Vec::new(),
        };
        Ok(Self { change, weights })
    }

    /// Such an event would stand in no window until its time came.
    pub fn refuse_future(self) -> Result<Self> {
        let times =
            self.change.batch().iter().flat_map(|it| &it.groups).filter_map(|it| it.time).max();
        match times.filter(|&time| time > self.change.arrival(time::now()) + MAX_FUTURE_SECONDS) {
            None => Ok(self),
            Some(time) => Err(Error::invalid(format!(
                "an event's time, {}, is more than a day in the future; check its unit and the clocks",
                time::format(time)
            ))),
        }
    }
}

/// What is left to do once an admitted change is in the log.
pub enum Effect {
    /// The change is a repeat, and stays out of the log unless it moves a replica on.
    Repeat,
    CatalogOnly,
    /// Each group of the batch goes to its place, unless it has expired.
    Count(Vec<Option<Place>>),
    Expire {
        stream: u64,
        window: Window,
    },
    Delete {
        stream: u64,
    },
    /// The batch goes into a fixed-memory stream.
    Summarize {
        stream: u64,
        capacity: u64,
    },
}

impl Catalog {
    /// Applies the change to the catalog, or refuses it and changes nothing.
    pub fn admit(&mut self, checked: &Checked, arrival: i64) -> Result<(Receipt, Effect)> {
        let Change { stream: name, kind, origin } = &checked.change;
        self.origin = origin.clone().or(self.origin.take());
        let arrival = checked.change.arrival(arrival);
        let plain = |effect| (Receipt::default(), effect);
        match kind {
            Some(Kind::Write(write)) => {
                self.with_stream(name, |it| it.write(write, &checked.weights, arrival))
            }
            Some(Kind::Prepare(prepare)) => {
                self.with_stream(name, |it| it.prepare(prepare, arrival))
            }
            Some(Kind::Configure(settings)) => self.with_stream(name, |stream| {
                stream.configure(*settings).map(|()| plain(Effect::CatalogOnly))
            }),
            Some(Kind::Delete(_)) => Ok(plain(match self.streams.remove(name) {
                Some(stream) => Effect::Delete { stream: stream.state.generation },
                None => Effect::Repeat,
            })),
            Some(Kind::ExpireBefore(time)) => Ok(plain(
                self.streams.get_mut(name).map_or(Effect::Repeat, |it| it.expire(*time, arrival)),
            )),
            Some(Kind::Mark(_)) => Ok(plain(Effect::CatalogOnly)),
            Some(Kind::Join(membership)) => self.join(membership).map(plain),
            None => Err(Error::invalid("the change is of a kind that this shard does not know")),
        }
    }

    fn join(&mut self, new: &Membership) -> Result<Effect> {
        match &self.membership {
            Some(held) if held.cluster != new.cluster => Err(Error::conflict(format!(
                "the shard belongs to another cluster, {}",
                held.cluster
            ))),
            Some(held)
                if held.version == new.version && held.members.keys().eq(new.members.keys()) =>
            {
                Ok(Effect::Repeat)
            }
            Some(held) if held.version >= new.version => {
                Err(Error::conflict("another coordinator has changed the cluster's members"))
            }
            _ => {
                self.membership = Some(new.clone());
                Ok(Effect::CatalogOnly)
            }
        }
    }

    /// A stream that is made for a change exists only if the change is let in.
    fn with_stream<T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Stream) -> Result<T>,
    ) -> Result<T> {
        if let Some(stream) = self.streams.get_mut(name) {
            return change(stream);
        }
        let mut stream = Stream::default();
        (stream.state.name, stream.state.generation) = (name.into(), self.last_generation + 1);
        let outcome = change(&mut stream)?;
        self.last_generation += 1;
        self.streams.insert(name.into(), stream);
        Ok(outcome)
    }

    pub fn states(&self) -> StreamStates {
        self.streams
            .values()
            .map(|stream| (stream.state.generation, stream.state.clone()))
            .collect()
    }
}

impl Stream {
    fn check_definition(&self, given: Option<&Definition>) -> Result<()> {
        let StreamState { name, definition: held, earliest, .. } = &self.state;
        let describe = |definition: Option<&Definition>| match definition {
            Some(definition) => format!("`{}`", definition.text),
            None => "plain events".into(),
        };
        if self.state.settings().capacity > 0
            && given.is_some_and(|it| it.records || !it.ranked_by.is_empty())
        {
            return Err(summary::refuse("records and no labels"));
        }
        let holds_other_kind = self.state.holds_records() != given.is_some_and(|it| it.records);
        let conflicts = match (held, given) {
            (Some(held), Some(given)) => held != given,
            _ => holds_other_kind && (held.is_some() || earliest.is_some()),
        };
        if !conflicts {
            return Ok(());
        }
        Err(Error::taken(format!(
            "stream {name:?} holds {}, and cannot take {}; write to another stream",
            describe(held.as_ref()),
            describe(given)
        )))
    }

    fn configure(&mut self, settings: Settings) -> Result<()> {
        if settings.capacity > 0
            && limits::check_capacity(settings.capacity)
                .map(|_| settings.retention_seconds)?
                .is_some()
        {
            return Err(summary::refuse("times, so nothing in it can expire"));
        }
        if settings.capacity != self.state.settings().capacity && self.state.last_write.is_some() {
            return Err(Error::taken(format!(
                "stream {:?} has counts, so its capacity cannot change",
                self.state.name
            )));
        }
        self.state.settings = Some(settings);
        Ok(())
    }

    fn define(&mut self, given: Option<&Definition>) {
        self.state.definition = self.state.definition.take().or_else(|| given.cloned());
    }

    fn prepare(&mut self, prepare: &Prepare, now: i64) -> Result<(Receipt, Effect)> {
        self.check_definition(prepare.definition.as_ref())?;
        let job = Some(&prepare.job).filter(|job| !job.is_empty());
        let progress =
            job.map(|job| self.producers.begin_job(job, prepare.epoch, now)).transpose()?;
        self.define(prepare.definition.as_ref());
        let receipt = Receipt { progress, settings: self.state.settings, ..Receipt::default() };
        Ok((receipt, Effect::CatalogOnly))
    }

    fn write(&mut self, write: &Write, weights: &[u64], arrival: i64) -> Result<(Receipt, Effect)> {
        let mut receipt = Receipt { weight: weights.iter().sum(), ..Receipt::default() };
        self.check_definition(write.definition.as_ref())?;
        if write.id.as_ref().map(|id| self.producers.is_repeat(id)).transpose()? == Some(true) {
            return Ok((Receipt { duplicate: true, ..receipt }, Effect::Repeat));
        }
        let no_batch = Default::default();
        let batch = write.batch.as_ref().unwrap_or(&no_batch);
        let labels: Vec<Labels> =
            batch.labels().map(|it| it.values.clone().into_iter().collect()).collect();
        let (horizon, hours_before) =
            (self.state.horizon(arrival), self.state.settings().hours_before(arrival));

        let capacity = self.state.settings().capacity;
        if capacity > 0 && labels.iter().any(|labels| !labels.values.is_empty()) {
            return Err(summary::refuse("labels"));
        }

        let mut buckets = Vec::with_capacity(batch.groups.len());
        let mut latest_by_labels = vec![None; labels.len()];
        for (group, weight) in batch.groups.iter().zip(weights) {
            let time = group.time.unwrap_or(arrival);
            let width = if group.whole_hour || time < hours_before { HOUR } else { MINUTE };
            let bucket = (time >= horizon).then(|| Bucket::around(time, width));
            let latest = &mut latest_by_labels[group.label_set as usize];
            *latest = bucket.map(|bucket| bucket.to).max(*latest);
            receipt.expired += if bucket.is_none() { *weight } else { 0 };
            buckets.push(bucket);
        }
        let total = limits::add_weight(self.state.total, receipt.weight - receipt.expired)
            .map_err(|error| error.at(format!("stream {:?}", self.state.name)))?;
        let used = labels.iter().zip(&latest_by_labels).filter(|(_, latest)| latest.is_some());
        self.check_room(used.map(|(labels, _)| labels))?;

        // Nothing is refused from here on.
        self.define(write.definition.as_ref());
        write.id.iter().for_each(|id| self.producers.record(id, arrival));
        (self.state.total, self.state.last_write) = (total, Some(arrival));
        if capacity > 0 {
            return Ok((receipt, Effect::Summarize { stream: self.state.generation, capacity }));
        }
        let intern = |(labels, latest): (Labels, Option<i64>)| {
            latest.map_or(0, |it| self.intern(labels, it))
        };
        let label_sets: Vec<u64> = labels.into_iter().zip(latest_by_labels).map(intern).collect();
        let state = &mut self.state;
        let place = |(group, bucket): (&shardtop_core::model::Group, Option<Bucket>)| {
            let bucket = bucket?;
            state.earliest = Some(state.earliest.unwrap_or(i64::MAX).min(bucket.from));
            state.latest = state.latest.max(Some(bucket.to));
            Some(Place {
                stream: state.generation,
                label_set: label_sets[group.label_set as usize],
                bucket,
            })
        };
        Ok((receipt, Effect::Count(batch.groups.iter().zip(buckets).map(place).collect())))
    }

    fn position(&self, labels: &Labels) -> Result<usize, usize> {
        self.label_sets.binary_search_by(|known| known.labels.values.cmp(&labels.values))
    }

    fn check_room<'a>(&self, used: impl Iterator<Item = &'a Labels>) -> Result<()> {
        let new: BTreeSet<_> =
            used.filter(|it| self.position(it).is_err()).map(|it| &it.values).collect();
        let needed = self.label_sets.len() + new.len();
        if needed <= MAX_LABEL_SETS {
            return Ok(());
        }
        let message = format!(
            "stream {:?} would have {needed} label sets, past the limit of {MAX_LABEL_SETS}; a \
             field with so many values belongs in the key, not in a label",
            self.state.name
        );
        Err(Error::new(ErrorKind::Limit, message))
    }

    fn intern(&mut self, labels: Labels, latest: i64) -> u64 {
        let at = self.position(&labels).unwrap_or_else(|at| {
            for name in labels.values.keys() {
                if let Err(at) = self.state.label_names.binary_search(name) {
                    self.state.label_names.insert(at, name.clone());
                }
            }
            self.last_label_set += 1;
            self.label_sets.insert(at, LabelSet { id: self.last_label_set, labels, latest });
            at
        });
        let known = &mut self.label_sets[at];
        known.latest = known.latest.max(latest);
        known.id
    }

    fn expire(&mut self, before: i64, arrival: i64) -> Effect {
        // Whoever asked may have gone by settings that have changed since.
        let before = before.min(self.state.settings().expired_before(arrival));
        let from = self.state.expired_before.unwrap_or(Window::ALL.from);
        let window = Window { from, to: time::floor(before.clamp(from, Window::ALL.to), HOUR) };
        self.state.expired_before = Some(window.to);
        self.label_sets.retain(|label_set| label_set.latest > window.to);
        Effect::Expire { stream: self.state.generation, window }
    }
}
