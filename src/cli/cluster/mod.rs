//! The cluster commands, and the flags that they share.

mod export;
mod import;
mod install;
mod report;
mod rollback;
mod status;
mod uninstall;
mod update;

use std::path::PathBuf;
use std::time::Duration;

use super::{Context, ProjectArgs, Result};
use crate::cluster::{self, Access, Cluster, Installer, Options, Spec};
use crate::package::is_object_name;
use crate::project::{self, Lock, Project};
use crate::version::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    Install(install::Args),
    Update(update::Args),
    Status(status::Args),
    Rollback(rollback::Args),
    Uninstall(uninstall::Args),
    Import(import::Args),
    Export(export::Args),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result {
        match self {
            Self::Install(args) => Box::pin(args.run(context)).await,
            Self::Update(args) => Box::pin(args.run(context)).await,
            Self::Status(args) => args.run(context).await,
            Self::Rollback(args) => Box::pin(args.run(context)).await,
            Self::Uninstall(args) => Box::pin(args.run(context)).await,
            Self::Import(args) => args.run(context).await,
            Self::Export(args) => args.run(context).await,
        }
    }
}

#[derive(clap::Args)]
struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, env = "XPKG_CONTEXT", value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,
    /// Crossplane's namespace [default: that of its Deployment, then crossplane-system]
    #[arg(short, long, env = "XPKG_NAMESPACE", value_name = "NAME", value_parser = object_name, help_heading = "Cluster")]
    namespace: Option<String>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER", help_heading = "Cluster", hide_short_help = true)]
    user: Option<String>,
    /// Act as a member of this group
    #[arg(
        long = "as-group",
        value_name = "GROUP",
        requires = "user",
        help_heading = "Cluster",
        hide_short_help = true
    )]
    groups: Vec<String>,
    /// Act with this UID
    #[arg(long = "as-uid", value_name = "UID", requires = "user", help_heading = "Cluster", hide_short_help = true)]
    uid: Option<String>,
}

impl ClusterArgs {
    async fn connect(self) -> Result<Cluster> {
        let Self { kubeconfig, context, namespace, user, groups, uid } = self;
        Ok(Cluster::connect(&Access { kubeconfig, context, namespace, user, groups, uid }).await?)
    }

    /// Runs one operation on the cluster, with its progress on the terminal.
    async fn operate<T>(
        self,
        context: &Context,
        project: Option<&Project>,
        options: Options,
        operation: impl AsyncFnOnce(&Installer<'_>) -> std::result::Result<T, cluster::Error>,
    ) -> Result<T> {
        let client = project.map_or_else(|| context.client.clone(), |project| project.through_mirrors(&context.client));
        let cluster = self.connect().await?;
        Ok(operation(&Installer { cluster: &cluster, client: &client, project, options }).await?)
    }
}

#[derive(clap::Args)]
struct ChangeArgs {
    /// Check everything and show the plan, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// Give up after this long
    #[arg(long, env = "XPKG_TIMEOUT", value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl ChangeArgs {
    fn options(&self, crossplane: Option<&Target>) -> Options {
        Options { dry_run: self.dry_run, timeout: self.timeout, crossplane: crossplane.cloned(), ..Options::default() }
    }
}

fn object_name(text: &str) -> std::result::Result<String, &'static str> {
    is_object_name(text).then(|| text.into()).ok_or("a name has at most 63 lowercase letters, digits, `-` and `.`")
}

/// Here `--crossplane-version` describes the cluster, so a lock made for any other version, or for none, stays fresh.
fn fresh_lock(args: &ProjectArgs, project: &mut Project) -> std::result::Result<Lock, project::Error> {
    if args.crossplane_version.is_some()
        && let Some(lock) = project.read_lock()?
    {
        project.target = lock.crossplane;
    }
    project.fresh_lock()
}

fn load(args: &ProjectArgs) -> Result<(Project, Lock)> {
    let mut project = args.load()?;
    let lock = fresh_lock(args, &mut project)?;
    Ok((project, lock))
}

fn spec_of(context: &Context, project: &Project, lock: Lock) -> Result<Spec> {
    Ok(Spec::new(project, lock, context.client.mirrors())?)
}

/// For commands that work from the cluster's history, and so need only a project's name.
#[derive(clap::Args)]
struct OwnerArgs {
    #[command(flatten)]
    project: ProjectArgs,
    /// The project's name, for when its root file is not at hand
    #[arg(long = "project", value_name = "NAME", value_parser = object_name, conflicts_with = "path")]
    name: Option<String>,
}

impl OwnerArgs {
    fn load(&self) -> Result<Project> {
        match &self.name {
            Some(name) => Ok(Project { name: name.clone(), ..Project::default() }),
            None => self.project.load(),
        }
    }
}
