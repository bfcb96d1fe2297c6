//! A limit on how much goes on at once. What is over it waits briefly, and is then refused.

use std::sync::Arc;
use std::time::Duration;

use shardtop_core::{Error, ErrorKind, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Long enough for a burst to drain. Under lasting overload, waiting longer helps nobody.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Gate {
    what: &'static str,
    size: u32,
    room: Arc<Semaphore>,
    queue: Arc<Semaphore>,
}

/// Holds its share of a gate until it is dropped.
pub type Pass = OwnedSemaphorePermit;

impl Gate {
    pub fn new(what: &'static str, size: usize, most_waiting: usize) -> Self {
        let size = size.clamp(1, 1 << 30);
        Self {
            what,
            size: size as u32,
            room: Semaphore::new(size).into(),
            queue: Semaphore::new(most_waiting).into(),
        }
    }

    /// What needs more than the whole gate goes through it alone.
    pub async fn enter(&self, amount: usize) -> Result<Pass> {
        let amount = amount.min(self.size as usize) as u32;
        if let Ok(pass) = self.room.clone().try_acquire_many_owned(amount) {
            return Ok(pass);
        }
        let overloaded = || {
            Error::new(
                ErrorKind::Overloaded,
                format!("the server is at its limit of {}; try again later", self.what),
            )
        };
        let _place = self.queue.try_acquire().map_err(|_| overloaded())?;
        let pass =
            tokio::time::timeout(LONGEST_WAIT, self.room.clone().acquire_many_owned(amount)).await;
        pass.ok().and_then(Result::ok).ok_or_else(overloaded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_excess_waits_its_turn_and_then_is_refused() {
        let gate = Gate::new("calls", 10, 1);
        let everything = gate.enter(1000).await.unwrap();
        let start = tokio::time::Instant::now();
        let refused_after = async || (gate.enter(1).await.unwrap_err().kind, start.elapsed());
        let refusals = tokio::join!(refused_after(), refused_after());
        assert_eq!(
            refusals,
            ((ErrorKind::Overloaded, LONGEST_WAIT), (ErrorKind::Overloaded, Duration::ZERO))
        );
        assert!(tokio::join!(gate.enter(6), async { drop(everything) }).0.is_ok());
    }
}
