use super::report::Reporter;
use super::{ChangeArgs, ClusterArgs, OwnerArgs};
use crate::cli::{Context, Result};
use crate::cluster::{Installer, Options};

/// Restore an earlier release from the cluster's history
///
/// Puts back the whole graph with its options and resources, through the same checks as `install`,
/// and removes what later releases added. Secrets stay as they are, and so does `xpkg.lock`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg rollback --dry-run
  xpkg rollback 4 --project platform")]
pub struct Args {
    /// The release, as `xpkg status` numbers it [default: the last one deployed before the newest]
    release: Option<u64>,
    #[command(flatten)]
    owner: OwnerArgs,
    #[command(flatten)]
    change: ChangeArgs,
    /// Activate the revisions of packages whose activation is manual
    #[arg(long)]
    activate: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let project = self.owner.load()?;
        let options =
            Options { activate: self.activate, ..self.change.options(self.owner.project.crossplane_version.as_ref()) };
        let (cluster, reporter) = (self.cluster.connect().await?, Reporter::new(context.out, options.dry_run));
        let client = project.through_mirrors(&context.client);
        let installer =
            Installer { cluster: &cluster, client: &client, project: Some(&project), options, progress: &reporter };
        reporter.finish(&installer.rollback(&project.name, self.release).await?)
    }
}
