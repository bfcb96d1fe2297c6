//! Keys that some sources have sent and others have not, and the lookups that complete them.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use futures::future::try_join_all;
use shardtop_core::select::kth_largest;
use shardtop_core::{Counts, Error, KeySpan, Result};

use crate::source::{Leaders, Source};

pub struct Candidates {
    text: Vec<u8>,
    /// Each weight is the sum sent so far: the key's lower bound.
    keys: Vec<KeySpan>,
    /// For each source, the positions of the keys that it sent.
    sent: Vec<Vec<u32>>,
}

impl Candidates {
    pub fn new(sources: usize) -> Self {
        Self { text: Vec::new(), keys: Vec::new(), sent: vec![Vec::new(); sources] }
    }

    pub fn from_replies(replies: &[Leaders]) -> Self {
        let mut candidates = Self::new(replies.len());
        let expected = replies.first().map_or(0, |reply| 2 * reply.entries.len());
        let mut positions = HashMap::with_capacity(expected);
        for (source, reply) in replies.iter().enumerate() {
            for (key, count) in reply.entries.iter() {
                let at = match positions.entry(key) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => {
                        candidates.push(key, 0);
                        *new.insert(candidates.len() - 1)
                    }
                };
                candidates.keys[at].weight = candidates.keys[at].weight.saturating_add(count);
                candidates.note_sent(source, at);
            }
        }
        candidates
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether there are enough for one round of lookups.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.keys.len() >= 16_384 || self.text.len() >= 1 << 20
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], sum: u64) {
        self.keys.push(KeySpan::new(self.text.len(), key.len(), sum));
        self.text.extend_from_slice(key);
    }

    #[inline]
    pub fn note_sent(&mut self, source: usize, at: usize) {
        self.sent[source].push(at as u32);
    }

    /// The keys and their lower bounds.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.keys.iter().map(|span| (span.key(&self.text), span.weight))
    }

    /// 0 if there are fewer than k keys.
    pub fn kth_lower_bound(&self, k: usize) -> u64 {
        kth_largest(self.keys.iter().map(|span| span.weight), k)
    }

    /// For each key, the sum of `bounds` over the sources that did not send it.
    pub fn unsent(&self, bounds: &[u64]) -> Vec<u64> {
        let all = bounds.iter().fold(0u64, |sum, &bound| sum.saturating_add(bound));
        let mut sums = vec![all; self.len()];
        for (sent, &bound) in self.sent.iter().zip(bounds).filter(|(_, bound)| **bound > 0) {
            sent.iter().for_each(|&at| sums[at as usize] = sums[at as usize].saturating_sub(bound));
        }
        sums
    }

    /// Keeps the keys that could reach `floor`, and looks up what they lack, so that their counts
    /// are exact. No key that source i left out has more than `bounds[i]` there. Returns the
    /// number of counts looked up.
    pub async fn complete(
        &mut self,
        sources: &[Arc<dyn Source>],
        bounds: &[u64],
        floor: u64,
    ) -> Result<u64> {
        let unsent = self.unsent(bounds);
        let could_reach = |at: &usize| self.keys[*at].weight.saturating_add(unsent[*at]) >= floor;
        let open: Vec<usize> = (0..self.len()).filter(could_reach).collect();
        let mut last_sender = vec![usize::MAX; self.len()];
        let mut lookups = Vec::new();
        for (source, sent) in self.sent.iter().enumerate().filter(|(source, _)| bounds[*source] > 0)
        {
            sent.iter().for_each(|&at| last_sender[at as usize] = source);
            let lacking: Vec<usize> =
                open.iter().copied().filter(|&at| last_sender[at] != source).collect();
            if !lacking.is_empty() {
                let keys: Counts =
                    lacking.iter().map(|&at| (self.keys[at].key(&self.text), 0)).collect();
                lookups.push(async move {
                    Ok::<_, Error>((lacking, sources[source].lookup(&keys).await?))
                });
            }
        }
        let mut looked_up = 0;
        for (lacking, counts) in try_join_all(lookups).await? {
            looked_up += lacking.len() as u64;
            for (at, count) in lacking.into_iter().zip(counts) {
                self.keys[at].weight = self.keys[at].weight.saturating_add(count);
            }
        }
        self.keys = open.into_iter().map(|at| self.keys[at]).collect();
        self.sent.clear();
        Ok(looked_up)
    }
}
