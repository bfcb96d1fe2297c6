//! A shard's data folder: its lock, and the names of its files.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use shardtop_core::{Error, Result};

pub const MANIFEST: &str = "MANIFEST";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Log,
    Segment,
}

impl FileKind {
    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Segment => "seg",
        }
    }

    pub fn name(self, number: u64) -> String {
        format!("{number:010}.{}", self.extension())
    }
}

#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Makes the folder if need be, and locks it for as long as this value lives.
    pub fn lock(path: &Path) -> Result<Self> {
        let new_folders =
            path.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).count();
        fs::create_dir_all(path).map_err(|cause| Error::io("make the folder", path, cause))?;
        // A new folder is lost with its parent's entry for it.
        for parent in path.ancestors().skip(1).take(new_folders) {
            sync_folder(&parent.join("."))?;
        }
        let lock_path = path.join("LOCK");
        let lock =
            File::create(&lock_path).map_err(|cause| Error::io("open", &lock_path, cause))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::conflict(format!(
                "{} is in use by another shard; stop it, or give another --data",
                path.display()
            ))),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", &lock_path, cause)),
        }
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn path_of(&self, kind: FileKind, number: u64) -> PathBuf {
        self.join(&kind.name(number))
    }

    pub fn list(&self, kind: FileKind) -> Result<Vec<u64>> {
        list(&self.path, kind)
    }

    pub fn create(&self, kind: FileKind, number: u64) -> Result<File> {
        let path = self.path_of(kind, number);
        let file = File::options().read(true).write(true).create_new(true).open(&path);
        let file = file.map_err(|cause| Error::io("make", &path, cause))?;
        self.sync()?;
        Ok(file)
    }

    /// Removes a file that nothing refers to. One that stays is removed at the next start.
    pub fn discard(&self, kind: FileKind, number: u64) {
        let path = self.path_of(kind, number);
        if let Err(cause) = fs::remove_file(&path) {
            tracing::warn!("{}", Error::io("remove", &path, cause));
        }
    }

    /// Replaces a file in one step, durably.
    pub fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let (draft, path) = (self.join(&format!("{name}.new")), self.join(name));
        File::create(&draft)
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()))
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(|cause| Error::io("write", &path, cause))?;
        self.sync()
    }

    pub fn sync(&self) -> Result<()> {
        sync_folder(&self.path)
    }
}

/// The numbers of the files of one kind, in order.
pub fn list(folder: &Path, kind: FileKind) -> Result<Vec<u64>> {
    let failed = |cause| Error::io("list", folder, cause);
    let mut numbers = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed)? {
        let name = entry.map_err(failed)?.file_name().to_string_lossy().into_owned();
        let number = name.split('.').next().and_then(|stem| stem.parse().ok());
        numbers.extend(number.filter(|&number| kind.name(number) == name));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|it| it.sync_all()).map_err(|cause| Error::io("sync", path, cause))
}

/// Opens a file that the manifest says is there.
pub fn open_listed(path: &Path, writable: bool) -> Result<File> {
    File::options().read(true).write(writable).open(path).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => Error::damaged(path, "it is missing"),
        _ => Error::io("open", path, cause),
    })
}
