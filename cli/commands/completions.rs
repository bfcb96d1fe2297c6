use clap::CommandFactory;
use clap_complete::Shell;
use shardtop_core::Result;

use crate::{Cli, Ending, output};

pub const EXAMPLES: &str = "\
Examples:
  source <(shardtop completions bash)
  shardtop completions fish > ~/.config/fish/completions/shardtop.fish";

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<Ending> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "shardtop", &mut script);
    output::print(script).map(|()| Ending::Whole)
}
