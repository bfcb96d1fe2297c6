mod ledger;
mod traffic;

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use shardtop_client::Client;
use shardtop_core::{Error, Result, limits};
use shardtop_proto::v1 as pb;

use self::traffic::{Calls, Traffic};
use crate::Ending;
use crate::connection::{ConnectionArgs, parse_duration};
use crate::output::{Cell, OutputArgs, Table};

pub const EXAMPLES: &str = "\
Calls go out on a schedule, whether or not earlier ones have been answered, and latency runs from
the scheduled time. Every answer is checked against what had been acknowledged and attempted, and
at the end every count is. A wrong one gives exit status 1.

Examples:
  shardtop load --duration 30s --rate 1000000 --query-rate 100
  shardtop load --clients 256 --batch 1 --rate 20000 --zipf 0";

#[derive(clap::Args)]
pub struct Args {
    /// How long to send
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    duration: Duration,
    /// Events a second, from all clients together; 0 for as many as are taken
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    rate: u64,
    /// Top-k questions a second
    #[arg(long, value_name = "N", default_value_t = 20)]
    query_rate: u64,
    /// Writers, each with a connection of its own
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=4096))]
    clients: u32,
    /// Events in a write
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    batch: u32,
    /// How many different keys to draw from
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    keys: u32,
    /// The exponent of Zipf's law; 0 for uniform traffic
    #[arg(long, value_name = "S", default_value_t = 1.1)]
    zipf: f64,
    /// How many keys each question asks for
    #[arg(short, value_name = "N", default_value_t = 100)]
    k: u64,
    /// The same seed gives the same events
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// An empty stream to use and keep [default: a new one, deleted after a good run]
    #[arg(long, short, value_name = "NAME")]
    stream: Option<String>,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(serde::Serialize)]
struct Report {
    events_per_second: u64,
    writes: Calls,
    queries: Calls,
    /// Answers outside their bounds, and keys whose final count is not what was acknowledged.
    wrong: u64,
}

pub fn run(args: Args) -> Result<Ending> {
    limits::check_size("k", args.k)?;
    let report = crate::runtime(crate::cores()).block_on(drive(&args))?;
    args.output.show(&report, |_| table(&report))?;
    match report.wrong {
        0 => Ok(Ending::Whole),
        wrong => Err(Error::internal(format!(
            "{wrong} answers or counts were wrong; the stream is kept"
        ))),
    }
}

async fn drive(args: &Args) -> Result<Report> {
    let stream =
        args.stream.clone().unwrap_or_else(|| format!("load-{:08x}", rand::random::<u32>()));
    let client = args.connection.client()?;
    let prepared =
        client.prepare(pb::PrepareRequest { stream: stream.clone(), ..Default::default() }).await?;
    let question = pb::TopRequest {
        scope: Some(pb::Scope::of(&stream)),
        k: Some(args.k),
        ..Default::default()
    };
    if client.top(question.clone()).await?.total > 0 {
        return Err(Error::taken(format!(
            "stream {stream:?} has counts already, which could not be checked; name a new one"
        )));
    }
    let writers: Vec<Client> =
        (0..args.clients).map(|_| args.connection.client()).collect::<Result<_>>()?;
    let traffic = Arc::new(Traffic::new(args, &stream, prepared.shard_ids)?);
    let seconds = traffic.run(writers, client.clone(), question).await?;

    let request = pb::ExportRequest { scope: Some(pb::Scope::of(&stream)), min_count: 1 };
    let check = || async {
        Ok(traffic.ledger.count_wrong_keys(
            &client.export(request.clone()).await?.try_collect::<Vec<_>>().await?,
        ))
    };
    let wrong = traffic.ledger.wrong_answers() + client.retrying(check, |_| ()).await?;
    if args.stream.is_none() && wrong == 0 {
        client
            .retrying(
                || client.delete_stream(pb::DeleteStreamRequest { name: stream.clone() }),
                |_| (),
            )
            .await?;
    }
    let [writes, queries] = traffic.calls();
    Ok(Report {
        events_per_second: ((writes.answered * u64::from(args.batch)) as f64 / seconds) as u64,
        writes,
        queries,
        wrong,
    })
}

fn table(report: &Report) -> Table {
    let row = |(name, calls): (&str, &Calls)| {
        let times = [calls.p50_ms, calls.p90_ms, calls.p99_ms, calls.max_ms]
            .map(|it| Cell::Number(format!("{it:.2}")));
        let counts = [calls.answered, calls.refused, calls.failed, calls.not_sent].map(Cell::Count);
        [Cell::text(name)].into_iter().chain(counts).chain(times).collect()
    };
    let verdict =
        if report.wrong == 0 { "every answer and every count is right" } else { "some are wrong" };
    Table {
        rows: [("writes", &report.writes), ("queries", &report.queries)].map(row).into(),
        footer: vec![format!(
            "{} events a second · {verdict}",
            crate::output::grouped(report.events_per_second)
        )],
        ..Table::new([
            "calls", "answered", "refused", "failed", "not_sent", "p50_ms", "p90_ms", "p99_ms",
            "max_ms",
        ])
    }
}
