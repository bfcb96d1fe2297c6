//! Which counts a question is about.

use shardtop_core::filter::{Condition, KeyFilter};
use shardtop_core::{Labels, Window};

#[derive(Debug, Clone)]
pub struct Selection {
    pub stream: String,
    pub window: Window,
    /// Conditions on labels; all must hold.
    pub conditions: Vec<Condition>,
    pub keys: KeyFilter,
    /// The time of asking, from which retention is measured. The coordinator fixes it for all
    /// shards.
    pub now: i64,
}

impl Selection {
    /// Everything that the stream holds.
    pub fn all(stream: &str) -> Self {
        Self {
            stream: stream.into(),
            window: Window::ALL,
            conditions: Vec::new(),
            keys: KeyFilter::default(),
            now: shardtop_core::time::now(),
        }
    }

    pub fn admits(&self, labels: &Labels) -> bool {
        self.conditions
            .iter()
            .all(|condition| condition.holds_for_label(labels.get(&condition.name)))
    }
}
