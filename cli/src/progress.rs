//! The one line that a long command keeps up to date.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

static LINE: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// For whatever is printed while there may be such a line, which would otherwise stay between the rows.
pub fn above_progress<T>(print: impl FnOnce() -> T) -> T {
    LINE.suspend(print)
}

/// On standard error: a bar on a terminal, and elsewhere a line for each tenth of long work.
pub struct Progress {
    bar: ProgressBar,
    what: &'static str,
    total: u64,
}

impl Progress {
    pub fn new(what: &'static str, total: usize) -> Self {
        let style = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len}, {eta} left").expect("a valid template");
        Self::start(what, ProgressBar::new(total as u64).with_style(style))
    }

    /// For work whose end is not known. It shows only on a terminal.
    pub fn unbounded(what: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg}: {pos}").expect("a valid template");
        Self::start(what, ProgressBar::no_length().with_style(style))
    }

    /// For work of which only the time can be told.
    pub fn waiting(what: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg} {spinner} {elapsed}").expect("a valid template");
        let progress = Self::start(what, ProgressBar::no_length().with_style(style));
        progress.bar.enable_steady_tick(Duration::from_millis(200));
        progress
    }

    fn start(what: &'static str, bar: ProgressBar) -> Self {
        Self { what, total: bar.length().unwrap_or(0), bar: LINE.add(bar.with_message(what)) }
    }

    pub fn reach(&self, count: usize) {
        self.bar.set_position(count as u64);
    }

    pub fn advance(&self, count: usize) {
        let before = self.bar.position();
        self.bar.inc(count as u64);
        let done = self.bar.position();
        if self.bar.is_hidden() && self.total >= 1000 && done * 10 / self.total > before * 10 / self.total {
            eprintln!("{} {done}/{}", self.what, self.total);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        LINE.remove(&self.bar);
    }
}
