//! The answer of `top` as rows.

use jiff::tz::TimeZone;
use shardtop_core::Window;
use shardtop_core::time::{self, HOUR, MINUTE};
use shardtop_proto::v1 as pb;

use crate::output::{self, Cell, Style, Table, counted, grouped, key_cells, key_headers};
use crate::subject::{Subject, with_window};

const SPARKLINE_STEPS: i64 = 24;
/// More rows than these are not looked at one by one.
const SPARKLINE_ROWS: usize = 200;

/// An answer with no groups, and the label values that lead to it.
type Leaf<'a> = (Vec<(&'a str, &'a str)>, &'a pb::TopResponse);

fn leaves(answer: &pb::TopResponse) -> Vec<Leaf<'_>> {
    let Some(label) = &answer.by else { return vec![(Vec::new(), answer)] };
    let within = |group| {
        let step = (label.as_str(), pb::TopResponse::value(group));
        leaves(group).into_iter().map(move |(path, leaf)| ([&[step][..], &path].concat(), leaf))
    };
    answer.groups.iter().flat_map(within).collect()
}

pub fn of(answer: &pb::TopResponse, subject: &Subject, style: Style) -> Table {
    let (leaves, is_for_people) = (leaves(answer), style == Style::Terminal);
    let buckets = || leaves.iter().flat_map(|(_, leaf)| &leaf.buckets);
    let shows_bounds = !answer.exact && style != Style::Tabs;
    let window =
        answer.window.as_ref().filter(|_| is_for_people && buckets().count() <= SPARKLINE_ROWS);
    let sparklines: Option<Vec<_>> =
        window.and_then(|it| leaves.iter().map(|leaf| sparklines(subject, it, leaf)).collect());

    let mut table =
        Table::new(leaves.iter().take(1).flat_map(|(path, _)| path).map(|(label, _)| *label));
    let optional =
        |is_shown: bool, headers: &'static [&'static str]| headers.iter().filter(move |_| is_shown);
    let figures = optional(true, if is_for_people { &["count"] } else { &["doc_count"] })
        .chain(optional(
            shows_bounds,
            if is_for_people { &["at most", "certain"] } else { &["upper_bound", "certain"] },
        ))
        .chain(optional(is_for_people, &["share", ""]))
        .chain(optional(sparklines.is_some(), &["over time"]));
    table.headers.extend(figures.map(|header| header.to_string()));
    table.headers.extend(key_headers(buckets().next().map_or(0, |bucket| bucket.key_parts.len())));

    for (group, (path, leaf)) in leaves.iter().enumerate() {
        for (rank, bucket) in leaf.buckets.iter().enumerate() {
            let mut row: Vec<Cell> = path.iter().map(|(_, value)| Cell::text(*value)).collect();
            row.push(Cell::Count(bucket.doc_count));
            if shows_bounds {
                row.extend([
                    Cell::bound(bucket.upper_bound),
                    Cell::text(if bucket.certain { "yes" } else { "no" }),
                ]);
            }
            if is_for_people {
                let share_of = |whole: u64| bucket.doc_count as f64 / whole as f64;
                row.push(Cell::Number(format!("{:.1}%", 100.0 * share_of(leaf.total))));
                row.push(Cell::Bar(share_of(leaf.buckets[0].doc_count)));
            }
            row.extend(sparklines.iter().map(|lines| Cell::text(&lines[group][rank])));
            row.extend(key_cells(&bucket.key, &bucket.key_parts));
            table.rows.push(row);
        }
    }
    table.footer = footer(answer);
    table
}

/// None if the series cannot be had, which is no reason to withhold the answer.
fn sparklines(
    subject: &Subject,
    window: &pb::TimeWindow,
    (path, leaf): &Leaf,
) -> Option<Vec<String>> {
    let edge = |text: &Option<String>| time::parse(text.as_ref()?, &TimeZone::UTC).ok();
    let data = subject.counted.as_ref().and_then(|counted| counted.times);
    let from = edge(&window.from).or(data.map(|it| it.from))?;
    let window =
        Window { from, to: edge(&window.to).or(data.map(|it| it.to)).unwrap_or(time::now() + 1) };
    let mut scope = pb::Scope {
        stream: subject.scope.stream.clone(),
        r#where: subject.scope.r#where.clone(),
        ..Default::default()
    };
    scope.r#where.extend(path.iter().map(|(label, value)| format!("{label}={value}")));
    let keys: Vec<String> = leaf.buckets.iter().map(|bucket| bucket.key.clone()).collect();
    if keys.is_empty() {
        return Some(Vec::new());
    }
    // Old counts are kept by the hour.
    let answer = [MINUTE, HOUR].into_iter().find_map(|unit| {
        let step =
            time::format_duration(time::ceil(window.seconds() / SPARKLINE_STEPS, unit).max(unit));
        let scope = Some(with_window(scope.clone(), window.widened_to(unit)));
        crate::RUNTIME
            .block_on(subject.client.count(pb::CountRequest {
                scope,
                keys: keys.clone(),
                approx: false,
                step,
            }))
            .ok()
    })?;
    Some(
        answer
            .buckets
            .iter()
            .map(|it| output::sparkline(it.series.iter().map(|point| point.doc_count)))
            .collect(),
    )
}

fn footer(answer: &pb::TopResponse) -> Vec<String> {
    let mut facts = vec![
        if answer.exact { "exact" } else { "not exact" }.to_owned(),
        format!("total {}", grouped(answer.total)),
    ];
    facts.extend(
        answer.distinct.map(|it| format!("about {}", counted(it.estimate, "different key"))),
    );
    let shards = answer.shards.as_ref().map(|shards| shards.total).filter(|&total| total > 1);
    facts.extend(
        shards.map(|total| format!("{total} shards, {}", counted(answer.rounds.into(), "round"))),
    );
    [facts.join(" · ")].into_iter().chain(answer.window.iter().map(output::describe_span)).collect()
}
