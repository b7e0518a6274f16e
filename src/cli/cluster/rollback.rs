use super::{ChangeArgs, ClusterArgs, OwnerArgs, report};
use crate::cli::{Context, Result};
use crate::cluster::Options;
use crate::ops;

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
        let session = self.owner.project.session(context);
        let options = Options { activate: self.activate, ..self.change.options() };
        let owner = self.owner.name.as_deref();
        let outcome = ops::rollback(&session, &self.cluster.access(), owner, self.release, &options).await?;
        report::outcome(context.out, &outcome, options.dry_run)?;
        if outcome.plan.changes().next().is_none() && self.release.is_none() {
            context.out.hint("to go further back, name a release; `xpkg status` lists them");
        }
        Ok(())
    }
}
