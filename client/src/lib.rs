//! The Rust client of shardtop.
//!
//! ```no_run
//! # async fn example() -> Result<(), shardtop_client::Error> {
//! use shardtop_client::Client;
//! use shardtop_client::v1::{Scope, TopRequest};
//!
//! let client = Client::new("http://127.0.0.1:7411")?;
//! let mut writer = client.writer("pages").await?;
//! writer.add("/home", 1).await?;
//! writer.flush().await?;
//!
//! let request = TopRequest { scope: Some(Scope::of("pages")), k: Some(3), ..Default::default() };
//! for bucket in client.top(request).await?.buckets {
//!     println!("{} {}", bucket.doc_count, bucket.key);
//! }
//! # Ok(()) }
//! ```

mod client;
mod sender;
mod writer;

pub use client::Client;
pub use sender::{BatchSender, Sent, Slot};
pub use shardtop_core::{Error, ErrorKind, Labels, Result};
pub use shardtop_proto::transport::Credentials;
pub use shardtop_proto::v1;
pub use writer::Writer;
