//! Standard output: tables for people, or JSON lines for programs.

use std::fmt::Display;
use std::io::Write;

use comfy_table::Table;
use gridpost_domain::{printable, printable_json};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde::Serialize;

pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// A closed pipe, as after `| head`, ends the command quietly.
    pub fn bytes(&self, bytes: &[u8]) {
        let mut stdout = std::io::stdout().lock();
        if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            if error.kind() != std::io::ErrorKind::BrokenPipe {
                eprintln!("gridpost: cannot write the output: {error}");
                std::process::exit(1);
            }
            std::process::exit(141);
        }
    }

    /// One line, whatever the text holds. For people only.
    pub fn say(&self, text: impl Display) {
        if !self.is_json {
            self.bytes(format!("{}\n", printable(&text.to_string())).as_bytes());
        }
    }

    /// As `say`, but with `--json` it goes to standard error, where each line of the output is one thing.
    pub fn aside(&self, text: impl Display) {
        if self.is_json { eprintln!("{}", printable(&text.to_string())) } else { self.say(text) }
    }

    /// For text whose line breaks are our own, or are the point.
    pub fn say_lines(&self, text: impl Display) {
        for line in text.to_string().lines() {
            self.say(line);
        }
    }

    /// For programs only.
    pub fn json(&self, value: &impl Serialize) {
        self.json_lines(std::slice::from_ref(value));
    }

    /// As `json` for each, in one write.
    pub fn json_lines(&self, values: &[impl Serialize]) {
        if self.is_json {
            let line = |value| format!("{}\n", printable_json(&serde_json::to_string(value).expect("only text keys")));
            self.bytes(String::from_iter(values.iter().map(line)).as_bytes());
        }
    }

    pub fn table<const N: usize>(&self, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        if self.is_json {
            return;
        }
        let mut table = Table::new();
        table.load_preset(comfy_table::presets::NOTHING).set_header(header);
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        self.say_lines(table.trim_fmt());
    }
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

pub fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%SZ").to_string()
}

pub fn age(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        7200..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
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
        Self { bar: ProgressBar::new(total as u64).with_style(style).with_message(what), what, total: total as u64 }
    }

    /// For work whose end is not known. It shows only on a terminal.
    pub fn unbounded(what: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg}: {pos}").expect("a valid template");
        Self { bar: ProgressBar::no_length().with_style(style).with_message(what), what, total: 0 }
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
    }
}

/// In the unified format.
pub fn diff((old_name, old): (&str, &str), (new_name, new): (&str, &str)) -> String {
    let changes = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(5)).diff_lines(old, new);
    changes.unified_diff().missing_newline_hint(false).header(old_name, new_name).to_string()
}
