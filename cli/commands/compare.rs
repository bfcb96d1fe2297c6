use std::path::PathBuf;

use shardtop_core::filter::Condition;
use shardtop_core::{Error, Result};
use shardtop_proto::v1 as pb;

use crate::Ending;
use crate::output::{self, Cell, OutputArgs, Table};
use crate::subject::{KeyFilterArgs, SharedArgs, SubjectArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop compare --ngrams 5 essay.txt source.txt
  shardtop compare --stream buyers --stream visitors --last 7d
  shardtop compare --stream users --last 24h --b-from 2024-03-01 --b-to 2024-03-02";

#[derive(clap::Args)]
pub struct Args {
    /// Two files, or one with a --b- flag
    #[arg(value_name = "FILE", num_args = 0..=2, value_hint = clap::ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Give it twice, or once with a --b- flag
    #[arg(long, short, value_name = "NAME", conflicts_with = "files")]
    stream: Vec<String>,
    /// In place of the window, for the second set
    #[arg(long, value_name = "LENGTH", conflicts_with_all = ["b_from", "b_to"])]
    b_last: Option<String>,
    /// In place of the window, for the second set
    #[arg(long, value_name = "TIME")]
    b_from: Option<String>,
    /// In place of the window, for the second set
    #[arg(long, value_name = "TIME")]
    b_to: Option<String>,
    /// In place of --where, for the second set
    #[arg(long, value_name = "NAME=VALUE")]
    b_where: Vec<Condition>,
    #[command(flatten)]
    keys: KeyFilterArgs,
    #[command(flatten)]
    shared: SharedArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let side = |file: Option<&PathBuf>, stream: Option<&String>| SubjectArgs {
        files: Vec::from_iter(file.cloned()),
        stream: stream.cloned(),
        shared: args.shared.clone(),
    };
    let (a, mut b) = (
        side(args.files.first(), args.stream.first()),
        side(args.files.last(), args.stream.last()),
    );
    let has_own_window = args.b_last.is_some() || args.b_from.is_some() || args.b_to.is_some();
    let given = args.files.len() + args.stream.len();
    let is_one_pipe = a.files == b.files && a.files.iter().any(|file| !file.is_file());
    if !(given == 2 || (given == 1 && (has_own_window || !args.b_where.is_empty())))
        || (is_one_pipe && a.read_files().is_ok())
    {
        return Err(Error::invalid(
            "give two files or two streams, or one file or stream with --b-last, --b-from, --b-to or --b-where",
        ));
    }
    if has_own_window {
        (b.shared.last, b.shared.from, b.shared.to) = (args.b_last, args.b_from, args.b_to);
    }
    if !args.b_where.is_empty() {
        b.shared.conditions = args.b_where;
    }
    let sketch = |subject| super::sketch::of(subject, &args.keys, "minhash");
    let answer = shardtop_coordinator::comparison(sketch(&a)?, sketch(&b)?)?;
    args.output.show(&answer, |_| table(&answer))?;
    output::qualify(None, answer.window_a.as_ref());
    Ok(output::qualify(answer.shards.as_ref(), answer.window_b.as_ref()))
}

fn table(answer: &pb::CompareResponse) -> Table {
    let mut table = Table::new(["set", "estimate", "lower", "upper"]);
    for (name, size) in [
        ("union", answer.union),
        ("intersection", answer.intersection),
        ("only_a", answer.only_a),
        ("only_b", answer.only_b),
    ] {
        table.rows.extend(size.map(|it| {
            vec![
                Cell::text(name),
                Cell::Count(it.estimate),
                Cell::Count(it.lower),
                Cell::bound(it.upper),
            ]
        }));
    }
    let share = |value: Option<f64>| {
        Cell::Number(value.map(|value| format!("{value:.4}")).unwrap_or_default())
    };
    table.rows.extend(answer.jaccard.map(|it| {
        vec![
            Cell::text("jaccard"),
            share(Some(it.estimate)),
            share(Some(it.lower)),
            share(it.upper),
        ]
    }));
    table
}
