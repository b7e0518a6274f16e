use std::time::Duration;

use super::{ChangeArgs, ClusterArgs, object_name, report};
use crate::cli::{Context, ProjectArgs, Result};
use crate::cluster::{Options, Single};
use crate::diagnostic::counted;
use crate::ops;
use crate::package::Kind;
use crate::project::{NameRef, PackageOptions};

/// Bring a cluster to the lock, or install one package
///
/// Checks first, and changes nothing unless every check passes. Then applies the runtime configs
/// and mirrors, the packages, and the other resources, and waits until each package's new revision
/// is active and healthy. Running it again finishes an interrupted install.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg install --dry-run
  xpkg install --context production --atomic --prune
  xpkg install --apis-only
  xpkg install provider xpkg.crossplane.io/crossplane-contrib/provider-helm:v1.0.0 --wait 2m")]
pub struct Args {
    /// The kind of one package to install without a project: provider, configuration or function
    #[arg(requires = "reference", conflicts_with_all = ["path", "prune", "atomic", "apis_only"])]
    kind: Option<Kind>,
    /// That package
    #[arg(value_name = "REF")]
    reference: Option<String>,
    /// The name of its object [default: the one that Crossplane would give it]
    #[arg(value_parser = object_name)]
    name: Option<String>,
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    change: ChangeArgs,
    /// Remove the packages and resources that this project owns and no longer asks for
    #[arg(long)]
    prune: bool,
    /// Roll back if the install fails
    #[arg(long)]
    atomic: bool,
    /// Activate the new revisions of packages whose activation is manual
    #[arg(long)]
    activate: bool,
    /// Only establish the packages' CRDs; needs no Crossplane
    #[arg(long, conflicts_with_all = ["prune", "atomic", "activate"])]
    apis_only: bool,
    /// Use this DeploymentRuntimeConfig
    #[arg(long, value_name = "NAME", requires = "kind", help_heading = "One package")]
    runtime_config: Option<String>,
    /// Leave its revisions to be activated by hand
    #[arg(short, long, requires = "kind", help_heading = "One package")]
    manual_activation: bool,
    /// Pull it with these Secrets, in Crossplane's namespace
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "kind", help_heading = "One package")]
    package_pull_secrets: Vec<String>,
    /// Keep this many inactive revisions; 0 keeps all
    #[arg(short, long, value_name = "LIMIT", requires = "kind", help_heading = "One package")]
    revision_history_limit: Option<u32>,
    /// Wait this long for it to become healthy [default: do not wait]
    #[arg(short, long, value_name = "DURATION", value_parser = humantime::parse_duration, requires = "kind", help_heading = "One package")]
    wait: Option<Duration>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let session = self.project.session(context);
        let access = self.cluster.access();
        let options =
            Options { prune: self.prune, atomic: self.atomic, activate: self.activate, ..self.change.options() };
        let outcome = if let Some((kind, reference)) = self.kind.zip(self.reference) {
            let secrets: Vec<_> = self.package_pull_secrets.into_iter().map(NameRef::new).collect();
            let chosen = PackageOptions {
                runtime_config_ref: self.runtime_config.map(NameRef::new),
                revision_activation_policy: self.manual_activation.then(|| "Manual".into()),
                revision_history_limit: self.revision_history_limit,
                package_pull_secrets: (!secrets.is_empty()).then_some(secrets),
                ..PackageOptions::default()
            };
            let package = Single { name: self.name, options: chosen, ..Single::new(kind, reference) };
            ops::install_package(&session, &access, &package, &waiting(options, self.wait)).await?
        } else if self.apis_only {
            let crds = ops::install_apis(&session, &access, &options).await?;
            context.out.status(if options.dry_run { "Checked" } else { "Applied" }, counted(crds.applied.len(), "CRD"));
            return context.out.answer(&crds, &crds.applied);
        } else {
            ops::install(&session, &access, &options).await?
        };
        report::outcome(context.out, &outcome, self.change.dry_run)
    }
}

/// Like Crossplane's own CLI, a command for one package waits only when asked to.
pub(super) fn waiting(options: Options, wait: Option<Duration>) -> Options {
    match wait {
        Some(timeout) if !timeout.is_zero() => Options { timeout, ..options },
        _ => Options { no_wait: true, ..options },
    }
}
