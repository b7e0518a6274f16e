use super::{ChangeArgs, ClusterArgs, OwnerArgs, report};
use crate::cli::{Context, Result};
use crate::ops;

/// Remove what a project owns from a cluster
///
/// Refuses while another package depends on one of the project's, or while any of their types has
/// objects other than the project's own resources. Then removes those resources, the packages with
/// parents first, and the history.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg uninstall --dry-run
  xpkg uninstall --project platform --context staging")]
pub struct Args {
    #[command(flatten)]
    owner: OwnerArgs,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let session = self.owner.project.session(context);
        let options = self.change.options();
        let outcome = ops::uninstall(&session, &self.cluster.access(), self.owner.name.as_deref(), &options).await?;
        report::outcome(context.out, &outcome, options.dry_run)
    }
}
