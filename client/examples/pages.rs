//! Writes page views to a running server, and asks for the top three.
//!
//! ```text
//! shardtop serve &
//! cargo run -p shardtop-client --example pages [URL]
//! ```

use std::time::Duration;

use shardtop_client::v1::{Scope, TopRequest};
use shardtop_client::{Client, Error};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let url = std::env::args().nth(1).unwrap_or("http://127.0.0.1:7411".into());
    let client = Client::new(&url)?.with_deadline(Duration::from_secs(10));

    let mut writer = client.writer("pages").await?;
    for view in 1..=100_000u32 {
        writer.add(&format!("/page/{}", view.trailing_zeros()), 1).await?;
    }
    println!("counted {} views", writer.flush().await?.weight);

    let request = TopRequest { scope: Some(Scope::of("pages")), k: Some(3), ..Default::default() };
    let answer = client.top(request).await?;
    for bucket in &answer.buckets {
        println!("{:>8}  {}", bucket.doc_count, bucket.key);
    }
    println!("exact: {}", answer.exact);
    Ok(())
}
