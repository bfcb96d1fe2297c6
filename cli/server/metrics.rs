//! Prometheus metrics: the calls that this server took, and the state of its shards.

use std::time::Duration;

use axum::response::IntoResponse;
use jiff::tz::TimeZone;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use shardtop_proto::v1 as pb;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    calls: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            calls: Family::default(),
            seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(1e-4, 3.0, 13))
            }),
        }
    }
}

type Reading = fn(&pb::ShardStatus) -> u64;

const GAUGES: [(&str, &str, Reading); 8] = [
    ("lag_messages", "How much of its log a replica has yet to apply", |it| it.lag()),
    ("up", "Whether the shard answers", |it| it.up.into()),
    ("writable", "Whether the shard takes writes", |it| it.error.is_none().into()),
    ("weight", "The weight of all streams in the shard", |it| it.total),
    ("last_write_timestamp_seconds", "When the shard's last batch arrived", |it| {
        shardtop_core::time::parse(it.last_write(), &TimeZone::UTC).map_or(0, i64::unsigned_abs)
    }),
    ("table_bytes", "The memory of the shard's live tables", |it| it.table_bytes),
    ("segments", "The number of the shard's segments", |it| it.segments),
    ("segment_bytes", "The size of the shard's segments", |it| it.segment_bytes),
];

impl Metrics {
    pub fn record(&self, call: &str, code: String, time: Duration) {
        self.calls.get_or_create(&[("call", call.into()), ("code", code)]).inc();
        self.seconds.get_or_create(&[("call", call.into())]).observe(time.as_secs_f64());
    }

    pub fn render(&self, status: &pb::StatusResponse) -> impl IntoResponse + use<> {
        let mut registry = Registry::with_prefix("shardtop");
        registry.register("calls", "Calls, by their gRPC code or HTTP status", self.calls.clone());
        registry.register(
            "call_duration_seconds",
            "The time until a call's answer began",
            self.seconds.clone(),
        );
        for (name, help, read) in GAUGES {
            let gauges = Family::<Labels<1>, Gauge>::default();
            for shard in
                status.shards.iter().filter(|shard| shard.up || ["up", "writable"].contains(&name))
            {
                gauges
                    .get_or_create(&[("shard", shard.shard.clone())])
                    .set(read(shard).try_into().unwrap_or(i64::MAX));
            }
            registry.register(format!("shard_{name}"), help, gauges);
        }
        let mut text = String::new();
        // A string takes every write.
        _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    }
}
