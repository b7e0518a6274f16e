use super::{Context, ProjectArgs, Result};
use crate::diagnostic::counted;
use crate::ops::{self, LockOptions, LockOutcome, Upgrade};
use crate::project::Resolution;

/// Solve the dependency graph and write xpkg.lock
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg lock
  xpkg lock --check
  xpkg lock --upgrade provider-aws-rds
  xpkg lock --resolution lowest")]
pub struct Args {
    /// Write nothing and make no request; exit 1 if the lock is missing or stale
    #[arg(long, conflicts_with_all = ["upgrade", "resolution", "dry_run"])]
    check: bool,
    /// Move these packages, and only what must move for them; or with none, everything
    #[arg(short = 'U', long, value_name = "PACKAGE", num_args = 0..)]
    upgrade: Option<Vec<String>>,
    /// Which versions to try first [default: highest, or with no --upgrade what the lock has]
    #[arg(long, value_enum)]
    resolution: Option<ResolutionArg>,
    /// Show what would move, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    project: ProjectArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ResolutionArg {
    /// The newest
    Highest,
    /// The oldest, which tests lower bounds
    Lowest,
    /// The oldest of each root, and the newest of everything else
    LowestDirect,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let session = self.project.session(context);
        if self.check {
            return print(context, "Fresh", &ops::check_lock(&session)?);
        }
        let upgrade = match self.upgrade {
            None => Upgrade::Nothing,
            Some(names) if names.is_empty() => Upgrade::Everything,
            Some(names) => Upgrade::Packages(names),
        };
        let resolution = self.resolution.map(|resolution| match resolution {
            ResolutionArg::Highest => Resolution::Highest,
            ResolutionArg::Lowest => Resolution::Lowest,
            ResolutionArg::LowestDirect => Resolution::LowestDirect,
        });
        let outcome = ops::lock(&session, &LockOptions { upgrade, resolution, dry_run: self.dry_run }).await?;
        if self.dry_run && outcome.is_changed {
            print(context, "Would lock", &outcome)
        } else {
            print_saved(context, &outcome)
        }
    }
}

pub fn print_saved(context: &Context, outcome: &LockOutcome) -> Result {
    print(context, if outcome.is_changed { "Locked" } else { "Unchanged" }, outcome)
}

fn print(context: &Context, verb: &str, LockOutcome { path, lock, .. }: &LockOutcome) -> Result {
    context.out.status(verb, format!("{} ({})", path.display(), counted(lock.packages().len(), "package")));
    context.out.answer(lock, None::<String>)
}
