//! A selection on one shard, as a source.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use shardtop_core::sketch::{Sketch, SketchKind};
use shardtop_core::{Counts, Error, Result, Window};
use shardtop_proto::status::to_error;
use shardtop_proto::v1 as pb;
use shardtop_query::{Leaders, Pages, Source};
use tonic::{Response, Status};

use crate::link::Link;
use crate::session::Session;

#[derive(Clone)]
pub struct RemoteSource {
    pub session: Arc<Session>,
    pub link: usize,
    pub selection: Arc<pb::Selection>,
    pub asked: Window,
    /// The one with the highest total so far.
    pub header: Arc<Mutex<pb::ReplyHeader>>,
}

impl RemoteSource {
    pub fn link(&self) -> &Link {
        &self.session.coordinator.links()[self.link]
    }

    pub fn selection(&self) -> Option<pb::Selection> {
        Some(pb::Selection::clone(&self.selection))
    }

    fn failed(&self, error: Error) -> Error {
        self.session.on_error(self.link, (&self.selection.stream, self.asked), error)
    }

    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T> {
        self.link()
            .call(call, self.session.share_of_time())
            .await
            .map_err(|error| self.failed(error))
    }

    pub fn accept(&self, header: Option<pb::ReplyHeader>) -> Result<()> {
        let header = header.unwrap_or_default();
        self.session.check(self.link, &self.selection.stream, &header)?;
        let mut latest = self.header.lock();
        if header.total >= latest.total {
            *latest = header;
        }
        Ok(())
    }

    /// The counts of the keys in each step that the cuts make of the window.
    pub async fn series(&self, keys: &Counts, cuts: &[i64]) -> Result<Vec<u64>> {
        let request = pb::LookupRequest {
            selection: self.selection(),
            keys: Some(keys.clone()),
            cuts: cuts.into(),
        };
        let reply = self.call(self.link().client().lookup(request)).await?;
        self.accept(reply.header).map(|()| reply.counts)
    }

    pub async fn label_values(&self, name: &str) -> Result<Vec<String>> {
        let request = pb::LabelValuesRequest { selection: self.selection(), name: name.into() };
        let reply = self.call(self.link().client().label_values(request)).await?;
        self.accept(reply.header).map(|()| reply.values)
    }
}

#[async_trait]
impl Source for RemoteSource {
    async fn top(&self, size: usize) -> Result<Leaders> {
        let request = pb::LeadersRequest { selection: self.selection(), size: size as u64 };
        let reply = self.call(self.link().client().leaders(request)).await?;
        self.accept(reply.header)?;
        Ok(Leaders {
            entries: reply.entries.unwrap_or_default(),
            rest: reply.rest,
            slack: reply.slack,
        })
    }

    async fn lookup(&self, keys: &Counts) -> Result<Vec<u64>> {
        self.series(keys, &[]).await
    }

    async fn scan(&self, at_least: u64) -> Result<Pages> {
        let request = pb::ScanRequest { selection: self.selection(), at_least };
        let (replies, source) =
            (self.call(self.link().client().scan(request)).await?, self.clone());
        let page = move |reply: Result<pb::ScanResponse, Status>| {
            let reply =
                reply.map_err(|status| source.failed(source.link().blame(to_error(status))))?;
            source.accept(reply.header).map(|()| reply.entries.unwrap_or_default())
        };
        Ok(replies.map(page).boxed())
    }

    async fn sketch(&self, kind: SketchKind) -> Result<Sketch> {
        let mut request =
            pb::ShardSketchRequest { selection: self.selection(), ..Default::default() };
        request.set_kind(kind.into());
        let reply = self.call(self.link().client().sketch(request)).await?;
        self.accept(reply.header)?;
        Sketch::from_bytes(kind, &reply.sketch)
    }

    fn total(&self) -> u64 {
        self.header.lock().total
    }
}
