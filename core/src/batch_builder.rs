//! Sums equal keys into a [`Batch`].

use foldhash::HashMap;
use prost::Message;

use crate::counts::{CountsBuilder, KeySpan};
use crate::error::{Error, Result};
use crate::limits;
use crate::model::{Batch, Group, Labels};
use crate::sieve::SievePass;
use crate::summer::Summer;
use crate::table::CountTable;
use crate::time::{self, HOUR, MINUTE, Window};

const STAGED_KEYS: usize = 256;

/// Names a label set until the batch is taken. The default is the empty set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct LabelSetId(u32);

/// Names a time and a label set until the batch is taken. The default has neither.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GroupId(u32);

/// Keys that wait for a table, which is faster when it gets many at once.
#[derive(Debug, Default)]
struct Staged {
    text: Vec<u8>,
    spans: Vec<KeySpan>,
}

impl Staged {
    #[inline]
    fn push(&mut self, key: &[u8], suffix: &[u8], weight: u64) {
        self.spans.push(KeySpan::new(self.text.len(), key.len() + suffix.len(), weight));
        self.text.extend_from_slice(key);
        self.text.extend_from_slice(suffix);
    }

    fn drain(&mut self, add: impl FnOnce(&[u8], &[KeySpan])) {
        // The table is faster on keys that it can read past.
        self.text.extend_from_slice(&[0; 32]);
        add(&self.text, &self.spans);
        self.text.clear();
        self.spans.clear();
    }
}

#[derive(Debug)]
pub struct BatchBuilder {
    /// The default group.
    plain: Summer,
    staged_plain: Staged,
    /// All other groups, with the group's id after each key: one table is faster than thousands.
    grouped: CountTable,
    staged_grouped: Staged,
    groups: Vec<Group>,
    group_ids: HashMap<(Option<i64>, LabelSetId), GroupId>,
    label_sets: Vec<Labels>,
    label_set_ids: HashMap<Vec<u8>, LabelSetId>,
    label_bytes: usize,
    total: u64,
    /// Events before this time are summed by the hour, as the stream would keep them anyway.
    pub hours_before: i64,
    /// Keeps light keys of the default group out of the batch.
    pub sieve: Option<SievePass>,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self {
            plain: Summer::default(),
            staged_plain: Staged::default(),
            grouped: CountTable::default(),
            staged_grouped: Staged::default(),
            groups: vec![Group::default()],
            group_ids: HashMap::default(),
            label_sets: Vec::new(),
            label_set_ids: HashMap::default(),
            label_bytes: 0,
            total: 0,
            hours_before: i64::MIN,
            sieve: None,
        }
    }
}

impl BatchBuilder {
    /// The label set that `token` stands for; `labels` is called the first time only.
    #[inline]
    pub fn label_set(
        &mut self,
        token: &[u8],
        labels: impl FnOnce() -> Labels,
    ) -> Result<LabelSetId> {
        if let Some(&id) = self.label_set_ids.get(token) {
            return Ok(id);
        }
        let labels = labels();
        labels.validate()?;
        self.label_sets.push(labels);
        self.label_bytes += token.len();
        let id = LabelSetId(self.label_sets.len() as u32);
        self.label_set_ids.insert(token.to_vec(), id);
        Ok(id)
    }

    #[inline]
    pub fn group(&mut self, time: Option<i64>, labels: LabelSetId) -> GroupId {
        if time.is_none() && labels == LabelSetId::default() {
            return GroupId::default();
        }
        let whole_hour =
            time.is_some_and(|time| time::floor(time, HOUR) + HOUR <= self.hours_before);
        let time =
            time.map(
                |time| if whole_hour { time::floor(time, HOUR) } else { time::floor(time, MINUTE) },
            );
        *self.group_ids.entry((time, labels)).or_insert_with(|| {
            self.groups.push(Group { time, whole_hour, label_set: labels.0, ..Group::default() });
            GroupId(self.groups.len() as u32 - 1)
        })
    }

    /// Adds one event, or refuses it and changes nothing.
    #[inline]
    pub fn add(&mut self, group: GroupId, key: &[u8], weight: u64) -> Result<()> {
        limits::check_key(key)?;
        self.add_any_length(group, key, weight)
    }

    /// Adds one event, for callers that have its labels at hand.
    pub fn add_event(
        &mut self,
        key: &[u8],
        weight: u64,
        time: Option<i64>,
        labels: &Labels,
    ) -> Result<()> {
        if time.is_some_and(|time| !Window::ALL.contains(time)) {
            return Err(Error::invalid(
                "the time is outside the years 1 to 9998; times are in seconds",
            ));
        }
        let labels = match labels.values.is_empty() {
            true => LabelSetId::default(),
            false => self.label_set(&labels.encode_to_vec(), || labels.clone())?,
        };
        let group = self.group(time, labels);
        self.add(group, key, weight)
    }

    /// Adds a whole record, which a stream of records keeps in place of a key.
    pub fn add_record(&mut self, group: GroupId, record: &[u8]) -> Result<()> {
        limits::check_record(record)?;
        self.add_any_length(group, record, 1)
    }

    #[inline]
    fn add_any_length(&mut self, group: GroupId, key: &[u8], weight: u64) -> Result<()> {
        self.total = limits::add_weight(self.total, weight)?;
        if group == GroupId::default() {
            self.staged_plain.push(key, &[], weight);
        } else {
            self.staged_grouped.push(key, &group.0.to_ne_bytes(), weight);
        }
        if self.staged_plain.spans.len() + self.staged_grouped.spans.len() >= STAGED_KEYS {
            self.add_staged();
        }
        Ok(())
    }

    /// Adds keys to the default group straight from the text that they lie in. The caller has
    /// checked their lengths, and each has the weight 1.
    pub fn add_plain(&mut self, text: &[u8], spans: &[KeySpan]) -> Result<()> {
        self.total = limits::add_weight(self.total, spans.len() as u64)?;
        sift_into(&mut self.plain, &mut self.sieve, text, spans);
        Ok(())
    }

    /// Notes records that had no key or no weight.
    #[inline]
    pub fn add_missing(&mut self, group: GroupId, records: u64) {
        self.groups[group.0 as usize].missing += records;
    }

    fn add_staged(&mut self) {
        self.staged_plain
            .drain(|text, spans| sift_into(&mut self.plain, &mut self.sieve, text, spans));
        self.staged_grouped.drain(|text, spans| self.grouped.add_all(text, spans));
    }

    /// The weight added since the last batch was taken.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// About the size of the batch so far.
    pub fn byte_len(&self) -> usize {
        let tables = self.plain.byte_len() + self.grouped.key_bytes() + 3 * self.grouped.len();
        let staged = self.staged_plain.text.len() + self.staged_grouped.text.len();
        tables + staged + self.label_bytes + self.groups.len() * size_of::<Group>()
    }

    /// Takes the batch, and keeps the tables' memory for the next one.
    pub fn take(&mut self) -> Batch {
        self.add_staged();
        let mut groups = std::mem::replace(&mut self.groups, vec![Group::default()]);
        let mut lists: Vec<_> = groups.iter().map(|_| CountsBuilder::default()).collect();
        lists[0] = self.plain.take();
        for (key, count) in self.grouped.iter() {
            if let Some((key, group)) = key.split_last_chunk() {
                lists[u32::from_ne_bytes(*group) as usize].push(key, count);
            }
        }
        groups.iter_mut().zip(lists).for_each(|(group, list)| group.counts = Some(list.finish()));
        groups.retain(|group| !group.counts().is_empty() || group.missing > 0);
        self.grouped.clear();
        self.group_ids.clear();
        self.label_set_ids.clear();
        (self.total, self.label_bytes) = (0, 0);
        Batch { label_sets: std::mem::take(&mut self.label_sets), groups }
    }
}

fn sift_into(table: &mut Summer, sieve: &mut Option<SievePass>, text: &[u8], spans: &[KeySpan]) {
    match sieve {
        Some(sieve) => sieve.sift(text, spans, |heavy| table.add_all(text, heavy)),
        None => table.add_all(text, spans),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn equal_keys_are_summed_within_their_minute_and_labels() {
        let mut builder = BatchBuilder { hours_before: HOUR, ..BatchBuilder::default() };
        let host = builder.label_set(b"a", || [("host", "a")].into_iter().collect()).unwrap();
        let none = LabelSetId::default();
        let events = [(None, none), (None, none), (Some(5), host), (Some(3599), host)];
        let later = [(Some(3600), host), (Some(3659), host), (Some(3660), host)];
        for (time, labels) in events.into_iter().chain(later) {
            let group = builder.group(time, labels);
            builder.add(group, b"k", 2).unwrap();
        }
        let batch = builder.take();
        assert_eq!(batch.validate(false), Ok(vec![4, 4, 4, 2]));
        let found: Vec<_> = (batch.groups.iter())
            .map(|it| (it.time, it.whole_hour, it.label_set, it.counts().iter().next().unwrap().1))
            .collect();
        let expected = [
            (None, false, 0, 4),
            (Some(0), true, 1, 4),
            (Some(3600), false, 1, 4),
            (Some(3660), false, 1, 2),
        ];
        assert_eq!(found, expected);
        assert_eq!(builder.take(), Batch::default());
    }

    #[test]
    fn a_weight_that_would_wrap_changes_nothing() {
        let mut builder = BatchBuilder::default();
        builder.add(GroupId::default(), b"a", limits::MAX_TOTAL).unwrap();
        assert_eq!(builder.add(GroupId::default(), b"a", 1).unwrap_err().kind, ErrorKind::Limit);
        assert_eq!(builder.take().validate(false), Ok(vec![limits::MAX_TOTAL]));
    }
}
