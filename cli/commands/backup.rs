use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use shardtop_core::{Error, Result, limits};

use super::serve::shard_folder;
use crate::connection::ConnectionArgs;
use crate::progress::Progress;
use crate::{Ending, RUNTIME, output};

pub const EXAMPLES: &str = "\
The backup holds every write that was acknowledged before it began. Through a coordinator or
`serve`, it has a folder for each shard: shard-0, shard-1 and so on.

Examples:
  shardtop backup backups/2024-03-04
  shardtop backup --server http://127.0.0.1:7412 backups/shard-a";

#[derive(clap::Args)]
pub struct Args {
    /// A folder that does not exist yet, or is empty
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    to: PathBuf,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> Result<Ending> {
    if args.to.is_file() || args.to.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::invalid(format!(
            "{} is not empty; back up to a new folder",
            args.to.display()
        )));
    }
    let mut chunks = RUNTIME.block_on(args.connection.client()?.backup())?;
    let progress = Progress::waiting();
    // `restore` refuses the backup for as long as this file is in it.
    let marker = args.to.join(super::restore::UNFINISHED);
    create(&marker)?;
    let (mut paths, mut file, mut bytes) = (Vec::<PathBuf>::new(), None, 0);
    while let Some(chunk) = RUNTIME.block_on(chunks.try_next())? {
        // The server must not be able to write outside the folder.
        limits::check_name("file", &chunk.file)?;
        let path = chunk
            .shard
            .map_or(args.to.clone(), |shard| shard_folder(&args.to, shard as usize))
            .join(&chunk.file);
        if paths.last() != Some(&path) {
            file = Some(create(&path)?);
            paths.push(path.clone());
        }
        file.iter()
            .try_for_each(|mut file| file.write_all(&chunk.data))
            .map_err(|cause| Error::io("write", &path, cause))?;
        bytes += chunk.data.len() as u64;
    }
    paths
        .iter()
        .flat_map(|path| path.ancestors().take(2))
        .chain([args.to.as_path()])
        .try_for_each(sync)?;
    fs::remove_file(&marker).map_err(|cause| Error::io("remove", &marker, cause))?;
    sync(&args.to)?;
    drop(progress);
    output::print(format!("backed up {} to {}\n", bytesize::ByteSize(bytes), args.to.display()))
        .map(|()| Ending::Whole)
}

fn create(path: &Path) -> Result<File> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| File::create_new(path)).map_err(|cause| Error::io("make", path, cause))
}

fn sync(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| file.sync_all())
        .map_err(|cause| Error::io("sync", path, cause))
}
