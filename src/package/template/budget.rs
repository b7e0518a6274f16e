//! Bounds the time and memory of one rendering. Go sets no bounds, and the engine only some.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use gotmpl::{Result, TemplateError, Value};

/// In bytes of text that is read, made or written.
const TOTAL: usize = 32 << 20;
/// What one step of a pipeline, or one value in a list or a map, counts as.
pub(super) const STEP_COST: usize = 64;
pub(super) const MOST_ITERATIONS: u64 = 1_000_000;
/// The engine would silently cut a greater width to this one.
pub(super) const WIDEST: usize = u16::MAX as usize;
const DEEPEST_VALUE: usize = 256;

/// A limit that a template ran into.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TemplateLimit {
    #[error("it needs more than the limit of 32 MiB of text or about 500000 steps")]
    Work,
    #[error("its loops run more than the limit of {MOST_ITERATIONS} times")]
    Iterations,
    #[error("its calls and blocks nest more than the limit of 200 deep")]
    CallDepth,
    #[error("it makes a value that nests more than the limit of {DEEPEST_VALUE} deep")]
    ValueDepth,
    #[error("it asks for a width or a precision above the limit of {WIDEST}")]
    Width,
}

/// What one rendering has used. The engine needs its functions to be `Sync`.
#[derive(Default)]
pub(super) struct Budget {
    spent: AtomicUsize,
    exceeded: OnceLock<TemplateLimit>,
}

impl Budget {
    /// The limit that stopped the rendering, which the engine's error type cannot carry.
    pub fn exceeded(&self) -> Option<TemplateLimit> {
        self.exceeded.get().copied()
    }

    /// Records `limit`, and gives an error that stops the engine.
    pub fn refuse(&self, limit: TemplateLimit) -> TemplateError {
        TemplateError::Exec(self.exceeded.get_or_init(|| limit).to_string())
    }

    pub fn charge(&self, cost: usize) -> Result<()> {
        let spent = self.spent.load(Ordering::Relaxed).saturating_add(cost);
        self.spent.store(spent, Ordering::Relaxed);
        if spent > TOTAL {
            return Err(self.refuse(TemplateLimit::Work));
        }
        Ok(())
    }

    /// Charges for visiting all of `value`, and gives that cost as its size.
    ///
    /// Maps share their members, so `dict "a" $d "b" $d` doubles that size while it takes no memory.
    pub fn charge_whole(&self, value: &Value) -> Result<usize> {
        let mut size = 0;
        let mut pending = vec![(value, 0)];
        while let Some((value, depth)) = pending.pop() {
            if depth > DEEPEST_VALUE {
                return Err(self.refuse(TemplateLimit::ValueDepth));
            }
            let mut cost = STEP_COST;
            match value {
                Value::String(text) => cost += text.len(),
                Value::List(items) => pending.extend(items.iter().map(|item| (item, depth + 1))),
                Value::Map(fields) => {
                    cost += fields.keys().map(|key| key.len()).sum::<usize>();
                    pending.extend(fields.values().map(|field| (field, depth + 1)));
                }
                _ => {}
            }
            self.charge(cost)?;
            size += cost;
        }
        Ok(size)
    }
}
