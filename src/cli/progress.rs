//! Shows that work is going on: spinners and bars on a terminal, and plain lines anywhere.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::output::Output;
use crate::{Task, escape};

/// Draws on stderr, and only if that is a terminal.
static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes spinners and bars off the screen while `write` prints, so that no line is mixed with one.
pub fn aside<T>(write: impl FnOnce() -> T) -> T {
    SCREEN.suspend(write)
}

/// Clears the screen for good, since whatever reads our stdout may be about to print on it.
pub fn end() {
    let _ = SCREEN.clear();
    SCREEN.set_draw_target(ProgressDrawTarget::hidden());
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

/// Says what is being done, and for how long, until it is dropped. Ask for no password meanwhile.
fn spinner(out: Output, doing: &str) -> ProgressBar {
    if out.is_quiet || SCREEN.is_hidden() {
        return ProgressBar::hidden();
    }
    let spinner = ProgressBar::hidden().with_style(style("{spinner} {msg} {elapsed}")).with_message(doing.to_owned());
    let spinner = SCREEN.add(spinner.with_finish(ProgressFinish::AndClear));
    spinner.tick();
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

/// A task as a spinner, which becomes a bar once its size is known.
pub struct Indicator {
    out: Output,
    name: String,
    bar: ProgressBar,
}

impl Indicator {
    pub fn start(out: Output, name: &str) -> Self {
        Self { out, name: name.into(), bar: spinner(out, name) }
    }
}

impl Task for Indicator {
    fn waiting(&self, reason: &dyn Display) {
        let line = format!("{}: {reason}", self.name);
        if self.bar.is_hidden() {
            self.out.status("Waiting", line);
        } else {
            self.bar.set_style(style("{spinner:>10} {wide_msg}"));
            self.bar.set_message(escape::escaped(&line).to_string());
        }
    }

    fn set_total(&self, bytes: u64) {
        if bytes > 0 {
            self.bar.set_length(bytes);
            self.bar.set_style(style("{bar:32} {decimal_bytes}/{decimal_total_bytes} at {decimal_bytes_per_sec}"));
            self.bar.force_draw();
        }
    }

    fn advance(&self, bytes: u64) {
        self.bar.inc(bytes);
    }
}
