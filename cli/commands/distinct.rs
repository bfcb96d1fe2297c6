use shardtop_core::Result;
use shardtop_proto::v1 as pb;

use crate::Ending;
use crate::output::{self, Cell, OutputArgs, Table};
use crate::subject::{KeyFilterArgs, SubjectArgs};

pub const EXAMPLES: &str = "\
Examples:
  shardtop distinct --field client access.log
  shardtop distinct --stream hits --last 24h";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    keys: KeyFilterArgs,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let subject = args.subject.open(&args.keys, |_| Ok(()))?;
    let mut answer =
        subject.wait(subject.client.distinct(pb::DistinctRequest { scope: subject.scope() }))?;
    subject.fix_window(&mut answer.window);
    args.output.show(&answer, |_| Table {
        rows: vec![vec![
            Cell::Count(answer.estimate),
            Cell::Count(answer.lower),
            Cell::bound(answer.upper),
        ]],
        footer: vec!["the interval holds the truth 95% of the time".into()],
        ..Table::new(["estimate", "lower", "upper"])
    })?;
    Ok(output::qualify(answer.shards.as_ref(), answer.window.as_ref()))
}
