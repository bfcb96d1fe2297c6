//! Work that reads the disk or takes long, kept off the threads that serve connections.

use futures::future::{Either, select};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use shardtop_core::{Error, Result};
use tracing::Instrument;

/// Runs the work on a thread of its own. If the caller leaves, the work ends where it next yields.
pub async fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (_caller, left) = tokio::sync::oneshot::channel::<()>();
    let work = work.in_current_span();
    let thread = tokio::task::spawn_blocking(move || {
        match pollster::block_on(select(left, std::pin::pin!(work))) {
            Either::Left(_) => Err(Error::internal("the caller has left")),
            Either::Right((outcome, _)) => outcome,
        }
    });
    thread.await.map_err(|cause| Error::internal(format!("the shard failed: {cause}")))?
}

/// Starts the work here, and moves it to a thread of its own if it pauses, as it does before reading
/// the disk or scanning. Most calls are answered from memory sooner than a thread is woken.
pub async fn unless_quick<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let mut work = Box::pin(work);
    match work.as_mut().now_or_never() {
        Some(outcome) => outcome,
        None => run(work).await,
    }
}

/// Takes each item by [`run`], so that no thread is held while a slow reader catches up.
pub fn stream<T: Send + 'static>(
    items: BoxStream<'static, Result<T>>,
) -> BoxStream<'static, Result<T>> {
    let next = |mut items: BoxStream<'static, Result<T>>| {
        run(async { Ok(items.next().await.transpose()?.map(|item| (item, items))) })
    };
    futures::stream::try_unfold(items, next).boxed()
}
