//! The common and combined log formats of Apache and nginx.
//!
//! ```text
//! client identity user [time] "method url protocol" status bytes "referrer" "agent"
//! ```

use std::borrow::Cow;

use shardtop_core::{Error, Result};

use crate::record::Fields;

pub const FIELDS: [&str; 10] =
    ["client", "user", "time", "method", "url", "path", "status", "bytes", "referrer", "agent"];

pub fn read(line: &str, places: &[usize], fields: &mut Fields) -> Result<()> {
    let values = split(line).ok_or_else(|| {
        Error::invalid("the line is not in the common or combined log format; for another kind of log, give --format or --regex")
    })?;
    places
        .iter()
        .enumerate()
        .for_each(|(field, &place)| fields.push(field, &unescape(values[place])));
    Ok(())
}

/// In the order of [`FIELDS`], still escaped; empty where a value is missing.
pub fn split(line: &str) -> Option<[&str; 10]> {
    let (who, rest) = split_at_byte(line.trim_ascii(), b'[')
        .filter(|(who, _)| who.ends_with(' '))
        .or_else(|| line.split_once(" ["))?;
    let (mut client, mut names) = split_at_byte(who, b' ')?;
    // Apache's vhost_combined puts `host:port` first.
    if client.contains(':')
        && names.trim_ascii_end().bytes().filter(|&byte| byte == b' ').count() == 2
        && !names.starts_with('-')
    {
        (client, names) = split_at_byte(names, b' ')?;
    }
    let user = split_at_byte(names, b' ')?.1.trim_ascii_end();
    let (time, rest) = split_at_byte(rest, b']')?;
    let (request, rest) = quoted(rest)?;
    let (status, rest) = split_at_byte(rest.strip_prefix(' ')?, b' ')?;
    let (bytes, rest) =
        rest.split_at(rest.bytes().position(|byte| byte == b' ').unwrap_or(rest.len()));
    let is_number = |text: &str| {
        text == "-" || (!text.is_empty() && text.bytes().all(|it| it.is_ascii_digit()))
    };
    if !is_number(status) || !is_number(bytes) {
        return None;
    }
    let (referrer, rest) = quoted(rest).unwrap_or_default();
    let (agent, _) = quoted(rest).unwrap_or_default();
    let (method, url) = split_request(request).unwrap_or_default();
    let path = split_at_byte(url, b'?').map_or(url, |(path, _)| path);
    Some(
        [client, user, time, method, url, path, status, bytes, referrer, agent]
            .map(|it| if it == "-" { "" } else { it }),
    )
}

#[inline]
fn split_at_byte(text: &str, byte: u8) -> Option<(&str, &str)> {
    memchr::memchr(byte, text.as_bytes()).map(|at| (&text[..at], &text[at + 1..]))
}

/// The value after ` "`, and what follows it. One that is cut short runs to the end of the line.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix(" \"")?;
    let is_escaped = |at: usize| {
        text.as_bytes()[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
    };
    let close = memchr::memchr_iter(b'"', text.as_bytes()).find(|&at| !is_escaped(at));
    Some(close.map_or((text, ""), |at| (&text[..at], &text[at + 1..])))
}

/// Scanners send all kinds of things in place of a request.
fn split_request(request: &str) -> Option<(&str, &str)> {
    let (method, rest) = split_at_byte(request, b' ')?;
    let protocol =
        memchr::memrchr(b' ', rest.as_bytes()).filter(|&at| rest[at + 1..].starts_with("HTTP/"));
    let url = protocol.map(|at| &rest[..at]).or_else(|| rest.starts_with('/').then_some(rest))?;
    (!method.is_empty()
        && method.bytes().all(|it| it.is_ascii_alphabetic() || it == b'-' || it == b'_'))
    .then_some((method, url))
}

/// Apache writes a quote as `\"` and nginx as `\x22`. Other escapes stand for bytes that need not
/// be text, and stay as they are.
pub fn unescape(value: &str) -> Cow<'_, str> {
    if memchr::memchr(b'\\', value.as_bytes()).is_none() {
        return value.into();
    }
    let part =
        |part: &str| part.replace("\\\"", "\"").replace("\\x22", "\"").replace("\\x5C", "\\");
    value.split("\\\\").map(part).collect::<Vec<_>>().join("\\").into()
}
