//! Makes sure that the listed shards are the whole of one cluster, each of them once.
//!
//! Any key may be on any shard, so a shard that is listed twice, left out or back with an empty
//! folder would give wrong counts with no other sign. Each shard keeps the list of members.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use shardtop_core::model::change::Kind;
use shardtop_core::model::{Change, Membership};
use shardtop_core::{Error, Result};
use shardtop_proto::v1 as pb;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Coordinator, Role};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Who a shard said it was.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub shard_id: String,
    cluster: String,
    members_version: u64,
}

impl Identity {
    fn new(shard_id: &str, membership: Option<&Membership>) -> Self {
        let (cluster, members_version) =
            membership.map(|it| (it.cluster.clone(), it.version)).unwrap_or_default();
        Self { shard_id: shard_id.into(), cluster, members_version }
    }

    pub fn signed(&self, header: &pb::ReplyHeader) -> bool {
        (&self.shard_id, &self.cluster, self.members_version)
            == (&header.shard_id, &header.cluster, header.members_version)
    }
}

#[derive(Debug)]
pub struct Roster {
    /// For each link; an error if it did not answer.
    pub shards: Vec<Result<Identity>>,
    /// The addresses of all members, by id.
    pub members: BTreeMap<String, String>,
    /// In front of one shard: the addresses of the rest of its cluster.
    pub out_of_reach: Vec<String>,
}

/// What each link's shard answered.
pub type Roll = Vec<Result<pb::DescribeResponse>>;

pub fn id_of(shard: &pb::DescribeResponse) -> &str {
    shard.status.as_ref().map_or("", |status| &status.id)
}

impl Coordinator {
    pub(crate) async fn call_roll(&self, with_streams: bool) -> Roll {
        join_all(self.links().iter().map(|link| link.describe(with_streams))).await
    }

    /// The roster as last seen, or else a new one.
    pub(crate) async fn roster(&self) -> Result<Arc<Roster>> {
        let known = self.0.roster.lock().clone();
        match known {
            Some(roster) => Ok(roster),
            None => self.renew_roster(None).await,
        }
    }

    /// A roster that is newer than `stale`.
    pub(crate) async fn renew_roster(&self, stale: Option<&Arc<Roster>>) -> Result<Arc<Roster>> {
        let _turn = self.0.calling_roll.lock().await;
        let known = self.0.roster.lock().clone();
        if let Some(newer) =
            known.filter(|known| stale.is_none_or(|stale| !Arc::ptr_eq(known, stale)))
        {
            return Ok(newer);
        }
        self.adopt(&self.call_roll(false).await).await
    }

    /// Keeps the roster, and which shards take writes, up to date for as long as it is polled.
    pub async fn watch_shards(self) {
        let mut last_trouble = Vec::new();
        loop {
            let roll = self.call_roll(false).await;
            let mut trouble: Vec<Error> =
                roll.iter().filter_map(|shard| shard.as_ref().err().cloned()).collect();
            trouble.extend(self.adopt(&roll).await.err());
            trouble
                .iter()
                .filter(|it| !last_trouble.contains(*it))
                .for_each(|error| tracing::warn!("{error}"));
            if trouble.is_empty() && !last_trouble.is_empty() {
                tracing::info!("every shard answers");
            }
            last_trouble = trouble;
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    /// Checks a roll, lets in new shards if all are up, and keeps the outcome for later calls.
    pub(crate) async fn adopt(&self, roll: &Roll) -> Result<Arc<Roster>> {
        let roster = self.check(roll).await.map(Arc::new);
        *self.0.roster.lock() = roster.as_ref().ok().cloned();
        roster
    }

    async fn check(&self, roll: &Roll) -> Result<Roster> {
        let present = self.addresses_by_id(roll)?;
        let newest = self.newest_membership(roll)?;
        let absent =
            newest.iter().flat_map(|it| &it.members).filter(|(id, _)| !present.contains_key(*id));
        let absent: Vec<_> = absent.collect();
        let identify = |stamp: Option<&Membership>| {
            let identity = |it: &pb::DescribeResponse| {
                Identity::new(id_of(it), stamp.or(it.membership.as_ref()))
            };
            roll.iter().map(|shard| shard.as_ref().map(identity).map_err(Error::clone)).collect()
        };
        if self.0.role == Role::Front {
            let out_of_reach = absent.iter().map(|(_, address)| (*address).clone()).collect();
            return Ok(Roster { shards: identify(None), members: present, out_of_reach });
        }
        let silent: Vec<&Error> = roll.iter().filter_map(|shard| shard.as_ref().err()).collect();
        if absent.len() > silent.len() {
            let is_listed_and_silent = |address: &str| {
                self.links()
                    .iter()
                    .zip(roll)
                    .any(|(link, shard)| link.address == address && shard.is_err())
            };
            let (id, address) =
                absent.iter().find(|it| !is_listed_and_silent(it.1)).unwrap_or(&absent[0]);
            return Err(Error::conflict(format!(
                "shard {id}, which joined as {address}, is missing: it is not in the coordinator's list, or \
                 has come back with an empty data folder; bring it back, restore it from a backup, or \
                 accept the loss of its counts with `shardtop forget-shard {id}`"
            )));
        }
        if let Some(&error) = silent.first() {
            // Until a cluster has met once, nothing says who belongs to it.
            let members = newest.ok_or_else(|| error.clone())?.members.clone();
            return Ok(Roster { shards: identify(None), members, out_of_reach: Vec::new() });
        }
        let membership = match newest {
            Some(known) if known.members.len() == present.len() => known.clone(),
            Some(known) => Membership {
                version: known.version + 1,
                members: present,
                cluster: known.cluster.clone(),
            },
            None => {
                // Coordinators that start together arrive at the same id.
                let cluster = format!(
                    "{:016x}",
                    xxh3_64(present.keys().cloned().collect::<String>().as_bytes())
                );
                Membership { cluster, version: 1, members: present }
            }
        };
        self.stamp(roll, &membership).await?;
        Ok(Roster {
            shards: identify(Some(&membership)),
            members: membership.members,
            out_of_reach: Vec::new(),
        })
    }

    fn answering<'a>(
        &'a self,
        roll: &'a Roll,
    ) -> impl Iterator<Item = (&'a crate::Link, &'a pb::DescribeResponse)> {
        self.links().iter().zip(roll).filter_map(|(link, shard)| Some((link, shard.as_ref().ok()?)))
    }

    fn addresses_by_id(&self, roll: &Roll) -> Result<BTreeMap<String, String>> {
        let mut addresses = BTreeMap::new();
        for (link, shard) in self.answering(roll) {
            if let Some(twin) = addresses.insert(id_of(shard).to_owned(), link.address.clone()) {
                return Err(Error::conflict(format!(
                    "{twin} and {} are the same shard, {}, and would be counted twice; list it once",
                    link.address,
                    id_of(shard)
                )));
            }
        }
        Ok(addresses)
    }

    fn newest_membership<'a>(&'a self, roll: &'a Roll) -> Result<Option<&'a Membership>> {
        let stamped = || {
            self.answering(roll)
                .filter_map(|(link, it)| Some((link, id_of(it), it.membership.as_ref()?)))
        };
        let Some((newest_link, _, newest)) = stamped().max_by_key(|(.., it)| it.version) else {
            return Ok(None);
        };
        for (link, id, membership) in stamped() {
            let address = &link.address;
            let is_rival = membership.version == newest.version
                && !membership.members.keys().eq(newest.members.keys());
            if membership.cluster != newest.cluster || is_rival {
                return Err(Error::conflict(format!(
                    "shards {address} and {} belong to different clusters; list the shards of one",
                    newest_link.address
                )));
            }
            if !newest.members.contains_key(id) {
                return Err(Error::conflict(format!(
                    "shard {address} ({id}) was given up as lost; take it off the list, or start it with an empty folder"
                )));
            }
        }
        Ok(Some(newest))
    }

    /// Tells each shard that does not know it yet. A newcomer is given the streams' settings first.
    async fn stamp(&self, roll: &Roll, membership: &Membership) -> Result<()> {
        let version = |shard: &pb::DescribeResponse| shard.membership.as_ref().map(|it| it.version);
        if self.answering(roll).any(|(_, shard)| version(shard).is_none()) {
            self.share_settings().await?;
        }
        let behind =
            self.answering(roll).filter(|(_, shard)| version(shard) < Some(membership.version));
        let join = Change::new("", Kind::Join(membership.clone()));
        try_join_all(behind.map(|(link, shard)| link.apply(id_of(shard), join.clone())))
            .await
            .map(drop)
    }

    pub async fn forget_shard(
        &self,
        request: pb::ForgetShardRequest,
    ) -> Result<pb::StatusResponse> {
        let (roll, id) = (self.call_roll(false).await, request.shard_id);
        if self.0.role == Role::Front {
            return Err(Error::conflict("a shard cannot change its cluster; ask a coordinator"));
        }
        if let Some(error) = roll.iter().find_map(|shard| shard.as_ref().err()) {
            return Err(error
                .clone()
                .at("every listed shard must be up; take the lost one off the list"));
        }
        if let Some(address) = self.addresses_by_id(&roll)?.get(&id) {
            return Err(Error::conflict(format!(
                "shard {id} is not lost: it answers at {address}"
            )));
        }
        let mut membership = self.newest_membership(&roll)?.cloned().unwrap_or_default();
        if membership.members.remove(&id).is_none() {
            return Err(Error::invalid(format!("the cluster has no shard with the id {id:?}")));
        }
        membership.version += 1;
        // Newcomers are let in by the next roll call, once no member is missing.
        let members = self
            .answering(&roll)
            .filter(|(_, shard)| membership.members.contains_key(id_of(shard)));
        let join = Change::new("", Kind::Join(membership.clone()));
        try_join_all(members.map(|(link, shard)| link.apply(id_of(shard), join.clone()))).await?;
        Ok(self.status().await)
    }
}
