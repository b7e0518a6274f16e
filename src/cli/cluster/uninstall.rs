use super::report::Reporter;
use super::{ChangeArgs, ClusterArgs, OwnerArgs};
use crate::cli::{Context, Result};
use crate::cluster::Installer;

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
        let (name, options) =
            (self.owner.load()?.name, self.change.options(self.owner.project.crossplane_version.as_ref()));
        let (cluster, reporter) = (self.cluster.connect().await?, Reporter::new(context.out, options.dry_run));
        let installer =
            Installer { cluster: &cluster, client: &context.client, project: None, options, progress: &reporter };
        reporter.finish(&installer.uninstall(&name).await?)
    }
}
