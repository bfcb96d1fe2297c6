//! The one table between errors, gRPC codes and HTTP statuses.

use std::error::Error as _;

use http::StatusCode as Http;
use shardtop_core::{Error, ErrorKind, Window};
use tonic::{Code, Status};

const WINDOW_HEADER: &str = "shardtop-window";

const CODES: [(ErrorKind, Code, Http); 11] = [
    (ErrorKind::Invalid, Code::InvalidArgument, Http::BAD_REQUEST),
    (ErrorKind::NotFound, Code::NotFound, Http::NOT_FOUND),
    (ErrorKind::Limit, Code::OutOfRange, Http::UNPROCESSABLE_ENTITY),
    (ErrorKind::Taken, Code::AlreadyExists, Http::CONFLICT),
    (ErrorKind::Conflict, Code::FailedPrecondition, Http::CONFLICT),
    (ErrorKind::Unavailable, Code::Unavailable, Http::SERVICE_UNAVAILABLE),
    (ErrorKind::Timeout, Code::DeadlineExceeded, Http::GATEWAY_TIMEOUT),
    (ErrorKind::Overloaded, Code::ResourceExhausted, Http::TOO_MANY_REQUESTS),
    (ErrorKind::Unauthenticated, Code::Unauthenticated, Http::UNAUTHORIZED),
    (ErrorKind::Forbidden, Code::PermissionDenied, Http::FORBIDDEN),
    (ErrorKind::Damaged, Code::DataLoss, Http::INTERNAL_SERVER_ERROR),
];

pub fn codes(kind: ErrorKind) -> (Code, Http) {
    let row = CODES.iter().find(|row| row.0 == kind);
    row.map_or((Code::Internal, Http::INTERNAL_SERVER_ERROR), |row| (row.1, row.2))
}

pub fn to_status(error: Error) -> Status {
    let ErrorKind::Restart(Window { from, to }) = error.kind else {
        return Status::new(codes(error.kind).0, error.message);
    };
    let mut status = Status::aborted(error.message);
    if let Ok(window) = format!("{from},{to}").parse() {
        status.metadata_mut().insert(WINDOW_HEADER, window);
    }
    status
}

/// A status that the connection made, not the server, says that the server is unavailable.
pub fn to_error(status: Status) -> Error {
    if let Some(cause) = std::iter::successors(status.source(), |&cause| cause.source()).last() {
        return match cause.is::<tonic::TimeoutExpired>() {
            true => timed_out(),
            false => Error::new(ErrorKind::Unavailable, format!("no answer ({cause})")),
        };
    }
    let window = status.metadata().get(WINDOW_HEADER).and_then(|window| {
        let (from, to) = window.to_str().ok()?.split_once(',')?;
        Some(Window { from: from.parse().ok()?, to: to.parse().ok()? })
    });
    let kind = match (window, status.code()) {
        (Some(window), _) => ErrorKind::Restart(window),
        // This is how tonic's server reports a deadline.
        (_, Code::Cancelled) => return timed_out(),
        (_, code) => {
            CODES.iter().find(|row| row.1 == code).map_or(ErrorKind::Internal, |row| row.0)
        }
    };
    match status.code() {
        Code::Unimplemented => {
            Error::new(kind, "the server does not know this call; is it the right address?")
        }
        _ => Error::new(kind, status.message()),
    }
}

pub fn is_from_the_connection(status: &Status) -> bool {
    status.source().is_some()
}

pub fn timed_out() -> Error {
    Error::new(ErrorKind::Timeout, "no answer before the deadline")
}

/// Turns a handler's result into tonic's.
pub fn respond<T>(result: Result<T, Error>) -> Result<tonic::Response<T>, Status> {
    result.map(tonic::Response::new).map_err(to_status)
}
