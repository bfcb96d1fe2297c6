//! A selection on all shards, and what their replies said about the stream.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use shardtop_core::filter::Condition;
use shardtop_core::model::StreamState;
use shardtop_core::{Counts, Error, Result, Window, compound};
use shardtop_proto::v1 as pb;
use shardtop_query::{Source, Union};

use crate::remote::RemoteSource;
use crate::session::Session;
use crate::{scope, streams};

pub struct Reading {
    pub session: Arc<Session>,
    pub counts: Union,
    pub shards: Vec<RemoteSource>,
    selection: Arc<pb::Selection>,
    asked: Window,
}

impl Reading {
    pub fn new(
        session: &Arc<Session>,
        selection: pb::Selection,
        asked: Window,
        links: impl Iterator<Item = usize>,
    ) -> Self {
        let selection = Arc::new(selection);
        let source = |link| RemoteSource {
            session: session.clone(),
            link,
            selection: selection.clone(),
            asked,
            header: Arc::default(),
        };
        let shards: Vec<_> = links.map(source).collect();
        let counts =
            shards.iter().map(|shard| Arc::new(shard.clone()) as Arc<dyn Source>).collect();
        Self { session: session.clone(), counts, shards, selection, asked }
    }

    /// The window that the shards are asked about.
    pub fn window(&self) -> Window {
        Window { from: self.selection.from, to: self.selection.to }
    }

    pub fn in_window(&self, Window { from, to }: Window) -> Self {
        self.session.read(pb::Selection { from, to, ..pb::Selection::clone(&self.selection) })
    }

    pub fn with_label(&self, name: &str, value: &str) -> Self {
        let Window { from, to } = self.asked;
        let mut selection = pb::Selection { from, to, ..pb::Selection::clone(&self.selection) };
        selection.labels.insert(name.into(), value.into());
        self.session.read(selection)
    }

    /// Hears from every shard, for a question that needs the stream or its total beforehand.
    pub async fn survey(&self) -> Result<StreamState> {
        self.counts.lookup(&Counts::default()).await?;
        self.stream()
    }

    /// The stream as the replies so far describe it. No answer leaves without this check.
    pub fn stream(&self) -> Result<StreamState> {
        let name = &self.selection.stream;
        let states =
            self.shards.iter().filter_map(|it| Some((it.link(), it.header.lock().stream.clone()?)));
        let Some(stream) = streams::merge(states)? else {
            return Err(self
                .session
                .first_failure()
                .unwrap_or_else(|| Error::unknown_stream(name)));
        };
        for condition in &self.selection.r#where {
            self.check_label(&stream, &condition.parse::<Condition>()?.name)?;
        }
        Ok(stream)
    }

    fn check_label(&self, stream: &StreamState, name: &str) -> Result<()> {
        if stream.label_names.iter().any(|known| known == name) || self.session.is_partial() {
            return Ok(());
        }
        let known = match stream.label_names.as_slice() {
            [] => "it has none; `ingest --label` adds them".into(),
            names => format!("its labels are {names:?}"),
        };
        Err(Error::invalid(format!("stream {:?} has no label {name:?}; {known}", stream.name)))
    }

    /// The label that the stream is ranked by, unless the selection already fixes its value.
    pub fn ranked_by(&self, stream: &StreamState) -> Option<String> {
        let name = stream
            .definition
            .as_ref()
            .map(|it| it.ranked_by.clone())
            .filter(|it| !it.is_empty())?;
        let mut conditions =
            self.selection.r#where.iter().filter_map(|it| it.parse::<Condition>().ok());
        let is_fixed =
            self.selection.labels.contains_key(&name) || conditions.any(|it| it.fixes(&name));
        (!is_fixed).then_some(name)
    }

    /// Numbers in their order, and then other values in theirs.
    pub async fn label_values(&self, name: &str) -> Result<Vec<String>> {
        let replies =
            try_join_all(self.shards.iter().map(|shard| shard.label_values(name))).await?;
        self.check_label(&self.stream()?, name)?;
        let mut values = Vec::from_iter(replies.into_iter().flatten().collect::<BTreeSet<_>>());
        values.sort_by_key(|value| value.parse::<i64>().map_err(drop));
        Ok(values)
    }

    pub fn missing(&self) -> u64 {
        self.shards.iter().map(|shard| shard.header.lock().missing).sum()
    }

    pub fn describe_window(&self, stream: &StreamState) -> Option<pb::TimeWindow> {
        let data =
            streams::covered_time(stream, self.session.now).filter(|_| self.counts.total() == 0);
        scope::describe_window(self.asked, self.window(), data)
    }
}

/// A key as text, and its parts if the stream's keys are compound.
pub fn key_and_parts(key: Vec<u8>, stream: &StreamState) -> (String, Vec<String>) {
    let key =
        String::from_utf8(key).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into());
    let is_compound = stream.definition.as_ref().is_some_and(|definition| definition.key_parts > 0);
    let parts = if is_compound { compound::parts(&key) } else { Vec::new() };
    (key, parts)
}
