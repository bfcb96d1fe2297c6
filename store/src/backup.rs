//! Copying a running shard, and bringing the copy back.

use std::fs::File;
use std::io::{Read, Take};
use std::path::Path;

use shardtop_core::{Error, Result};

use crate::Store;
use crate::folder::{FileKind, Folder, MANIFEST, open_listed};
use crate::manifest::Manifest;
use crate::state::Shared;

/// An open file, which stays readable if the shard removes it meanwhile.
pub struct BackupFile {
    pub name: String,
    /// Up to the length that the file had when it was opened.
    pub content: Take<File>,
}

pub(crate) fn pin(shared: &Shared) -> Result<Vec<BackupFile>> {
    let folder =
        shared.folder.as_ref().ok_or_else(|| Error::invalid("a temporary store has no files"))?;
    // No flush or merge can commit meanwhile. The last log may end in a torn frame, as after a crash.
    let manifest = shared.manifest.lock();
    open_all(&folder.join(""), &manifest, &folder.list(FileKind::Log)?)
}

fn open_all(folder: &Path, manifest: &Manifest, logs: &[u64]) -> Result<Vec<BackupFile>> {
    let segments = manifest.segments.iter().map(|listed| FileKind::Segment.name(listed.number));
    let last_log = logs.iter().copied().fold(manifest.first_log, u64::max);
    let logs = (manifest.first_log..=last_log).map(|number| FileKind::Log.name(number));
    let open = |name: String| {
        let path = folder.join(&name);
        let file = open_listed(&path, false)?;
        let size = file.metadata().map_err(|cause| Error::io("read", &path, cause))?.len();
        Ok(BackupFile { name, content: file.take(size) })
    };
    segments.chain(logs).chain([MANIFEST.into()]).map(open).collect()
}

/// Copies a backup into a new data folder, and checks every byte of it. Returns the shard's id.
pub fn restore(backup: &Path, data: &Path, memory_bytes: usize) -> Result<String> {
    let manifest_path = backup.join(MANIFEST);
    let manifest = std::fs::read(&manifest_path).map_err(|cause| {
        Error::invalid(format!(
            "{} is not a finished backup of a shard: {MANIFEST}: {cause}",
            backup.display()
        ))
    })?;
    let manifest = Manifest::parse(&manifest_path, &manifest)?;
    let files = open_all(backup, &manifest, &crate::folder::list(backup, FileKind::Log)?)?;
    let folder = Folder::lock(data)?;
    if folder.join(MANIFEST).exists() || !folder.list(FileKind::Log)?.is_empty() {
        return Err(Error::conflict(format!(
            "{} already holds a shard; restore into a new or empty folder",
            data.display()
        )));
    }
    let paths: Vec<_> = files.iter().map(|file| folder.join(&file.name)).collect();
    let copy = |(mut file, path): (BackupFile, &std::path::PathBuf)| {
        File::create(path)
            .and_then(|mut copy| {
                std::io::copy(&mut file.content, &mut copy).and_then(|_| copy.sync_all())
            })
            .map_err(|cause| Error::io("write", path, cause))
    };
    let restored =
        files.into_iter().zip(&paths).try_for_each(copy).and_then(|()| folder.sync()).and_then(
            |()| {
                drop(folder);
                let store = Store::open(data, memory_bytes)?;
                let segments = store.shared.state.read().segments.clone();
                segments.iter().try_for_each(|segment| segment.verify())
            },
        );
    if let Err(error) = restored {
        // Half a restore must not pass for a shard.
        paths.iter().rev().for_each(|path| _ = std::fs::remove_file(path));
        return Err(error.at(format!("the backup in {} cannot be restored", backup.display())));
    }
    Ok(manifest.shard_id)
}
