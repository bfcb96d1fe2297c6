//! The error that every layer shares, so that a cause keeps its kind from the disk to the caller.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::time::Window;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a caller acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or the input is wrong. Nothing was changed.
    Invalid,
    /// The stream does not exist.
    NotFound,
    /// The request is well formed, but would take a stream past a limit. Nothing was changed.
    Limit,
    /// The name of a stream, a job or a write already stands for something else.
    Taken,
    /// The shards contradict each other, or another process holds what is needed.
    Conflict,
    /// A server cannot be reached or cannot write. A write may or may not have been counted.
    Unavailable,
    /// The deadline passed. A write may or may not have been counted.
    Timeout,
    /// A server shed the request. Nothing was changed; try again later.
    Overloaded,
    /// The token is missing or wrong.
    Unauthenticated,
    /// The token does not allow this call.
    Forbidden,
    /// Stored data fails its checksum.
    Damaged,
    /// The data moved under the query, which must start again with this window.
    Restart(Window),
    /// Any other failure.
    Internal,
}

/// One sentence with the cause, the place and the way out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn taken(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Taken, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    pub fn unknown_stream(name: &str) -> Self {
        let message =
            format!("there is no stream {name:?}; `shardtop stream list` shows those that exist");
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        Self::internal(format!("cannot {action} {}: {cause}", path.display()))
    }

    pub fn damaged(path: &Path, cause: impl Display) -> Self {
        let message =
            format!("{} is damaged ({cause}); restore the shard from a backup", path.display());
        Self::new(ErrorKind::Damaged, message)
    }

    /// Puts the place in front of the cause.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        Self { kind: self.kind, message: format!("{place}: {}", self.message) }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Timeout | ErrorKind::Overloaded)
    }
}

/// The start of a user's text, quoted and escaped, to show in a message.
pub fn excerpt(text: impl AsRef<[u8]>) -> String {
    const SHOWN_BYTES: usize = 80;
    let text = text.as_ref();
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    format!("{shown:?}{}", if text.len() > SHOWN_BYTES { "..." } else { "" })
}
