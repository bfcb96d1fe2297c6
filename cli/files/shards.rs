//! Temporary shards, with a coordinator and a client, all in this process.

use std::sync::Arc;

use futures::executor::block_on;
use shardtop_client::Client;
use shardtop_coordinator::{Coordinator, Role};
use shardtop_core::model::change::{Kind, Write};
use shardtop_core::model::{Change, Group, Settings};
use shardtop_core::{Batch, Result};
use shardtop_input::{NGRAM_LABEL, Spec};
use shardtop_proto::transport::in_process;
use shardtop_store::Store;

pub const STREAM: &str = "files";

pub struct Shards {
    pub stores: Vec<Arc<Store>>,
    pub client: Client,
}

impl Shards {
    pub fn new(count: usize, memory: usize, spec: &Spec, settings: Settings) -> Result<Self> {
        let new_store = |_| {
            let store = Store::temporary(memory / count)?;
            for kind in [Kind::Configure(settings), introduction(spec)] {
                block_on(store.commit(Change::new(STREAM, kind)))?;
            }
            Ok(Arc::new(store))
        };
        let stores: Vec<_> = (0..count).map(new_store).collect::<Result<_>>()?;
        let link = |(at, store): (usize, &Arc<Store>)| {
            (at.to_string(), crate::server::link_to(shardtop_shard::Shard::new(store.clone())))
        };
        let coordinator = Coordinator::new(Role::Front, stores.iter().enumerate().map(link));
        let client =
            Client::over("in this process", in_process(shardtop_coordinator::server(coordinator)));
        Ok(Self { stores, client: client.with_deadline(None) })
    }
}

/// A batch with no events, so that the stream knows its labels even if no record has them.
fn introduction(spec: &Spec) -> Kind {
    let names = spec
        .labels
        .iter()
        .map(|name| name.trim())
        .chain(spec.has_ngram_label().then_some(NGRAM_LABEL));
    let batch = Batch {
        label_sets: vec![names.map(|name| (name, "?")).collect()],
        groups: Vec::from_iter(
            (!spec.labels.is_empty() || spec.has_ngram_label())
                .then(|| Group { label_set: 1, ..Group::default() }),
        ),
    };
    Kind::Write(Write { batch: Some(batch), id: None, definition: Some(spec.definition()) })
}
