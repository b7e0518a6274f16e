//! Reports how the packages of an install are getting on.

use std::collections::HashMap;

use tokio::time::Instant;

use crate::cluster::{Health, PackageState};
use crate::{Reporter, Task};

/// The last known state of each package, by its place in the plan.
pub(super) struct Progress<'a> {
    reporter: &'a dyn Reporter,
    packages: HashMap<usize, Tracked>,
}

struct Tracked {
    state: PackageState,
    since: Instant,
    /// Present for as long as the package is waited for.
    task: Option<Box<dyn Task>>,
}

impl<'a> Progress<'a> {
    pub fn new(reporter: &'a dyn Reporter) -> Self {
        Self { reporter, packages: HashMap::new() }
    }

    /// Reports a package's state if that has changed, and returns when it last did.
    pub fn update(&mut self, index: usize, state: &PackageState) -> Instant {
        if let Some(known) = self.packages.get(&index)
            && known.state == *state
        {
            return known.since;
        }
        let previous = self.packages.remove(&index);
        let is_first = previous.is_none();
        let mut task = previous.and_then(|previous| previous.task);
        let name = format!("{} `{}`", state.kind, state.name);
        if matches!(state.health, Health::Waiting(_)) {
            task.get_or_insert_with(|| self.reporter.task(&name)).waiting(&state.health);
        } else {
            // The task ends first, so that a terminal clears its line before the status appears.
            task = None;
        }
        match state.health {
            Health::Inactive => {
                self.reporter.status("Inactive", &format!("{name}; `xpkg install --activate` activates it"))
            }
            // A package that was healthy from the start is not worth a line.
            Health::Healthy if !is_first => self.reporter.status("Healthy", &name),
            Health::Healthy | Health::Waiting(_) => {}
        }
        let since = Instant::now();
        self.packages.insert(index, Tracked { state: state.clone(), since, task });
        since
    }
}
