use std::time::Duration;

use serde_json::json;

use super::{Context, Result};
use crate::diagnostic::{byte_size, counted};
use crate::ops;

/// Manage the cache of package metadata
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg cache dir
  xpkg cache prune --older-than 7d")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the cache's directory
    #[command(after_help = "Examples:\n  xpkg cache dir")]
    Dir,
    /// Remove the entries that have not been used lately
    #[command(after_help = "Examples:\n  xpkg cache prune --older-than 7d")]
    Prune {
        /// How long an entry must have lain unused; use is noted once a day
        #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = humantime::parse_duration)]
        older_than: Duration,
    },
    /// Remove every entry
    #[command(after_help = "Examples:\n  xpkg cache clean")]
    Clean,
}

impl Args {
    pub fn run(self, context: &Context) -> Result {
        let unused_for = match self.action {
            Action::Dir => {
                let directory = context.client.cache().ok_or(ops::Error::NoCache)?.directory().to_string_lossy();
                return context.out.answer(&json!({"directory": directory}), [&directory]);
            }
            Action::Prune { older_than } => older_than,
            Action::Clean => Duration::ZERO,
        };
        let freed = ops::prune_cache(&context.session(), unused_for)?;
        context.out.status("Removed", format!("{} ({})", counted(freed.files, "file"), byte_size(freed.bytes)));
        context.out.answer(&freed, None::<String>)
    }
}
