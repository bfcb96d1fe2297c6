//! Replicas, with NATS JetStream as the replicated log and no protocol of our own.
//!
//! A coordinator sees the replicas of a shard as one [`ReplicaSet`], which publishes changes to the
//! shard's partition. Each replica's [`Follower`] applies that partition to its store, in order.

mod follower;
mod partition;
mod replica_set;
mod upkeep;

pub use follower::Follower;
pub use partition::{Broker, Partition};
pub use replica_set::ReplicaSet;
