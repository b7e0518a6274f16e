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
use crate::cluster::{Access, Options};
use crate::package::is_object_name;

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
    fn access(self) -> Access {
        let Self { kubeconfig, context, namespace, user, groups, uid } = self;
        Access { kubeconfig, context, namespace, user, groups, uid }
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
    fn options(&self) -> Options {
        Options { dry_run: self.dry_run, timeout: self.timeout, ..Options::default() }
    }
}

fn object_name(text: &str) -> std::result::Result<String, &'static str> {
    is_object_name(text).then(|| text.into()).ok_or("a name has at most 63 lowercase letters, digits, `-` and `.`")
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
