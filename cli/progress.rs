//! A progress bar on standard error, for work on a terminal that turns out to be long.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use shardtop_input::InputFile;

const SHOW_AFTER: Duration = Duration::from_millis(400);
const REDRAW: Duration = Duration::from_millis(100);

/// The bar goes when this is dropped.
pub struct Progress {
    pub bytes_read: Arc<AtomicU64>,
    drawing: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn of_files(files: &[InputFile]) -> Self {
        let template = match files.iter().map(|file| file.size).sum() {
            Some(size) => (Some(size), "{bar:30} {bytes} of {total_bytes}, {eta} left"),
            None => (None, "{spinner} {bytes}, {bytes_per_sec}"),
        };
        Self::start(template)
    }

    /// For work of unknown size.
    pub fn waiting() -> Self {
        Self::start((None, "{spinner} working, {elapsed}"))
    }

    fn start((size, template): (Option<u64>, &'static str)) -> Self {
        let bytes_read = Arc::<AtomicU64>::default();
        let (position, (stop, stopped)) = (bytes_read.clone(), mpsc::channel());
        let draw = move || {
            let goes_on = |pause| stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
            if !goes_on(SHOW_AFTER) {
                return;
            }
            let style = ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
            while goes_on(REDRAW) {
                bar.set_position(position.load(Relaxed));
            }
            bar.finish_and_clear();
        };
        Self {
            bytes_read,
            drawing: std::io::stderr().is_terminal().then(|| (stop, std::thread::spawn(draw))),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.drawing.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
