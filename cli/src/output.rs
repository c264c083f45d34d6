//! Standard output: tables for people, or JSON lines for programs.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use anyhow::{Result, ensure};
use console::Term;
use gridpost_domain::{printable, printable_json};
use jiff::Timestamp;
use serde::Serialize;

use crate::progress::above_progress;
use crate::table::{Table, labelled};

pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// A closed pipe, as after `| head`, ends the command quietly.
    pub fn bytes(&self, bytes: &[u8]) {
        let mut stdout = std::io::stdout().lock();
        if let Err(error) = above_progress(|| stdout.write_all(bytes).and_then(|()| stdout.flush())) {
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
        if self.is_json { above_progress(|| eprintln!("{}", printable(&text.to_string()))) } else { self.say(text) }
    }

    /// For text whose line breaks are our own, or are the point.
    pub fn say_lines(&self, text: impl Display) {
        for line in text.to_string().lines() {
            self.say(line);
        }
    }

    /// In a terminal, the text is wrapped at its spaces and stays right of the label.
    pub fn say_wrapped(&self, label: &str, text: &str) {
        match Term::stdout().size_checked() {
            Some((_, width)) => self.say_lines(labelled(label, &printable(text), width)),
            None => self.say(format!("{label}{text}")),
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
        self.table_sparing(&[], header, rows);
    }

    /// In a narrow terminal it leaves the `spare` columns out, in that order.
    pub fn table_sparing<const N: usize>(
        &self,
        spare: &[&str],
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        if self.is_json {
            return;
        }
        let table = Table::new(header, rows);
        self.say_lines(match Term::stdout().size_checked() {
            Some((_, width)) => table.fitted(width.into(), spare),
            None => table.whole(),
        });
    }
}

/// Only a person is asked. A script goes on, and so does `--yes`.
pub fn confirm(question: &str, is_agreed: bool) -> Result<()> {
    if is_agreed || !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(());
    }
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
    Ok(())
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

/// In the unified format.
pub fn diff((old_name, old): (&str, &str), (new_name, new): (&str, &str)) -> String {
    let changes = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(5)).diff_lines(old, new);
    changes.unified_diff().missing_newline_hint(false).header(old_name, new_name).to_string()
}
