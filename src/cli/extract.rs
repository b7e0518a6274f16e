use std::path::PathBuf;

use serde_json::json;

use super::{CliError, Context, ProjectArgs, Result};
use crate::oci::Location;
use crate::ops::{self, PackageSource};

/// Write a package's package.yaml, gzipped, as Crossplane's cache holds it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg extract registry.example.com/team/network:v1.2.0 -o network.gz
  xpkg extract --from-xpkg network.xpkg")]
pub struct Args {
    /// The package
    location: Option<String>,
    /// Take the package from Docker
    #[arg(long, requires = "location")]
    from_daemon: bool,
    /// Take the package from a file [default: the only .xpkg file here]
    #[arg(long, conflicts_with = "from_daemon")]
    from_xpkg: bool,
    /// The file to write; its extension becomes .gz
    #[arg(short, long, value_name = "FILE", default_value = "out.gz")]
    output: PathBuf,
    #[command(flatten)]
    project: ProjectArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let source = match self.location {
            Some(name) if self.from_daemon => PackageSource::Docker(name),
            Some(path) if self.from_xpkg => PackageSource::Location(Location::File(path.into())),
            Some(location) => PackageSource::Location(location.parse()?),
            None if self.from_xpkg => PackageSource::OnlyFile,
            None => return Err(CliError::NothingToExtract.into()),
        };
        let path = self.output.with_extension("gz");
        ops::extract(&self.project.session(context), &source, &path).await?;
        context.out.answer(&json!({"file": path.to_string_lossy()}), [path.display()])
    }
}
