//! A batch: events summed by key, as writers send them and as the log keeps them.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::error::{Error, Result, excerpt};
use crate::limits::{self, MAX_LABEL_BYTES};
use crate::model::{Batch, Counts, Group, Labels};
use crate::time::Window;

impl Labels {
    /// The label's value; empty if there is no such label.
    pub fn get(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    pub fn validate(&self) -> Result<()> {
        let bytes: usize = self.values.iter().map(|(name, value)| name.len() + value.len()).sum();
        if bytes > MAX_LABEL_BYTES {
            return Err(Error::invalid(format!(
                "the labels of an event have {bytes} bytes, past the limit of 4 KiB"
            )));
        }
        // A condition must be able to name the label.
        let unusable = |name: &&String| {
            name.is_empty() || name.trim() != *name || name.contains(['=', '!', '~', '<', '>'])
        };
        match self.values.keys().find(unusable) {
            None => Ok(()),
            Some(name) => Err(Error::invalid(format!(
                "{} cannot name a label: it is empty, has spaces around it, or holds one of = ! ~ < >",
                excerpt(name)
            ))),
        }
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { values: pairs.filter(|(_, value): &(_, String)| !value.is_empty()).collect() }
    }
}

impl Group {
    pub fn counts(&self) -> &Counts {
        static EMPTY: Counts = Counts { keys: Bytes::new(), numbers: Bytes::new() };
        self.counts.as_ref().unwrap_or(&EMPTY)
    }
}

/// Each may become a table.
const MAX_GROUPS: usize = 1_000_000;

static NO_LABELS: Labels = Labels { values: BTreeMap::new() };

impl Batch {
    /// A batch of counts with no time and no labels.
    pub fn of(counts: Counts) -> Self {
        Self {
            label_sets: Vec::new(),
            groups: vec![Group { counts: Some(counts), ..Group::default() }],
        }
    }

    /// Every label set, at the position that [`Group::label_set`] gives.
    pub fn labels(&self) -> impl Iterator<Item = &Labels> {
        std::iter::once(&NO_LABELS).chain(&self.label_sets)
    }

    pub fn missing(&self) -> u64 {
        self.groups.iter().map(|group| group.missing).sum()
    }

    pub fn byte_len(&self) -> usize {
        self.groups.iter().map(|group| group.counts().byte_len() + size_of::<Group>()).sum()
    }

    /// Checks a batch that came from outside, and returns the weight of each group.
    pub fn validate(&self, holds_records: bool) -> Result<Vec<u64>> {
        self.label_sets.iter().try_for_each(Labels::validate)?;
        if self.groups.len() > MAX_GROUPS {
            return Err(Error::invalid(format!(
                "the batch has more than {MAX_GROUPS} different minutes and label sets; send it in parts"
            )));
        }
        let mut total = 0;
        let weigh = |group: &Group| {
            let malformed = |cause| Err(Error::invalid(format!("the batch is malformed: {cause}")));
            if group.label_set as usize > self.label_sets.len() {
                return malformed("a group names a label set that is not there");
            }
            if group.time.is_some_and(|time| !Window::ALL.contains(time)) {
                return malformed("a time is outside the years 1 to 9998; times are in seconds");
            }
            if group.missing > u64::from(u32::MAX) {
                return malformed("a group has more than 2^32 missing records");
            }
            let weight = match holds_records {
                true => group.counts().validate(limits::check_record)?,
                false => group.counts().validate(limits::check_key)?,
            };
            total = limits::add_weight(total, weight)?;
            Ok(weight)
        };
        self.groups.iter().map(weigh).collect()
    }
}
