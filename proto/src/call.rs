//! What a call carries down to the calls that it makes: its deadline and its trace id.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use tokio::time::Instant;

pub const TRACE_HEADER: &str = "x-trace-id";
const TIMEOUT_HEADER: &str = "grpc-timeout";

tokio::task_local!(static CURRENT: Call);

#[derive(Debug, Clone)]
pub struct Call {
    pub trace_id: HeaderValue,
    pub deadline: Option<Instant>,
}

impl Call {
    /// Takes the trace id from `x-trace-id` or from W3C's `traceparent`, or else makes one.
    pub fn from_headers(headers: &HeaderMap) -> Self {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let given = text(TRACE_HEADER).or_else(|| text("traceparent")?.split('-').nth(1));
        let is_plain = |id: &&str| {
            id.len() <= 64 && id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        let trace_id = given
            .filter(is_plain)
            .map_or_else(|| format!("{:032x}", rand::random::<u128>()), String::from);
        let deadline = text(TIMEOUT_HEADER)
            .and_then(parse_timeout)
            .and_then(|it| Instant::now().checked_add(it));
        Self { trace_id: trace_id.try_into().expect("the id is plain ASCII"), deadline }
    }

    pub async fn run<T>(self, work: impl Future<Output = T>) -> T {
        CURRENT.scope(self, work).await
    }
}

/// Of the call that is being served, if it has a deadline.
pub fn time_left() -> Option<Duration> {
    CURRENT.try_with(|call| call.deadline).ok()?.map(|deadline| deadline - Instant::now())
}

/// Adds the trace id and the deadline of the call that is being served to one that it makes.
pub fn pass_on(headers: &mut HeaderMap) {
    _ = CURRENT.try_with(|call| headers.insert(TRACE_HEADER, call.trace_id.clone()));
    let timeout = time_left().map(|left| format!("{}m", left.as_millis().min(99_999_999)));
    headers.extend(
        timeout
            .and_then(|it| it.try_into().ok())
            .map(|it| (http::HeaderName::from_static(TIMEOUT_HEADER), it)),
    );
}

/// At most eight digits and a unit, as gRPC's specification has it.
fn parse_timeout(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

/// A number above every one that this process has taken before.
pub fn ticket() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::SeqCst)
}
