//! What every answer has to say about the shards and the time that it covers.

use shardtop_proto::v1 as pb;

use super::note;
use crate::Ending;

pub fn describe_span(window: &pb::TimeWindow) -> String {
    let side = |word, time: &Option<String>| time.as_ref().map(|time| format!("{word} {time}"));
    Vec::from_iter([side("from", &window.from), side("to", &window.to)].into_iter().flatten())
        .join(" ")
}

pub fn qualify(shards: Option<&pb::Shards>, window: Option<&pb::TimeWindow>) -> Ending {
    if let Some(window) = window {
        let span = describe_span(window);
        if window.expired {
            note(format_args!("earlier counts have expired; the answer is {span}"));
        }
        if window.widened {
            note(format_args!("the window was widened to whole stored minutes or hours: {span}"));
        }
        if let (Some(from), Some(to)) = (&window.data_from, &window.data_to) {
            note(format_args!("no events were found {span}; the data runs from {from} to {to}"));
        }
    }
    let Some(pb::Shards { total, failed }) = shards.filter(|it| !it.failed.is_empty()) else {
        return Ending::Whole;
    };
    for pb::FailedShard { shard, error } in failed {
        let cause = error.trim_start_matches(&format!("shard {shard}: "));
        note(format_args!(
            "the answer is partial: it lacks {shard}, one of {total} shards: {cause}"
        ));
    }
    Ending::Partial
}
