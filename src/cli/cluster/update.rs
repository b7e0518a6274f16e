use std::time::Duration;

use super::{ChangeArgs, ClusterArgs, install, object_name, report};
use crate::cli::{Context, ProjectArgs, Result};
use crate::cluster::{Options, Single};
use crate::ops;
use crate::package::Kind;

/// Move one installed package to another version
///
/// Solves against what is installed, runs the checks of `install`, and moves a dependency only if
/// the new version needs that. The package keeps its name and its options.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg update provider xpkg.crossplane.io/crossplane-contrib/provider-helm:v1.0.2 --dry-run
  xpkg update function registry.example.com/team/function-tags:v0.3.0 tags --wait 2m")]
pub struct Args {
    /// provider, configuration or function
    kind: Kind,
    /// The new version
    #[arg(value_name = "REF")]
    reference: String,
    /// The name of its object, needed only if the repository changes
    #[arg(value_parser = object_name)]
    name: Option<String>,
    /// Wait this long for it to become healthy [default: do not wait]
    #[arg(short, long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Activate the new revision if activation is manual
    #[arg(long)]
    activate: bool,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let package = Single { name: self.name, is_update: true, ..Single::new(self.kind, self.reference) };
        let options = install::waiting(Options { activate: self.activate, ..self.change.options() }, self.wait);
        let session = self.project.session(context);
        let outcome = ops::install_package(&session, &self.cluster.access(), &package, &options).await?;
        report::outcome(context.out, &outcome, options.dry_run)
    }
}
