use futures::future::try_join;
use shardtop_core::model::StreamState;
use shardtop_core::time::{self, MINUTE};
use shardtop_core::{Error, Result, Window};
use shardtop_proto::v1 as pb;
use shardtop_query::{Source, Trend, TrendQuestion};

use super::{check_k, for_each_value};
use crate::Coordinator;
use crate::reading::{Reading, key_and_parts};

const DEFAULT_MIN_COUNT: u64 = 3;
/// The 0.999 quantile of chi-squared with one degree of freedom.
const DEFAULT_MIN_SCORE: f64 = 10.83;

/// The window with an end, and the length of its baseline in seconds.
pub fn trend_window(window: Window, baseline: &str, now: i64) -> Result<(Window, i64)> {
    let to = if window.to == Window::ALL.to { Window::around(now, MINUTE).to } else { window.to };
    if window.from == Window::ALL.from || window.from >= to {
        return Err(Error::invalid(
            "trending needs a window that has begun; give --last, or --from and --to",
        ));
    }
    let seconds =
        if baseline.is_empty() { to - window.from } else { time::parse_duration(baseline)? };
    Ok((Window { from: window.from, to }, seconds))
}

pub fn baseline_before(window: Window, seconds: i64) -> Window {
    Window { from: (window.from - seconds).max(Window::ALL.from), to: window.from }
}

pub fn empty_baseline(baseline: Window, data: Option<Window>) -> Error {
    let span = |window: Window| {
        format!("from {} to {}", time::format(window.from), time::format(window.to))
    };
    let data = data
        .map_or("the data has none at all".into(), |data| format!("the data runs {}", span(data)));
    Error::invalid(format!(
        "the baseline, {}, has no events to compare with; {data}, so give a longer baseline or another window",
        span(baseline)
    ))
}

impl Coordinator {
    pub async fn trending(&self, request: pb::TrendingRequest) -> Result<pb::TrendingResponse> {
        let min_score = request.min_score.unwrap_or(DEFAULT_MIN_SCORE);
        if !(0.0..f64::INFINITY).contains(&min_score) {
            return Err(Error::invalid(format!(
                "the least score must be 0 or more, not {min_score}"
            )));
        }
        let min_count = request.min_count.unwrap_or(DEFAULT_MIN_COUNT);
        let question = TrendQuestion {
            k: check_k(request.k)?,
            min_count,
            min_score,
            total: 0,
            baseline_total: 0,
        };
        let (scope, baseline) = (&request.scope.unwrap_or_default(), &request.baseline);
        self.ask(scope.allow_partial, |session| async move {
            let selection = crate::scope::resolve(scope, session.now)?;
            let (asked, seconds) = trend_window(
                Window { from: selection.from, to: selection.to },
                baseline,
                session.now,
            )?;
            let window = session.read(pb::Selection { to: asked.to, ..selection });
            let baseline = window.in_window(baseline_before(window.window(), seconds));
            // The window goes first: if its start moves, so does the baseline.
            let stream = window.survey().await?;
            baseline.survey().await?;
            if baseline.counts.total() == 0 {
                let data = crate::streams::covered_time(&stream, session.now);
                return Err(empty_baseline(baseline_before(window.window(), seconds), data));
            }
            let answer = match window.ranked_by(&stream) {
                None => rank(&window, &baseline, &stream, question).await?,
                Some(label) => rank_by(&window, &baseline, &stream, question, label).await?,
            };
            let (window, baseline) =
                (window.describe_window(&stream), baseline.describe_window(&stream));
            Ok(pb::TrendingResponse { shards: session.shards(), window, baseline, ..answer })
        })
        .await
    }
}

fn totals(window: &Reading, baseline: &Reading) -> Result<pb::TrendingResponse> {
    let (total, baseline_total) =
        (window.counts.checked_total()?, baseline.counts.checked_total()?);
    Ok(pb::TrendingResponse { total, baseline_total, ..Default::default() })
}

async fn rank(
    window: &Reading,
    baseline: &Reading,
    stream: &StreamState,
    question: TrendQuestion,
) -> Result<pb::TrendingResponse> {
    let answer = totals(window, baseline)?;
    if answer.total == 0 || answer.baseline_total == 0 {
        return Ok(answer);
    }
    let question =
        TrendQuestion { total: answer.total, baseline_total: answer.baseline_total, ..question };
    let bucket = |trend: Trend| {
        let (key, key_parts) = key_and_parts(trend.key, stream);
        pb::TrendBucket {
            key,
            key_parts,
            doc_count: trend.count,
            baseline_count: trend.baseline_count,
            score: trend.score.0.0,
        }
    };
    let trends = shardtop_query::trending(&window.counts, &baseline.counts, &question).await?;
    Ok(pb::TrendingResponse { buckets: trends.into_iter().map(bucket).collect(), ..answer })
}

async fn rank_by(
    window: &Reading,
    baseline: &Reading,
    stream: &StreamState,
    question: TrendQuestion,
    label: String,
) -> Result<pb::TrendingResponse> {
    let groups = for_each_value(window, &label, |window, value| {
        let baseline = baseline.with_label(&label, &value);
        async move {
            try_join(window.survey(), baseline.survey()).await?;
            Ok(pb::TrendingResponse {
                value: Some(value),
                ..rank(&window, &baseline, stream, question).await?
            })
        }
    });
    let groups = groups.await?.into_iter().filter(|group| group.total > 0).collect();
    Ok(pb::TrendingResponse { by: Some(label), groups, ..totals(window, baseline)? })
}
