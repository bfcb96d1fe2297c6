//! Bearer tokens.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use shardtop_core::{Error, ErrorKind, Result};
use subtle::ConstantTimeEq;

use super::{Access, Policy, is_grpc, refuse};

/// Has no `Debug`, so that it cannot end up in a log.
pub struct Tokens {
    read: Option<String>,
    write: Option<String>,
}

impl Tokens {
    /// None if there is neither.
    pub fn new(read: Option<String>, write: Option<String>) -> Result<Option<Self>> {
        match (&read, &write) {
            (None, None) => Ok(None),
            _ if read == write => Err(Error::invalid(
                "the read token is the same as the write token, and would allow writes",
            )),
            _ => Ok(Some(Self { read, write })),
        }
    }

    fn allow(&self, request: &Request) -> Result<()> {
        let header = request
            .headers()
            .get("authorization")
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let is = |token: &Option<String>| {
            token.as_ref().zip(given).is_some_and(|(a, b)| a.as_bytes().ct_eq(b.as_bytes()).into())
        };
        match (Access::of(request), is(&self.read), is(&self.write)) {
            (Access::Open, ..) | (.., true) => Ok(()),
            (Access::Write, true, _) => Err(Error::new(
                ErrorKind::Forbidden,
                "the token allows questions only; this call needs the write token",
            )),
            (_, true, _) => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Unauthenticated,
                "the token is missing or wrong; set SHARDTOP_TOKEN, or send `authorization: Bearer TOKEN`",
            )),
        }
    }
}

pub async fn check(State(policy): State<Arc<Policy>>, request: Request, next: Next) -> Response {
    match policy.tokens.as_ref().map_or(Ok(()), |tokens| tokens.allow(&request)) {
        Ok(()) => next.run(request).await,
        Err(error) => refuse(is_grpc(&request), error),
    }
}
