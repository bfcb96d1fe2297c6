//! Listing and changing streams. Every shard keeps each stream's settings, and they must agree.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use shardtop_core::model::change::{Delete, Kind};
use shardtop_core::model::{Change, Settings, StreamState};
use shardtop_core::{Error, Result, Window, limits, time};
use shardtop_proto::v1 as pb;

use crate::Coordinator;
use crate::link::Link;
use crate::roster::id_of;

const FOREVER: &str = "forever";

/// One stream's states on several shards as one, or a refusal if they disagree.
pub fn merge<'a>(
    mut states: impl Iterator<Item = (&'a Link, StreamState)>,
) -> Result<Option<StreamState>> {
    let Some((first, mut all)) = states.next() else { return Ok(None) };
    for (link, state) in states {
        let disagree = |what, way_out| {
            let (a, b, name) = (&first.address, &link.address, &state.name);
            Err(Error::conflict(format!(
                "shards {a} and {b} disagree on {what} of stream {name:?}; {way_out}"
            )))
        };
        if state.settings() != all.settings() {
            return disagree(
                "the settings",
                "repeat the `stream create` or `stream update` that was cut short",
            );
        }
        if state.definition.as_ref().zip(all.definition.as_ref()).is_some_and(|(a, b)| a != b) {
            return disagree("how to make the keys", "delete the stream, and ingest it in one way");
        }
        add(&mut all, state);
    }
    Ok(Some(all))
}

fn add(all: &mut StreamState, state: StreamState) {
    all.definition = all.definition.take().or(state.definition);
    all.total = all.total.saturating_add(state.total);
    all.earliest = all.earliest.into_iter().chain(state.earliest).min();
    all.latest = all.latest.max(state.latest);
    all.last_write = all.last_write.max(state.last_write);
    all.expired_before = all.expired_before.max(state.expired_before);
    all.label_names.extend(state.label_names);
    all.label_names.sort_unstable();
    all.label_names.dedup();
}

/// From the stream's first event that has not expired to its last.
pub fn covered_time(stream: &StreamState, now: i64) -> Option<Window> {
    Some(Window { from: stream.earliest?.max(stream.horizon(now)), to: stream.latest? })
        .filter(|it| it.from < it.to)
}

fn info(stream: StreamState) -> pb::StreamInfo {
    let (settings, covered) = (stream.settings(), covered_time(&stream, time::now()));
    pb::StreamInfo {
        name: stream.name,
        total: stream.total,
        retention: settings.retention_seconds.map_or(FOREVER.into(), time::format_duration),
        keep_minutes: time::format_duration(settings.minutes_kept()),
        definition: stream.definition.unwrap_or_default().text,
        labels: stream.label_names,
        from: covered.map(|it| time::format(it.from)),
        to: covered.map(|it| time::format(it.to)),
        last_write: stream.last_write.map(time::format),
        capacity: Some(settings.capacity).filter(|&capacity| capacity > 0),
    }
}

/// The settings with those that the request gives.
fn amend(mut settings: Settings, request: &pb::StreamSettings) -> Result<Settings> {
    match request.retention.as_str() {
        "" => {}
        FOREVER => settings.retention_seconds = None,
        text => settings.retention_seconds = Some(time::parse_duration(text)?),
    }
    if !request.keep_minutes.is_empty() {
        let seconds = time::parse_duration(&request.keep_minutes)?;
        settings.minutes_kept_seconds =
            Some(seconds).filter(|&it| it != Settings::DEFAULT_MINUTES_KEPT_SECONDS);
    }
    settings.capacity = request.capacity.map_or(Ok(settings.capacity), limits::check_capacity)?;
    Ok(settings)
}

/// Every shard, with its streams.
struct Everyone<'a>(Vec<(&'a Link, pb::DescribeResponse)>);

impl Everyone<'_> {
    fn states(&self, name: &str) -> Vec<StreamState> {
        self.0
            .iter()
            .flat_map(|(_, shard)| &shard.streams)
            .filter(|it| it.name == name)
            .cloned()
            .collect()
    }

    /// Goes on with the others if one fails, to leave as little as possible for the repeat.
    async fn apply(&self, name: &str, kind: Kind) -> Result<()> {
        let changes = self
            .0
            .iter()
            .map(|(link, shard)| link.apply(id_of(shard), Change::new(name, kind.clone())));
        join_all(changes).await.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    async fn configure(&self, name: &str, settings: Settings) -> Result<pb::StreamInfo> {
        // A shard with counts would refuse, after the empty ones had agreed.
        if self
            .states(name)
            .iter()
            .any(|it| it.last_write.is_some() && it.settings().capacity != settings.capacity)
        {
            return Err(Error::taken(format!(
                "stream {name:?} has counts, so its capacity cannot change"
            )));
        }
        self.apply(name, Kind::Configure(settings)).await?;
        let mut all =
            StreamState { name: name.into(), settings: Some(settings), ..StreamState::default() };
        self.states(name).into_iter().for_each(|state| add(&mut all, state));
        Ok(info(all))
    }
}

impl Coordinator {
    async fn everyone(&self, stream: &str) -> Result<Everyone<'_>> {
        limits::check_name("stream", stream)?;
        let roll = self.call_roll(true).await;
        if !self.adopt(&roll).await?.out_of_reach.is_empty() {
            return Err(Error::conflict(
                "this shard is one of a cluster; change streams through a coordinator",
            ));
        }
        let shards = self.links().iter().zip(roll).map(|(link, shard)| Ok((link, shard?)));
        shards
            .collect::<Result<_>>()
            .map(Everyone)
            .map_err(|error| error.at("changing a stream needs every shard"))
    }

    pub async fn list_streams(
        &self,
        request: pb::ListStreamsRequest,
    ) -> Result<pb::ListStreamsResponse> {
        let roll = self.call_roll(true).await;
        let roster = self.adopt(&roll).await?;
        let mut streams = BTreeMap::<String, StreamState>::new();
        let mut failed = Vec::new();
        for (link, shard) in roll.into_iter().enumerate() {
            match shard {
                Ok(shard) => {
                    shard.streams.into_iter().for_each(|state| match streams.get_mut(&state.name) {
                        Some(all) => add(all, state),
                        None => _ = streams.insert(state.name.clone(), state),
                    })
                }
                Err(error) if request.allow_partial => failed.push((link, error)),
                Err(error) => return Err(error),
            }
        }
        let shards = self.shards_report(&roster, failed.iter().map(|(link, error)| (*link, error)));
        Ok(pb::ListStreamsResponse {
            streams: streams.into_values().map(info).collect(),
            shards: Some(shards),
        })
    }

    pub async fn create_stream(&self, request: pb::StreamSettings) -> Result<pb::StreamInfo> {
        let (name, settings) = (&request.name, amend(Settings::default(), &request)?);
        let everyone = self.everyone(name).await?;
        let states = everyone.states(name);
        // One shard with these settings means that this is a repeat.
        if !states.is_empty() && states.iter().all(|state| state.settings() != settings) {
            return Err(Error::taken(format!(
                "stream {name:?} exists with other settings; use `stream update`"
            )));
        }
        everyone.configure(name, settings).await
    }

    pub async fn update_stream(&self, request: pb::StreamSettings) -> Result<pb::StreamInfo> {
        let name = &request.name;
        let everyone = self.everyone(name).await?;
        let held =
            everyone.states(name).first().ok_or_else(|| Error::unknown_stream(name))?.settings();
        everyone.configure(name, amend(held, &request)?).await
    }

    pub async fn delete_stream(
        &self,
        request: pb::DeleteStreamRequest,
    ) -> Result<pb::DeleteStreamResponse> {
        let everyone = self.everyone(&request.name).await?;
        everyone.apply(&request.name, Kind::Delete(Delete {})).await?;
        Ok(pb::DeleteStreamResponse { existed: !everyone.states(&request.name).is_empty() })
    }

    /// Makes each stream that was given settings on the shards that lack it.
    pub(crate) async fn share_settings(&self) -> Result<()> {
        let shards = try_join_all(self.links().iter().map(|link| link.describe(true))).await?;
        let streams = shards.iter().flat_map(|shard| &shard.streams);
        let configured: BTreeMap<_, _> =
            streams.filter_map(|it| Some((&it.name, it.settings?))).collect();
        for (link, shard) in self.links().iter().zip(&shards) {
            for (&name, &settings) in &configured {
                if shard.streams.iter().all(|stream| stream.name != *name) {
                    link.apply(id_of(shard), Change::new(name, Kind::Configure(settings))).await?;
                }
            }
        }
        Ok(())
    }
}
