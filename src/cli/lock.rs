use super::{Context, ProjectArgs, Result};
use crate::Warning;
use crate::diagnostic::counted;
use crate::project::{self, Lock, Project, Resolution};
use crate::resolve::{Options, Upgrade};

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
    /// Which versions to try first
    #[arg(long, value_enum, default_value_t)]
    resolution: Resolution,
    /// Show what would move, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    project: ProjectArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let project = self.project.load()?;
        if self.check {
            let lock = project.fresh_lock()?;
            return conclude(context, "Fresh", &project, &lock);
        }
        let previous = project.read_lock()?;
        let upgrade = match (self.upgrade, &previous) {
            (Some(names), Some(lock)) if !names.is_empty() => Upgrade::Packages(
                names.iter().map(|name| lock.pick(name).cloned()).collect::<std::result::Result<_, _>>()?,
            ),
            (Some(_), _) => Upgrade::Everything,
            (None, _) => Upgrade::Nothing,
        };
        let lock =
            solve(context, &project, previous.as_ref(), &Options { upgrade, resolution: self.resolution }).await?;
        report_changes(context, previous.as_ref(), &lock);
        if !self.dry_run {
            return save(context, &project, &lock);
        }
        conclude(context, if previous.as_ref() == Some(&lock) { "Unchanged" } else { "Would lock" }, &project, &lock)
    }
}

/// Solves, and enforces the trust policy on the result.
pub async fn solve(context: &Context, project: &Project, previous: Option<&Lock>, options: &Options) -> Result<Lock> {
    let lock = context.solve(project, previous, options).await?;
    context.enforce_trust(&project.through_mirrors(&context.client), &project.trust, &lock).await?;
    Ok(lock)
}

pub fn report_changes(context: &Context, previous: Option<&Lock>, lock: &Lock) {
    for change in project::changes(previous, lock) {
        match change.from.zip(change.to) {
            Some((from, to)) if from.version == to.version => context.out.warn([&Warning::new(change.to_string())]),
            _ => context.out.status(change.verb(), &change),
        }
    }
}

pub fn save(context: &Context, project: &Project, lock: &Lock) -> Result {
    let verb = if lock.write(&project.lock_path())? { "Locked" } else { "Unchanged" };
    conclude(context, verb, project, lock)
}

fn conclude(context: &Context, verb: &str, project: &Project, lock: &Lock) -> Result {
    let size = counted(lock.packages().len(), "package");
    context.out.status(verb, format!("{} ({size})", project.lock_path().display()));
    context.out.answer(lock, None::<String>)
}
