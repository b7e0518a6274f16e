//! Keeps file locks and long reads off Tokio's executor.

use std::num::NonZero;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

/// Reading and hashing this many bytes takes about a millisecond. For less, a thread is not worth its cost.
const LARGE: u64 = 1 << 20;

/// More threads than cores would hash no faster, and each one holds buffers.
static CORES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));

/// Whether reading `size` bytes would hold up the executor.
pub(super) fn is_large(size: u64) -> bool {
    size > LARGE
}

/// Runs `work` on a thread that may block. It runs to its end even if the future is dropped.
pub(super) async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs `work`, which reads `size` bytes and waits for nothing else, on another thread if that is a lot.
pub(super) async fn if_large<T: Send + 'static>(size: u64, work: impl FnOnce() -> T + Send + 'static) -> T {
    if !is_large(size) {
        return work();
    }
    let permit = CORES.acquire().await;
    run(move || {
        let _permit = permit;
        work()
    })
    .await
}
