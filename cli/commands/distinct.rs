use shardtop_core::Result;
use shardtop_core::sketch::{Distinct, Estimate, SketchKind};
use shardtop_proto::v1 as pb;

use crate::Ending;
use crate::files::Needed;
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
    let mut subject = args.subject.open(&args.keys, |job| {
        job.needed = Needed::Sketch(SketchKind::Distinct);
        Ok(())
    })?;
    let mut answer = match subject.take_sketch() {
        None => {
            subject.wait(subject.client.distinct(pb::DistinctRequest { scope: subject.scope() }))?
        }
        Some((sketch, total, shards)) => {
            let Estimate { estimate, lower, upper } =
                Distinct::try_from(sketch)?.estimate().at_most(total);
            pb::DistinctResponse { estimate, lower, upper: Some(upper), shards, window: None }
        }
    };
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
