//! Passing writes on to a shard. A batch that may come again always goes to the same one.

use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use jiff::tz::TimeZone;
use prost::Message;
use shardtop_core::model::change::{Kind, Prepare, Write};
use shardtop_core::model::{BatchId, Change, Progress, Receipt};
use shardtop_core::{Batch, BatchBuilder, Error, ErrorKind, Labels, Result, limits, time};
use shardtop_proto::v1 as pb;
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::Coordinator;
use crate::link::Link;
use crate::roster::Roster;

const MAX_IDEMPOTENCY_KEY_BYTES: usize = 200;

impl Coordinator {
    pub async fn write(&self, request: pb::WriteRequest) -> Result<pb::WriteResponse> {
        let pb::WriteRequest { stream, events, idempotency_key, batch, id, shard_id, definition } =
            request;
        limits::check_name("stream", &stream)?;
        let fingerprint = (!idempotency_key.is_empty()).then(|| {
            let mut hasher = Xxh3::new();
            events.iter().for_each(|event| hasher.update(&event.encode_length_delimited_to_vec()));
            batch.iter().for_each(|batch| hasher.update(&batch.encode_to_vec()));
            hasher.digest128()
        });
        let batch = match batch {
            None => sized(events.len() * size_of::<pb::Event>(), move || pack(events)).await?,
            Some(batch) if events.is_empty() => batch,
            Some(_) => return Err(Error::invalid("give either events or a batch, but not both")),
        };
        let id = match id {
            None => fingerprint.map(|it| id_for_key(&idempotency_key, it)).transpose()?,
            Some(id) if idempotency_key.is_empty() => Some(id),
            Some(_) => {
                return Err(Error::invalid(
                    "give either an idempotency key or a batch id, but not both",
                ));
            }
        };
        let mut roster = self.roster().await?;
        if self.route(&roster, &shard_id, id.as_ref()).is_err() {
            roster = self.renew_roster(Some(&roster)).await?;
        }
        let (link, target) = self.route(&roster, &shard_id, id.as_ref())?;
        let change =
            Change::new(&stream, Kind::Write(Write { batch: Some(batch), id, definition }));
        let Receipt { weight, duplicate, expired, .. } = link.apply(target, change).await?;
        let shard_ids = if shard_id.is_empty() { Vec::new() } else { self.writable_ids(&roster) };
        Ok(pb::WriteResponse { weight, duplicate, expired, shard_ids })
    }

    /// The members that answered the roll call, with their ids.
    fn reachable<'a>(&'a self, roster: &'a Roster) -> impl Iterator<Item = (&'a Link, &'a str)> {
        let ids =
            roster.shards.iter().map(|shard| shard.as_ref().ok().map(|it| it.shard_id.as_str()));
        self.links().iter().zip(ids).filter_map(|(link, id)| {
            Some((link, id.filter(|id| roster.members.contains_key(*id))?))
        })
    }

    fn writable_ids(&self, roster: &Roster) -> Vec<String> {
        self.reachable(roster)
            .filter(|(link, _)| link.takes_writes())
            .map(|(_, id)| id.into())
            .collect()
    }

    fn route<'a>(
        &'a self,
        roster: &'a Roster,
        shard_id: &str,
        id: Option<&BatchId>,
    ) -> Result<(&'a Link, &'a str)> {
        let target = match id {
            _ if !shard_id.is_empty() => shard_id,
            // Rendezvous hashing: a new member takes over only its own share of the ids.
            Some(id) => {
                let seed = xxh3_64_with_seed(id.producer.as_bytes(), id.sequence);
                let members = roster.members.keys();
                members
                    .max_by_key(|member| xxh3_64_with_seed(member.as_bytes(), seed))
                    .map_or("", String::as_str)
            }
            None => return self.any_shard(roster),
        };
        self.reachable(roster).find(|&(_, id)| id == target).ok_or_else(|| {
            match roster.members.get(target) {
                Some(address) => {
                    Error::new(ErrorKind::Unavailable, format!("shard {address} does not answer"))
                }
                None => Error::conflict(format!(
                    "the batch is for shard {target}, which is not part of this cluster"
                )),
            }
        })
    }

    fn any_shard<'a>(&'a self, roster: &'a Roster) -> Result<(&'a Link, &'a str)> {
        let mut shards: Vec<_> = self.reachable(roster).collect();
        // If none is known to take writes, one is tried for the sake of its error.
        if shards.iter().any(|(link, _)| link.takes_writes()) {
            shards.retain(|(link, _)| link.takes_writes());
        }
        let turn = self.0.next_writer.fetch_add(1, Relaxed).checked_rem(shards.len());
        turn.map(|turn| shards[turn]).ok_or_else(|| first_silence(roster))
    }

    pub async fn prepare(&self, request: pb::PrepareRequest) -> Result<pb::PrepareResponse> {
        let pb::PrepareRequest { stream, definition, job } = request;
        let change = |epoch| {
            Change::new(
                &stream,
                Kind::Prepare(Prepare { definition: definition.clone(), job: job.clone(), epoch }),
            )
        };
        let roster = self.adopt(&self.call_roll(false).await).await?;
        let mut shards: Vec<_> = self.reachable(&roster).collect();
        if job.is_empty() && shards.iter().any(|(link, _)| link.takes_writes()) {
            shards.retain(|(link, _)| link.takes_writes());
        } else if shards.len() < roster.members.len() {
            return Err(first_silence(&roster)
                .at("a job must hear from every shard which batches it holds"));
        }
        // Writers with rival definitions meet at the same first shard, and only one gets past it.
        shards.sort_by_key(|&(_, id)| id);
        let (&(first, first_id), _) = shards.split_first().ok_or_else(|| first_silence(&roster))?;
        let settings = first.apply(first_id, change(0)).await?.settings;
        let mut progress = gather_progress(&shards, change(0)).await?;
        if !job.is_empty() {
            progress = gather_progress(&shards, change(progress.epoch + 1)).await?;
        }
        Ok(pb::PrepareResponse {
            shard_ids: shards.iter().map(|&(_, id)| id.into()).collect(),
            progress: Some(progress),
            settings,
        })
    }
}

async fn gather_progress(shards: &[(&Link, &str)], change: Change) -> Result<Progress> {
    let mut progress = Progress::default();
    for receipt in join_all(shards.iter().map(|(link, id)| link.apply(id, change.clone()))).await {
        progress.merge(&receipt?.progress.unwrap_or_default());
    }
    Ok(progress)
}

fn first_silence(roster: &Roster) -> Error {
    let silence = roster.shards.iter().find_map(|shard| shard.as_ref().err().cloned());
    silence.unwrap_or_else(|| Error::new(ErrorKind::Unavailable, "no shard takes writes"))
}

/// The checkpoint lets the shard refuse a key that comes again with other events.
pub fn id_for_key(key: &str, fingerprint: u128) -> Result<BatchId> {
    if key.len() > MAX_IDEMPOTENCY_KEY_BYTES {
        return Err(Error::invalid(format!(
            "the idempotency key has {} bytes, past the limit of {MAX_IDEMPOTENCY_KEY_BYTES}",
            key.len()
        )));
    }
    let checkpoint = fingerprint.to_le_bytes().to_vec().into();
    Ok(BatchId {
        producer: format!("{}{key}", BatchId::KEY_PREFIX),
        checkpoint,
        ..BatchId::default()
    })
}

/// Work on many bytes is kept off the threads that serve connections.
pub async fn sized<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match bytes {
        ..65_536 => work(),
        _ => tokio::task::spawn_blocking(work)
            .await
            .map_err(|cause| Error::internal(cause.to_string()))?,
    }
}

fn pack(events: Vec<pb::Event>) -> Result<Batch> {
    let mut builder = BatchBuilder::default();
    for (number, event) in (1..).zip(events) {
        add_event(&mut builder, event).map_err(|error| error.at(format!("event {number}")))?;
    }
    Ok(builder.take())
}

pub fn add_event(builder: &mut BatchBuilder, event: pb::Event) -> Result<()> {
    let weight = event.weight.unwrap_or(1);
    let weight = u64::try_from(weight)
        .map_err(|_| Error::invalid(format!("the weight {weight} is negative")))?;
    let time =
        (!event.time.is_empty()).then(|| time::parse(&event.time, &TimeZone::UTC)).transpose()?;
    builder.add_event(
        event.key.as_bytes(),
        weight,
        time,
        &event.labels.into_iter().collect::<Labels>(),
    )
}
