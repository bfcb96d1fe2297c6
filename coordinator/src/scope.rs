//! From the scope that a user writes to the selection that every shard is sent.

use jiff::tz::TimeZone;
use shardtop_core::filter::{Condition, KeyFilter};
use shardtop_core::time::{self, MINUTE};
use shardtop_core::{Error, Result, Window, limits};
use shardtop_proto::v1 as pb;

/// The window of the selection is exactly as asked; shards get it in whole minutes.
pub fn resolve(scope: &pb::Scope, now: i64) -> Result<pb::Selection> {
    limits::check_name("stream", &scope.stream)?;
    scope.r#where.iter().try_for_each(|text| text.parse::<Condition>().map(drop))?;
    KeyFilter::new(&scope.r#match, &scope.exclude)?;
    let Window { from, to } = window(scope, now, &TimeZone::UTC)?;
    let pb::Scope { stream, r#where, r#match, exclude, .. } = scope.clone();
    Ok(pb::Selection { stream, from, to, now, r#where, r#match, exclude, ..Default::default() })
}

/// The window that `last`, `from` and `to` describe.
pub fn window(scope: &pb::Scope, now: i64, zone: &TimeZone) -> Result<Window> {
    let edge = |text: &str, open| if text.is_empty() { Ok(open) } else { time::parse(text, zone) };
    if !scope.last.is_empty() {
        if !scope.from.is_empty() || !scope.to.is_empty() {
            return Err(Error::invalid("give either last, or from and to, but not both"));
        }
        let to = Window::around(now, MINUTE).to;
        let from = to - time::ceil(time::parse_duration(&scope.last)?, MINUTE);
        return Ok(Window { from: from.max(Window::ALL.from), to });
    }
    let window =
        Window { from: edge(&scope.from, Window::ALL.from)?, to: edge(&scope.to, Window::ALL.to)? };
    if window.from >= window.to {
        return Err(Error::invalid(format!(
            "the window must start before it ends, but it is from {} to {}, and its end is not part of it",
            time::format(window.from),
            time::format(window.to)
        )));
    }
    Ok(window)
}

/// How an answer states its window. `data` is the time that has events, if the window has none.
pub fn describe_window(
    asked: Window,
    used: Window,
    data: Option<Window>,
) -> Option<pb::TimeWindow> {
    (used != Window::ALL).then(|| pb::TimeWindow {
        from: (used.from != Window::ALL.from).then(|| time::format(used.from)),
        to: (used.to != Window::ALL.to).then(|| time::format(used.to)),
        widened: used.from < asked.from || used.to > asked.to,
        expired: used.from > asked.from,
        data_from: data.map(|data| time::format(data.from)),
        data_to: data.map(|data| time::format(data.to)),
    })
}
