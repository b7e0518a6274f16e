use super::{Context, ProjectArgs, Result};
use crate::diagnostic::counted;
use crate::project::{Lock, Project, Resolution};
use crate::resolve::{self, Options, Solution, Upgrade};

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
            context.out.status(
                "Fresh",
                format!("{} ({})", project.lock_path().display(), counted(lock.packages().len(), "package")),
            );
            return show(context, &lock);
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
            save(context, &project, &lock)?;
        }
        show(context, &lock)
    }
}

/// Solves, and enforces the trust policy on the result.
pub async fn solve(context: &Context, project: &Project, previous: Option<&Lock>, options: &Options) -> Result<Lock> {
    let client = project.through_mirrors(&context.client);
    let Solution { lock, warnings } = resolve::resolve(&client, project, previous, options).await?;
    context.out.warn(&warnings);
    context.enforce_trust(&client, &project.trust, &lock).await?;
    Ok(lock)
}

pub fn report_changes(context: &Context, previous: Option<&Lock>, lock: &Lock) {
    for change in resolve::changes(previous, lock) {
        match change.from.zip(change.to) {
            Some((from, to)) if from.version == to.version => {
                context.out.warn([&crate::Warning::new(change.to_string())])
            }
            _ => context.out.status(change.verb(), &change),
        }
    }
}

pub fn save(context: &Context, project: &Project, lock: &Lock) -> Result {
    let verb = if lock.write(&project.lock_path())? { "Locked" } else { "Unchanged" };
    context
        .out
        .status(verb, format!("{} ({})", project.lock_path().display(), counted(lock.packages().len(), "package")));
    Ok(())
}

pub fn show(context: &Context, lock: &Lock) -> Result {
    if context.out.is_json { context.out.json(lock) } else { Ok(()) }
}
