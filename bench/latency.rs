//! Times exact top-k calls through the Rust client, and prints the figures as JSON.

use std::time::Instant;

use clap::Parser;
use shardtop_client::v1::{Event, Scope, TopRequest, WriteRequest};
use shardtop_client::{Client, Error};

#[derive(Parser)]
struct Args {
    server: String,
    stream: String,
    #[arg(short, default_value_t = 100)]
    k: u64,
    #[arg(long, default_value_t = 200)]
    calls: usize,
    #[arg(long, default_value = "")]
    from: String,
    #[arg(long, default_value = "")]
    to: String,
    #[arg(long = "where")]
    conditions: Vec<String>,
    /// Write one event before each call
    #[arg(long)]
    after_write: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let Args { server, stream, k, calls, from, to, conditions, after_write } = Args::parse();
    let client = Client::new(&server)?;
    client.status(Default::default()).await?;
    let scope = Some(Scope { from, to, r#where: conditions, ..Scope::of(&stream) });
    let request = TopRequest { scope, k: Some(k), ..Default::default() };
    let (mut times, mut answer) = (Vec::new(), None);
    for call in 0..calls {
        if after_write {
            let events =
                vec![Event { key: format!("written before call {call}"), ..Default::default() }];
            client
                .write(WriteRequest { stream: stream.clone(), events, ..Default::default() })
                .await?;
        }
        let start = Instant::now();
        answer = Some(client.top(request.clone()).await?);
        times.push(start.elapsed().as_secs_f64() * 1000.0);
    }
    let first = times[0];
    times.sort_by(f64::total_cmp);
    println!(
        "{}",
        serde_json::json!({"first_ms": first, "p50_ms": times[calls / 2], "answer": answer})
    );
    Ok(())
}
