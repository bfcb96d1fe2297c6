//! The rounds, against brute force, known hard cases and OpenSearch's recorded responses.
#![allow(clippy::unwrap_used)]

mod cases;
mod oracle;
mod properties;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::executor::block_on;
use shardtop_core::Counts;
use shardtop_query::{SharedTable, Source, TableSource, TopAnswer, TopQuestion, Union};

type Shard = BTreeMap<String, u64>;

fn table(shard: &Shard) -> SharedTable {
    let table = SharedTable::default();
    table.write().add_counts(&shard.iter().map(|(key, &count)| (key, count)).collect::<Counts>());
    table
}

fn source(table: SharedTable) -> Arc<dyn Source> {
    Arc::new(TableSource { table, filter: Default::default() })
}

fn union(shards: &[Shard]) -> Union {
    shards.iter().map(table).map(source).collect()
}

fn ask(sources: &Union, question: TopQuestion) -> TopAnswer {
    block_on(shardtop_query::top(sources, &question)).unwrap()
}

fn entries(answer: &TopAnswer) -> Vec<(String, u64)> {
    answer
        .buckets
        .iter()
        .map(|it| (String::from_utf8(it.key.clone()).unwrap(), it.doc_count))
        .collect()
}
