use super::{ChangeArgs, ClusterArgs, OwnerArgs, report};
use crate::Warning;
use crate::cli::{Context, Result};
use crate::cluster::{Installer, Options};
use crate::project;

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
        let restore = async |installer: &Installer<'_>| installer.rollback(&project.name, self.release).await;
        let outcome = self.cluster.operate(context, Some(&project), options, restore).await?;
        report::outcome(context.out, &outcome, self.change.dry_run)?;

        if outcome.plan.changes().next().is_none() && self.release.is_none() {
            context.out.hint("to go further back, name a release; `xpkg status` lists them");
        }
        // A lock that cannot be read must not fail a rollback that has worked.
        let lock = self.owner.name.is_none().then(|| project.read_lock().ok()).flatten().flatten();
        if !self.change.dry_run
            && lock.is_some_and(|lock| !project::changes(Some(&lock), outcome.plan.lock()).is_empty())
        {
            let warning =
                Warning::new("`xpkg.lock` has other versions, and the next `xpkg install` would return to them");
            context.out.warn([&warning.with_hint("revert the change to `xpkg.lock` and its root file too")]);
        }
        Ok(())
    }
}
