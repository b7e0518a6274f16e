//! Remembers temporary files, so that a process which must end at once can still remove them.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// A path stays listed after its file is renamed or removed. The names are random, so no other file takes it.
static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Makes a temporary file or directory, and remembers it.
pub(crate) fn create<T: AsRef<Path>>(make: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut paths = PATHS.lock();
    // Forgetting the finished files only when the list is full keeps the cost for each file constant.
    if paths.len() == paths.capacity() {
        paths.retain(|path| path.exists());
        let kept = paths.len();
        paths.reserve(kept.max(64));
    }
    make().inspect(|made| paths.push(made.as_ref().into()))
}

/// Removes those that remain, and ends the process before any other is made.
#[cfg(feature = "cli")]
pub(crate) fn remove_and_exit(code: u8) -> ! {
    let paths = PATHS.lock();
    for path in paths.iter() {
        let _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path));
    }
    std::process::exit(code.into())
}
