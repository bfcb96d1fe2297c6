//! A body of plain lines or of JSON lines, as one batch.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::Request;
use serde_json::Value;
use shardtop_core::limits::MAX_MESSAGE_BYTES;
use shardtop_core::{Batch, BatchBuilder, Error, ErrorKind, Result};
use shardtop_input::{InputFile, Reader, Spec, read_in_parallel};
use shardtop_proto::v1 as pb;
use xxhash_rust::xxh3::xxh3_128;

use crate::Coordinator;
use crate::writes::{add_event, id_for_key, sized};

const BODY: &str = "the body";

pub async fn write(
    coordinator: &Coordinator,
    request: pb::WriteRequest,
    http: Request,
) -> Result<pb::WriteResponse> {
    let (parts, body) = http.into_parts();
    let header = |name| {
        parts.headers.get(name).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
    };
    if let Some(encoding) = header("content-encoding").filter(|it| it != "identity") {
        return Err(Error::invalid(format!(
            "the body is packed with {encoding:?}; send it as it is"
        )));
    }
    let too_long = || {
        Error::new(
            ErrorKind::Limit,
            "the body is past the limit of 64 MiB, or broke off; send it in parts",
        )
    };
    if axum::body::HttpBody::size_hint(&body).lower() > MAX_MESSAGE_BYTES as u64 {
        return Err(too_long());
    }
    let body = axum::body::to_bytes(body, MAX_MESSAGE_BYTES).await.map_err(|_| too_long())?;
    let (key, kind) = (
        header("idempotency-key").filter(|it| !it.is_empty()),
        header("content-type").unwrap_or_default(),
    );
    let (batch, id) = sized(body.len(), move || {
        let id = key.map(|key| id_for_key(&key, xxh3_128(&body))).transpose()?;
        Ok((if is_json(&kind, &body) { from_json(&body) } else { from_lines(body) }?, id))
    })
    .await?;
    coordinator.write(pb::WriteRequest { batch: Some(batch), id, ..request }).await
}

fn without_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// curl calls every body a form, so one that does not say it is text is told by its first event.
fn is_json(content_type: &str, body: &[u8]) -> bool {
    let first =
        || serde_json::Deserializer::from_slice(without_mark(body)).into_iter::<Value>().next();
    content_type.contains("json")
        || (!content_type.starts_with("text/plain")
            && first().is_some_and(|it| it.is_ok_and(|it| it.get("key").is_some())))
}

fn from_lines(body: Bytes) -> Result<Batch> {
    let reader = Reader::new(Spec::default().into(), &[InputFile::in_memory(BODY, body)]);
    let read = read_in_parallel(reader, 1, |worker| {
        let mut events = BatchBuilder::default();
        while worker.advance()? {
            worker.extract(&mut events)?;
        }
        Ok(events.take())
    });
    // What the message goes on to say is about the command line's flags.
    let without_flags = |error: Error| {
        Error::new(
            error.kind,
            error
                .message
                .split("; name its")
                .flat_map(|it| it.split(" (--"))
                .next()
                .unwrap_or_default(),
        )
    };
    Ok(read.map_err(without_flags)?.0.remove(0))
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a key, one to a line")]
struct JsonEvent {
    key: String,
    weight: Option<serde_json::Number>,
    #[serde(default)]
    time: Value,
    labels: Option<BTreeMap<String, Value>>,
}

fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn from_json(body: &[u8]) -> Result<Batch> {
    let mut builder = BatchBuilder::default();
    for (number, event) in
        (1..).zip(serde_json::Deserializer::from_slice(without_mark(body)).into_iter())
    {
        let event = event
            .map_err(|cause| Error::invalid(format!("{cause}; send plain lines as text/plain")));
        let added = event.and_then(|JsonEvent { key, weight, time, labels }| {
            let weight =
                weight.map(|it| shardtop_input::parse_weight(&it.to_string(), None)).transpose()?;
            let labels =
                labels.into_iter().flatten().map(|(name, value)| (name, text(value))).collect();
            add_event(
                &mut builder,
                pb::Event { key, weight: weight.map(u64::cast_signed), time: text(time), labels },
            )
        });
        added.map_err(|error| error.at(format!("event {number}")))?;
    }
    Ok(builder.take())
}
