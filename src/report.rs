//! How the library tells its caller what it is doing. It never prints.

use std::fmt::Display;

use crate::Warning;

/// Receives the warnings and progress of everything that is done with one [`Client`](crate::oci::Client).
///
/// Every method does nothing by default, and `()` is the reporter that ignores everything. The text
/// may quote a package or a registry, so escape it before it reaches a terminal.
pub trait Reporter: Send + Sync {
    /// Something is odd, such as a tag that has moved, but the operation goes ahead.
    fn warning(&self, _warning: &Warning) {}

    /// A step is done or under way. `verb` is one or two words, such as `Pushed`, and `text` says of what.
    fn status(&self, _verb: &str, _text: &dyn Display) {}

    /// A registry has answered a request. The line holds no secret.
    fn request(&self, _line: &dyn Display) {}

    /// Work that may take a while has begun. It lasts until the task is dropped.
    #[must_use]
    fn task(&self, _name: &str) -> Box<dyn Task> {
        Box::new(())
    }
}

/// Work in progress, which a terminal shows as a spinner or a bar.
pub trait Task: Send + Sync {
    /// The work cannot go on until something else happens.
    fn waiting(&self, _reason: &dyn Display) {}

    /// The work is to transfer at most this many bytes.
    fn set_total(&self, _bytes: u64) {}

    /// This many more bytes were sent, or turned out not to be needed.
    fn advance(&self, _bytes: u64) {}
}

impl Reporter for () {}

impl Task for () {}

impl dyn Reporter + '_ {
    pub(crate) fn warnings<'a>(&self, warnings: impl IntoIterator<Item = &'a Warning>) {
        for warning in warnings {
            self.warning(warning);
        }
    }
}
