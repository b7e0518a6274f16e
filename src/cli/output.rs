//! The one owner of the terminal. Data goes to stdout, and narration to stderr.
//!
//! Any of it may quote a package or a registry, so all of it is escaped on the way out.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::{Result, progress};
use crate::files::AtPath;
use crate::{Diagnostic, Reporter, Task, Warning, escape};

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
    pub is_quiet: bool,
    pub is_verbose: bool,
}

fn narrate(colour: AnsiColor, label: &str, text: &dyn Display) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let line = format!("{style}{label}{style:#} {}\n", escape::escaped(&text.to_string()));
    let _ = progress::aside(|| anstream::stderr().write_all(line.as_bytes()));
}

/// A reader that has seen enough is no error.
fn print(text: &str) -> Result {
    if !text.is_empty() {
        progress::end();
    }
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result.at("write", Path::new("standard output"))?),
    }
}

impl Output {
    /// Writes to stdout.
    pub fn data(self, text: &str) -> Result {
        print(&escape::escaped(text))
    }

    /// Gives GitHub's runner one command of our own, written without its leading `::`.
    pub fn workflow_command(self, command: &str) -> Result {
        print(&format!("::{}\n", escape::escaped(command)))
    }

    pub fn json(self, value: &impl Serialize) -> Result {
        self.data(&format!("{:#}\n", serde_json::json!(value)))
    }

    /// Writes a command's answer: `value` under `--json`, and otherwise the lines.
    pub fn answer<L: Display>(self, value: &impl Serialize, lines: impl IntoIterator<Item = L>) -> Result {
        if self.is_json {
            self.json(value)
        } else {
            self.data(&lines.into_iter().map(|line| format!("{line}\n")).collect::<String>())
        }
    }

    /// Says what was done, as in `Pushed x`.
    pub fn status(self, verb: &str, text: impl Display) {
        if !self.is_quiet {
            narrate(AnsiColor::Green, &format!("{verb:>10}"), &text);
        }
    }

    pub fn hint(self, hint: impl Display) {
        if !self.is_quiet {
            narrate(AnsiColor::Cyan, "hint:", &hint);
        }
    }

    /// Prints an error, or each of those that it gathers, with each distinct hint once.
    pub fn error(self, error: &dyn Diagnostic) {
        let parts = error.parts();
        let mut hinted = std::collections::HashSet::new();
        for error in if parts.is_empty() { vec![error] } else { parts } {
            narrate(AnsiColor::Red, "error:", &error);
            if let Some(hint) = error.hint()
                && hinted.insert(hint.clone())
            {
                self.hint(hint);
            }
        }
    }
}

impl Reporter for Output {
    /// Warnings survive `--quiet`, since some of them report a moved tag.
    fn warning(&self, warning: &Warning) {
        narrate(AnsiColor::Yellow, "warning:", &warning.message);
        if let Some(hint) = &warning.hint {
            self.hint(hint);
        }
    }

    fn status(&self, verb: &str, text: &dyn Display) {
        Output::status(*self, verb, text);
    }

    fn request(&self, line: &dyn Display) {
        if self.is_verbose {
            narrate(AnsiColor::BrightBlack, "request:", line);
        }
    }

    fn task(&self, name: &str) -> Box<dyn Task> {
        Box::new(progress::Indicator::start(*self, name))
    }
}

/// Lines up rows in columns.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [_; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(200));
    let line = |row: &[String; COLUMNS]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
