//! Follows growing files through rotation and through restarts.
//!
//! A path has a cursor for the file that is there now, and one for each that was rotated away and
//! may still hold unread lines. Files are known by their content, so a cursor finds its file again
//! whether it was renamed, copied or compressed.

mod cursor;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use shardtop_core::{Error, Result};

use self::cursor::{Cursor, Mark, inode_of, open_unpacked, start_of};
use crate::{Chunk, InputFile, Spec, open};

/// A program may write to its old log until it is told to reopen.
const KEEP_ROTATED: Duration = Duration::from_secs(60);
/// Covers a copy that was made just before a look, and truncated from just after.
const LOOK_BACK: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    flags: u64,
    paths: BTreeMap<String, SavedPath>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedPath {
    marks: Vec<Mark>,
    since: SystemTime,
}

struct Followed {
    source: InputFile,
    /// Oldest first.
    cursors: Vec<Cursor>,
    /// A rotated file that changed after this, and has no cursor, has never been seen.
    since: SystemTime,
}

pub struct Follower {
    spec: Arc<Spec>,
    paths: Vec<Followed>,
    /// Lines that may have been lost, for the caller to report.
    pub gaps: Vec<String>,
}

impl Follower {
    /// Starts at the beginning of each file, or where an earlier run's checkpoint says.
    pub fn new(spec: Arc<Spec>, files: &[InputFile], checkpoint: &[u8]) -> Result<Self> {
        let followed = |source: &InputFile| Followed {
            source: source.clone(),
            cursors: Vec::new(),
            since: SystemTime::now(),
        };
        let mut follower =
            Self { spec, paths: files.iter().map(followed).collect(), gaps: Vec::new() };
        if checkpoint.is_empty() {
            return Ok(follower);
        }
        let fresh = follower.state();
        let is_same = |saved: &Checkpoint| {
            saved.flags == fresh.flags && saved.paths.keys().eq(fresh.paths.keys())
        };
        let saved = serde_json::from_slice(checkpoint).ok().filter(is_same).ok_or_else(|| {
            Error::taken("the job was run with other files or other flags; give those again, or use a new name")
        })?;
        for followed in &mut follower.paths {
            let SavedPath { marks, since } = saved.paths[&followed.key()].clone();
            followed.since = since;
            marks.into_iter().for_each(|mark| followed.find_again(mark, &mut follower.gaps));
            followed.take_in_rotated(true);
        }
        Ok(follower)
    }

    fn state(&self) -> Checkpoint {
        let saved = |it: &Followed| SavedPath {
            marks: it.cursors.iter().map(|cursor| cursor.mark).collect(),
            since: it.since,
        };
        Checkpoint {
            flags: xxhash_rust::xxh3::xxh3_64(self.spec.job_text().as_bytes()),
            paths: self.paths.iter().map(|it| (it.key(), saved(it))).collect(),
        }
    }

    /// Where every file stands after the chunks returned so far.
    pub fn checkpoint(&self) -> Vec<u8> {
        serde_json::to_vec(&self.state()).unwrap_or_default()
    }

    /// The records that have come since the last call, up to about so many bytes.
    pub fn poll(&mut self, most_bytes: usize) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::new();
        let share = most_bytes / self.paths.len().max(1);
        for followed in &mut self.paths {
            followed.look_around(&mut self.gaps);
            followed.read(&self.spec, share, &mut chunks)?;
        }
        Ok(chunks)
    }
}

impl Followed {
    fn key(&self) -> String {
        std::path::absolute(&self.source.path).unwrap_or_default().to_string_lossy().into()
    }

    fn has_cursor(&self, file: &File) -> bool {
        self.cursors.iter().any(|cursor| cursor.mark.inode == inode_of(file))
    }

    fn look_around(&mut self, gaps: &mut Vec<String>) {
        let now = SystemTime::now();
        for cursor in std::mem::take(&mut self.cursors) {
            match cursor.mark.fits(&cursor.file) {
                true => self.cursors.push(cursor),
                false => self.find_again(cursor.mark, gaps),
            }
        }
        let current = File::open(&self.source.path).ok().filter(|file| !self.has_cursor(file));
        self.cursors.extend(current.map(|file| Cursor::new(file, None)));
        self.take_in_rotated(false);
        self.since = self.since.max(now - LOOK_BACK);
    }

    /// The files beside this one whose names start like its own, the newest first.
    fn relatives(&self) -> Vec<(SystemTime, PathBuf)> {
        let path = std::fs::canonicalize(&self.source.path).unwrap_or_else(|_| self.key().into());
        let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
        let entries =
            path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let mut relatives: Vec<_> = entries
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(stem))
            .filter_map(|entry| {
                Some((
                    entry.metadata().ok().filter(|it| it.is_file())?.modified().ok()?,
                    entry.path(),
                ))
            })
            .collect();
        relatives.sort_by(|a, b| b.cmp(a));
        relatives
    }

    fn find_again(&mut self, mark: Mark, gaps: &mut Vec<String>) {
        // With nothing read there is nothing to know the file by, and nothing to go on from.
        if mark.offset == 0 {
            return;
        }
        let relatives = self.relatives();
        let files = || relatives.iter().filter_map(|(_, path)| File::open(path).ok());
        let same_inode = files().filter(|file| inode_of(file) == mark.inode);
        let copies = relatives.iter().filter_map(|(_, path)| open_unpacked(path).ok());
        match same_inode.chain(copies).find(|file| mark.fits(file) && !self.has_cursor(file)) {
            Some(file) => self.cursors.push(Cursor::new(file, Some(mark))),
            None => gaps.push(format!(
                "{} was replaced or cut short, and no copy of it is beside it: any lines after line {} of the old file are not counted",
                self.source.name(),
                mark.line - 1
            )),
        }
    }

    /// Gives a cursor to each file that was filled and rotated away between two looks.
    fn take_in_rotated(&mut self, also_compressed: bool) {
        let name = self.source.path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_rotated = |path: &PathBuf| {
            let ending = path.file_name().and_then(|it| it.as_encoded_bytes().strip_prefix(name));
            matches!(ending, Some([b'.' | b'-' | b'_', b'0'..=b'9', ..]))
        };
        let recent = self
            .relatives()
            .into_iter()
            .filter(|(changed, path)| *changed > self.since && is_rotated(path));
        for (_, path) in recent.collect::<Vec<_>>() {
            let Ok(file) = (if also_compressed { open_unpacked(&path) } else { File::open(&path) })
            else {
                continue;
            };
            let start = start_of(&file);
            // A copy, whole or under way, of a file that is being read is no new file.
            let current = File::open(&self.source.path).ok();
            let mut known =
                self.cursors.iter().map(|cursor| &cursor.file).chain(&current).map(start_of);
            let is_copy = known.any(|known| {
                !known.is_empty() && (known.starts_with(&start) || start.starts_with(&known))
            });
            if !start.is_empty()
                && !is_copy
                && !open::is_compressed(&start)
                && !self.has_cursor(&file)
            {
                self.cursors.insert(0, Cursor::new(file, None));
            }
        }
    }

    fn read(&mut self, spec: &Spec, mut room: usize, chunks: &mut Vec<Chunk>) -> Result<()> {
        let current = File::open(&self.source.path).ok().map(|file| inode_of(&file));
        let mut finished = Vec::new();
        for cursor in &mut self.cursors {
            let is_final = current.is_some_and(|it| it != cursor.mark.inode)
                && cursor.last_growth.elapsed() >= KEEP_ROTATED;
            let before = cursor.mark.offset;
            loop {
                let Some(chunk) =
                    cursor.read(spec, &self.source, is_final && cursor.mark.offset == before)?
                else {
                    finished.extend(
                        (is_final && cursor.mark.offset == before).then_some(cursor.mark.inode),
                    );
                    break;
                };
                room = room.saturating_sub(chunk.byte_len());
                chunks.push(chunk);
                if room == 0 {
                    break;
                }
            }
        }
        self.cursors.retain(|cursor| !finished.contains(&cursor.mark.inode));
        Ok(())
    }
}
