//! A thread of their own for the interpreters of CEL and of Go templates, which recurse without a limit
//! and panic on some input.

use std::thread;

/// The system reserves this much address space, but gives memory only to the part that is used.
const SIZE: usize = 512 << 20;

/// Runs `work` on a thread with a deep stack; `None` if it panics.
pub(crate) fn run<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| thread::Builder::new().stack_size(SIZE).spawn_scoped(scope, work).ok()?.join().ok())
}
