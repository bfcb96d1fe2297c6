//! The flags that say which server to ask.

use std::path::PathBuf;
use std::time::Duration;

use shardtop_client::{Client, Credentials};
use shardtop_core::{Error, Result, time};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Server")]
pub struct ConnectionArgs {
    /// A coordinator or one shard, or several coordinators separated by commas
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
    /// The server's read or write token; the variable keeps it out of `ps`
    #[arg(long, env = "SHARDTOP_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// A file that holds it
    #[arg(long, env = "SHARDTOP_TOKEN_FILE", value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// The certificate to trust for https://, in PEM [default: the system's]
    #[arg(long, env = "SHARDTOP_TLS_CA", value_name = "FILE", global = true)]
    tls_ca: Option<PathBuf>,
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    match text.parse::<jiff::SignedDuration>().ok().and_then(|it| it.try_into().ok()) {
        Some(duration) => Ok(duration),
        None => {
            time::parse_duration(text).map(|seconds| Duration::from_secs(seconds.unsigned_abs()))
        }
    }
}

fn read(path: &PathBuf) -> Result<String> {
    std::fs::read_to_string(path)
        .map_err(|cause| Error::invalid(format!("cannot read {}: {cause}", path.display())))
}

pub fn read_token(token: &Option<String>, file: &Option<PathBuf>) -> Result<Option<String>> {
    let Some(token) = token.clone().map(Ok).or_else(|| file.as_ref().map(read)).transpose()? else {
        return Ok(None);
    };
    let token = token.trim_start_matches('\u{feff}').trim();
    match !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(Some(token.into())),
        false => Err(Error::invalid(
            "a token is one word of printable ASCII, and not empty; `shardtop secrets` makes some",
        )),
    }
}

pub fn credentials(token: Option<String>, tls_ca: &Option<PathBuf>) -> Result<Credentials> {
    Ok(Credentials {
        token,
        authority: tls_ca.as_ref().map(read).transpose()?.map(String::into_bytes),
    })
}

impl ConnectionArgs {
    pub fn client(&self) -> Result<Client> {
        let _runtime = crate::enter_runtime();
        let credentials = credentials(read_token(&self.token, &self.token_file)?, &self.tls_ca)?;
        Ok(Client::with_credentials(&self.server, &credentials)?.with_deadline(self.timeout))
    }
}
