use std::sync::Arc;

use serde_json::{Map, Value};
use shardtop_core::ranking::Ranking;
use shardtop_core::{Result, limits};
use shardtop_input::{Best, Reader, Spec, read_in_parallel, score_fields};
use shardtop_proto::v1 as pb;

use crate::Ending;
use crate::output::{self, Cell, OutputArgs, Style, Table};
use crate::progress::Progress;
use crate::subject::{Files, SubjectArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop best --score mag earthquakes.csv
  shardtop best --score bytes --where status=200 -k 3 access.log
  shardtop ingest --stream quakes --records --time time earthquakes.csv
  shardtop best --stream quakes --near 43.238,76.945";

#[derive(clap::Args)]
pub struct Args {
    /// How many records
    #[arg(short, value_name = "N", default_value_t = 10)]
    k: u64,
    /// The numeric field to rank by; the highest comes first
    #[arg(long, value_name = "FIELD", required_unless_present = "near")]
    score: Option<String>,
    /// The lowest comes first
    #[arg(long, requires = "score")]
    lowest: bool,
    /// Rank by the distance in km from this place
    #[arg(long, value_name = "LAT,LON", conflicts_with_all = ["score", "lowest"], allow_hyphen_values = true)]
    near: Option<String>,
    /// The field of the latitude [default: latitude or lat]
    #[arg(long, value_name = "FIELD", requires = "near")]
    lat: Option<String>,
    /// The field of the longitude [default: longitude, lon, lng or long]
    #[arg(long, value_name = "FIELD", requires = "near")]
    lon: Option<String>,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(mut args: Args) -> Result<Ending> {
    let k = limits::check_size("k", args.k)?;
    let [score, near, lat, lon] =
        [args.score, args.near, args.lat, args.lon].map(Option::unwrap_or_default);
    let mut request = pb::BestRequest {
        scope: None,
        k: Some(args.k),
        score,
        lowest: args.lowest,
        near,
        lat,
        lon,
        skip_bad: false,
    };
    let ranking = request.ranking()?;
    let answer = if args.subject.stream.is_some() {
        request.skip_bad = std::mem::take(&mut args.subject.shared.input.skip_bad);
        let subject = args.subject.open(&Default::default(), |_| Ok(()))?;
        let answer = subject
            .wait(subject.client.best(pb::BestRequest { scope: subject.scope(), ..request }))?;
        if answer.skipped > 0 {
            output::note(format_args!("skipped {}", output::counted(answer.skipped, "bad record")));
        }
        answer
    } else {
        of_files(args.subject.read_files()?, &ranking, k)?
    };
    args.output.show(&answer, |style| table(&answer, &ranking, style))?;
    if answer.missing > 0 {
        output::note(format_args!(
            "{} had no score, and are left out",
            output::counted(answer.missing, "record")
        ));
    }
    Ok(output::qualify(answer.shards.as_ref(), answer.window.as_ref()))
}

/// Reads once, and keeps k records on each thread.
fn of_files(
    Files { files, spec, .. }: Files,
    ranking: &Ranking,
    k: usize,
) -> Result<pb::BestResponse> {
    let spec = Arc::new(Spec { fields: score_fields(ranking), ..spec.of_records()? });
    let progress = Progress::of_files(&files);
    let reader = Reader::new(spec.clone(), &files).counting(progress.bytes_read.clone());
    let (found, tally) = read_in_parallel(reader, crate::cores(), |worker| {
        let mut best = Best::new(ranking, k);
        while worker.advance()? {
            worker.for_each_chunk(|extractor, chunk| best.add_chunk(extractor, chunk))?;
        }
        Ok(best)
    })?;
    drop(progress);
    crate::files::report(&tally)?;
    let missing = found.iter().map(|best| best.missing).sum();
    let hits =
        shardtop_coordinator::best_hits(found.into_iter().flat_map(Best::into_hits), k, ranking);
    let window = shardtop_coordinator::describe_window(
        spec.window,
        spec.window,
        tally.times.filter(|_| hits.is_empty()),
    );
    Ok(pb::BestResponse {
        hits,
        missing,
        skipped: tally.skipped,
        shards: Some(pb::Shards { total: 1, failed: Vec::new() }),
        window,
    })
}

/// A terminal and a pipe get each record as JSON, and CSV gets a column for each field.
fn table(answer: &pb::BestResponse, ranking: &Ranking, style: Style) -> Table {
    let is_distance = matches!(ranking, Ranking::Nearest(..));
    let score = |hit: &pb::Hit| {
        Cell::Number(if is_distance { format!("{:.1}", hit.score) } else { hit.score.to_string() })
    };
    if style != Style::Csv {
        let rows = answer
            .hits
            .iter()
            .map(|hit| vec![score(hit), Cell::Json(hit.record.clone())])
            .collect();
        return Table { rows, ..Table::new([if is_distance { "km" } else { "score" }, "record"]) };
    }
    let records: Vec<Map<String, Value>> =
        answer.hits.iter().map(|it| serde_json::from_str(&it.record).unwrap_or_default()).collect();
    let columns: Map<String, Value> =
        records.iter().flat_map(Map::keys).map(|name| (name.clone(), Value::Null)).collect();
    let cell = |value: Option<&Value>| match value {
        Some(Value::String(text)) => Cell::text(text),
        None | Some(Value::Null) => Cell::text(""),
        Some(other) => Cell::text(other.to_string()),
    };
    let row = |(hit, record): (_, &Map<_, _>)| {
        [score(hit)].into_iter().chain(columns.keys().map(|name| cell(record.get(name)))).collect()
    };
    Table {
        rows: answer.hits.iter().zip(&records).map(row).collect(),
        ..Table::new(["score".into()].into_iter().chain(columns.keys().cloned()))
    }
}
