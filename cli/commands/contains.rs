use shardtop_core::Result;
use shardtop_proto::v1 as pb;

use crate::Ending;
use crate::files::Needed;
use crate::output::{self, Cell, OutputArgs, Table};
use crate::subject::SubjectArgs;

pub const EXAMPLES: &str = "\
Examples:
  shardtop contains --key 203.0.113.9 --field client access.log
  shardtop contains --stream hits --key /admin --last 7d";

#[derive(clap::Args)]
pub struct Args {
    /// A key to look for; repeat it for more
    #[arg(long, required = true, allow_hyphen_values = true)]
    key: Vec<String>,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    let subject = args.subject.open(&Default::default(), |job| {
        job.needed = Needed::only(&args.key, &job.input.spec);
        Ok(())
    })?;
    let mut answer = subject.wait(
        subject.client.contains(pb::ContainsRequest { scope: subject.scope(), keys: args.key }),
    )?;
    subject.fix_window(&mut answer.window);
    let row = |it: &pb::Presence| {
        vec![Cell::text(if it.present { "yes" } else { "no" }), Cell::text(&it.key)]
    };
    args.output.show(&answer, |_| Table {
        rows: answer.buckets.iter().map(row).collect(),
        ..Table::new(["present", "key"])
    })?;
    Ok(output::qualify(answer.shards.as_ref(), answer.window.as_ref()))
}
