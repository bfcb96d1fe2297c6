use std::io::IsTerminal;
use std::path::PathBuf;

use shardtop_core::{Error, Result};
use shardtop_proto::v1 as pb;

use crate::files::Needed;
use crate::subject::{KeyFilterArgs, SubjectArgs};
use crate::{Ending, output};

pub const EXAMPLES: &str = "\
Examples:
  shardtop sketch --kind hll --stream users --last 24h --output today.hll
  shardtop sketch --kind bloom --field client access.log > clients.bloom";

#[derive(clap::Args)]
pub struct Args {
    /// HyperLogLog, MinHash (Theta), or a Bloom filter with 1% false positives
    #[arg(long, value_parser = ["hll", "minhash", "bloom"])]
    kind: String,
    /// Where to write the bytes [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    keys: KeyFilterArgs,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    if args.output.is_none() && std::io::stdout().is_terminal() {
        return Err(Error::invalid("a sketch is not text; give --output FILE, or redirect it"));
    }
    let answer = of(&args.subject, &args.keys, &args.kind)?;
    match &args.output {
        Some(path) => {
            std::fs::write(path, &answer.sketch).map_err(|cause| Error::io("write", path, cause))?
        }
        None => output::print(&answer.sketch)?,
    }
    Ok(output::qualify(answer.shards.as_ref(), answer.window.as_ref()))
}

pub fn of(subject: &SubjectArgs, keys: &KeyFilterArgs, kind: &str) -> Result<pb::SketchResponse> {
    let needed = shardtop_coordinator::kept_sketch(kind)?.map_or(Needed::All, Needed::Sketch);
    let mut subject = subject.open(keys, |job| {
        job.needed = needed;
        Ok(())
    })?;
    let mut answer = match subject.take_sketch() {
        None => subject.wait(
            subject.client.sketch(pb::SketchRequest { scope: subject.scope(), kind: kind.into() }),
        )?,
        Some((sketch, _, shards)) => {
            pb::SketchResponse { sketch: sketch.to_bytes().into(), shards, window: None }
        }
    };
    subject.fix_window(&mut answer.window);
    Ok(answer)
}
