use std::path::PathBuf;

use super::{ClusterArgs, object_name};
use crate::cli::{Context, ProjectArgs, Result};
use crate::ops::{self, ImportOptions, ImportSource};

/// Write xpkg.yaml and a lock from a cluster, manifests, Helm values or a k3d config
///
/// Every package keeps the version and the name that it has. With no FILES, reads the cluster.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg import --context production
  xpkg import providers.yaml image-configs.yaml
  xpkg import values.yaml -f platform --crossplane-version v2.3.4")]
pub struct Args {
    /// Package manifests and ImageConfigs, values for Crossplane's Helm chart, or a k3d config
    #[arg(value_name = "FILES")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    project: ProjectArgs,
    /// The project's name [default: the one on the packages, then "default"]
    #[arg(long, value_parser = object_name)]
    name: Option<String>,
    /// Replace an xpkg.yaml or a lock that exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let source = if self.sources.is_empty() {
            ImportSource::Cluster(self.cluster.access())
        } else {
            ImportSource::Files(self.sources)
        };
        let options = ImportOptions { name: self.name, force: self.force };
        let lock = ops::import(&self.project.session(context), &source, &options).await?.lock;
        let lines = lock.packages().iter().map(|locked| format!("{} {}", locked.package, locked.short_version()));
        context.out.answer(&lock, lines)
    }
}
