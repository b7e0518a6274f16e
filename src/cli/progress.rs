//! Shows a copy's progress: a bar on a terminal, and plain lines anywhere.

use std::sync::Arc;

use indicatif::{DecimalBytes, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::output::Output;
use crate::diagnostic::counted;
use crate::oci::copy::{Outcome, Progress};

struct Bar {
    bar: ProgressBar,
    out: Output,
    verb: &'static str,
}

/// `verb` starts the line for each image that had something to send.
pub fn bar(out: Output, verb: &'static str) -> Arc<dyn Progress> {
    let target = if out.is_quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
    let style =
        ProgressStyle::with_template("{bar:32} {decimal_bytes}/{decimal_total_bytes} at {decimal_bytes_per_sec}")
            .expect("the template is valid");
    Arc::new(Bar {
        bar: ProgressBar::with_draw_target(None, target).with_style(style).with_finish(ProgressFinish::AndClear),
        out,
        verb,
    })
}

impl Progress for Bar {
    fn planned(&self, bytes: u64) {
        self.bar.set_length(bytes);
    }

    fn advanced(&self, bytes: u64) {
        self.bar.inc(bytes);
    }

    fn finished(&self, outcome: &Outcome) {
        let place = outcome.target.split_once("@sha256:").map_or(outcome.target.as_str(), |(place, _)| place);
        let attachments = if outcome.attachments > 0 {
            format!(", with {}", counted(outcome.attachments, "attachment"))
        } else {
            String::new()
        };
        self.bar.suspend(|| match outcome.missing.is_empty() {
            true => self.out.status("Unchanged", place),
            false => self.out.status(self.verb, format!("{place} ({}{attachments})", DecimalBytes(outcome.bytes))),
        });
    }
}
