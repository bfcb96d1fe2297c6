use std::net::SocketAddr;
use std::time::Duration;

use rand::prelude::*;
use rand_distr::Zipf;
use shardtop_client::{Client, Labels, Writer};
use shardtop_core::time::{self, HOUR, MINUTE};
use shardtop_core::{Error, Result};
use shardtop_proto::transport::in_process;

use crate::server::{self, ServerArgs};
use crate::{Ending, output};

pub const EXAMPLES: &str = "\
The traffic is generated: searches in three regions, in which one topic is rising. The counts are
kept in a temporary folder, which goes when you stop the demo with Ctrl-C.

Examples:
  shardtop demo";

const STREAM: &str = "searches";
const SHARDS: usize = 5;
const REGIONS: [&str; 3] = ["americas", "asia", "europe"];
const SUBJECTS: [&str; 24] = [
    "weather", "football", "pasta", "train", "guitar", "tomato", "bicycle", "chess", "coffee",
    "museum", "garden", "laptop", "yoga", "bread", "hiking", "camera", "piano", "river", "volcano",
    "puppy", "cinema", "tennis", "island", "library",
];
const ASPECTS: [&str; 12] = [
    "today",
    "near me",
    "for beginners",
    "tips",
    "prices",
    "news",
    "history",
    "reviews",
    "map",
    "course",
    "photos",
    "facts",
];
const RISING: [&str; 2] = ["solar eclipse", "eclipse glasses"];
const EVENTS_A_SECOND: i64 = 40;

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411")]
    listen: SocketAddr,
}

pub fn run(args: Args) -> Result<Ending> {
    let folder = tempfile::tempdir()
        .map_err(|cause| Error::io("make a folder in", &std::env::temp_dir(), cause))?;
    ServerArgs::at(args.listen).run(server::PORT, async |url| {
        let node = super::serve::node(folder.path(), SHARDS, 256 << 20)?;
        let client = Client::over("demo", in_process(shardtop_coordinator::server(node.coordinator.clone())));
        let mut feed = Feed { writer: client.writer(STREAM).await?, random: StdRng::seed_from_u64(1), start: time::now() };
        for minute in (feed.start - 3 * HOUR..feed.start).step_by(MINUTE as usize) {
            feed.send(minute, MINUTE).await?;
        }
        tokio::spawn(async move {
            while feed.send(time::now(), 1).await.is_ok() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        output::note(format_args!("open {url}/?stream={STREAM}&last=1h, or try `shardtop trending --stream {STREAM} --last 15m`"));
        Ok(node)
    })
}

struct Feed {
    writer: Writer,
    random: StdRng,
    start: i64,
}

impl Feed {
    /// Each batch goes to one shard and has passing crazes of its own, which one round can miss.
    async fn send(&mut self, from: i64, seconds: i64) -> Result<()> {
        let queries = SUBJECTS.len() * ASPECTS.len();
        let ranks = Zipf::new(queries as f64, 0.7).expect("the numbers are in range");
        let crazes = [0; 8].map(|_| self.random.random_range(0..queries));
        let rising_share = 0.08 / (1.0 + ((self.start - 15 * MINUTE - from) as f64 / 400.0).exp());
        let regions = REGIONS.map(|region| Labels::from_iter([("region", region)]));
        for _ in 0..seconds * EVENTS_A_SECOND {
            let rank = if self.random.random_bool(0.1) {
                crazes[self.random.random_range(0..8)]
            } else {
                ranks.sample(&mut self.random) as usize - 1
            };
            let key = match self.random.random_bool(rising_share) {
                true => RISING[usize::from(self.random.random_bool(0.3))].into(),
                false => format!(
                    "{} {}",
                    SUBJECTS[rank % SUBJECTS.len()],
                    ASPECTS[(rank + rank / SUBJECTS.len()) % ASPECTS.len()]
                ),
            };
            let (time, region) = (
                from + self.random.random_range(0..seconds),
                self.random.random_range(0..REGIONS.len()),
            );
            self.writer.add_event(&key, 1, Some(time), &regions[region]).await?;
        }
        self.writer.flush().await.map(drop)
    }
}
