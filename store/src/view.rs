//! A selection's counts, with their tables and segments pinned for the length of one call.

use std::collections::BTreeSet;
use std::sync::Arc;

use shardtop_core::filter::KeyFilter;
use shardtop_core::model::StreamState;
use shardtop_core::{Error, ErrorKind, Result, Window};
use shardtop_query::{Selection, Source, Union};

use crate::catalog::Stream;
use crate::part::{self, Held, Part, Reuse};
use crate::remembered::Remembered;
use crate::segment::Cache;
use crate::state::Shared;
use crate::summary::{self, SharedSummary, SummarySource};

#[derive(Default)]
pub struct View {
    /// None if the shard has no such stream, which then has no counts here.
    pub stream: Option<StreamState>,
    pub counts: Union,
    /// Records that had no key or no weight.
    pub missing: u64,
    parts: Vec<Part>,
}

impl View {
    /// Fails with [`ErrorKind::Restart`] if the shard cannot answer for exactly this window.
    pub(crate) fn of(shared: &Shared, selection: &Selection) -> Result<Self> {
        let state = shared.state.read();
        let Some(stream) = state.catalog.streams.get(&selection.stream) else {
            return Ok(Self::default());
        };
        if stream.state.settings().capacity > 0 {
            return Self::of_summary(
                &stream.state,
                state.summaries.get(&stream.state.generation),
                selection,
            );
        }
        let label_sets = (!selection.conditions.is_empty()).then(|| {
            let mut ids: Vec<u64> =
                admitted(stream, selection).map(|label_set| label_set.id).collect();
            ids.sort_unstable();
            ids
        });
        let window = unexpired(selection, &stream.state);
        let parts = state.parts(stream.state.generation, label_sets.as_deref(), window);
        let stream = Some(stream.state.clone());
        drop(state);

        let window = parts.iter().fold(window, |window, part| window.hull(part.place.bucket));
        if window != selection.window {
            return Err(Error::new(
                ErrorKind::Restart(window),
                "the stream keeps other times than were asked for",
            ));
        }
        let counts = combine(&parts, &selection.keys, &shared.cache);
        Ok(Self { stream, counts, missing: parts.iter().map(|part| part.missing).sum(), parts })
    }

    fn of_summary(
        stream: &StreamState,
        summary: Option<&SharedSummary>,
        selection: &Selection,
    ) -> Result<Self> {
        if selection.window != Window::ALL || !selection.conditions.is_empty() {
            return Err(summary::refuse("windows or labels"));
        }
        let source = |summary: &SharedSummary| {
            Arc::new(SummarySource { summary: summary.clone(), filter: selection.keys.clone() })
                as _
        };
        let missing = summary.map_or(0, |summary| summary.read().missing);
        Ok(Self {
            stream: Some(stream.clone()),
            counts: summary.into_iter().map(source).collect(),
            missing,
            parts: Vec::new(),
        })
    }

    /// Each table and section alone, for a question that need not sum them.
    pub fn pieces(&self) -> impl Iterator<Item = Arc<dyn Source>> {
        self.parts.iter().map(|part| part.source(&Default::default()))
    }
}

/// The live tables, beside all stored sections as one source whose leaders are remembered.
fn combine(parts: &[Part], filter: &KeyFilter, cache: &Arc<Cache>) -> Union {
    let sources = |parts| part::combine(parts, filter, cache, Reuse::Likely);
    let (live, stored) =
        parts.split_at(parts.partition_point(|part| matches!(part.counts, Held::Live(_))));
    if stored.is_empty() || !filter.admits_all() {
        return sources(parts);
    }
    let stored =
        Remembered { sections: sources(stored), id: part::id_of(stored), cache: cache.clone() };
    sources(live).parts().iter().cloned().chain([Arc::new(stored) as _]).collect()
}

fn admitted<'a>(
    stream: &'a Stream,
    selection: &Selection,
) -> impl Iterator<Item = &'a crate::catalog::LabelSet> {
    stream.label_sets.iter().filter(|label_set| selection.admits(&label_set.labels))
}

fn unexpired(selection: &Selection, stream: &StreamState) -> Window {
    let (window, horizon) = (selection.window, stream.horizon(selection.now));
    match stream.earliest.is_some_and(|earliest| earliest < horizon) {
        true => Window { from: horizon.clamp(window.from, window.to), ..window },
        false => window,
    }
}

/// The values of one label among the label sets that the selection admits.
pub fn label_values(
    shared: &Shared,
    selection: &Selection,
    name: &str,
) -> Result<BTreeSet<String>> {
    let state = shared.state.read();
    let stream = state.catalog.streams.get(&selection.stream);
    if stream.is_some_and(|stream| stream.state.settings().capacity > 0) {
        return Err(summary::refuse("labels"));
    }
    let label_sets = stream.into_iter().flat_map(|stream| admitted(stream, selection));
    Ok(label_sets.map(|label_set| label_set.labels.get(name).to_owned()).collect())
}
