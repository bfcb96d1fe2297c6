//! The flags of replicated clusters.

use std::path::PathBuf;

use shardtop_core::Result;
use shardtop_replication::Broker;

use crate::connection::read_token;

#[derive(clap::Args)]
#[command(next_help_heading = "Replicas")]
pub struct NatsArgs {
    /// A NATS node with JetStream, to hold the replicated log; repeat it, or separate them by commas
    #[arg(long, env = "SHARDTOP_NATS", value_name = "URL", value_delimiter = ',')]
    nats: Vec<String>,
    /// How many copies JetStream keeps of a new log
    #[arg(long, env = "SHARDTOP_NATS_COPIES", value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=5))]
    nats_copies: u8,
    /// A file that holds the token of the NATS nodes
    #[arg(long, env = "SHARDTOP_NATS_TOKEN_FILE", value_name = "FILE")]
    nats_token_file: Option<PathBuf>,
    /// The certificate to trust for tls:// nodes, in PEM [default: the system's]
    #[arg(long, env = "SHARDTOP_NATS_CA", value_name = "FILE")]
    nats_ca: Option<PathBuf>,
}

impl NatsArgs {
    /// None without `--nats`.
    pub async fn connect(&self) -> Result<Option<Broker>> {
        if self.nats.is_empty() {
            return Ok(None);
        }
        let token = read_token(&None, &self.nats_token_file)?;
        Broker::connect(&self.nats, token, self.nats_ca.clone(), self.nats_copies.into())
            .await
            .map(Some)
    }
}
