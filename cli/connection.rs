//! The flags that say which server to ask.

use std::time::Duration;

use shardtop_client::Client;
use shardtop_core::{Result, time};

use crate::RUNTIME;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Server")]
pub struct ConnectionArgs {
    /// A coordinator, or one shard
    #[arg(
        long,
        env = "SHARDTOP_SERVER",
        value_name = "URL",
        default_value = "http://127.0.0.1:7411",
        global = true
    )]
    server: String,
    /// How long one call may take
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_duration, global = true)]
    timeout: Duration,
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    match text.parse::<jiff::SignedDuration>().ok().and_then(|it| it.try_into().ok()) {
        Some(duration) => Ok(duration),
        None => {
            time::parse_duration(text).map(|seconds| Duration::from_secs(seconds.unsigned_abs()))
        }
    }
}

impl ConnectionArgs {
    pub fn client(&self) -> Result<Client> {
        let _runtime = RUNTIME.enter();
        Ok(Client::new(&self.server)?.with_deadline(self.timeout))
    }
}
