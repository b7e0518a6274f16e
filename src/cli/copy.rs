use super::{Context, ProjectArgs, Result};
use crate::oci::Location;
use crate::ops::{self, CopyOptions};

/// Fetch one package, with all its platforms and signatures
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg pull registry.example.com/team/network:v1.2.0
  xpkg pull registry.example.com/team/network:v1.2.0 -o oci:packages")]
pub struct PullArgs {
    /// The package
    #[arg(value_name = "REF")]
    from: Location,
    /// Where to put it [default: NAME-TAG.xpkg]
    #[arg(short, long, value_name = "LOCATION")]
    output: Option<Location>,
    /// Overwrite a release tag that holds other content
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    project: ProjectArgs,
}

/// Copy one package, with all its platforms and signatures
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg copy staging.example.com/team/network:v1.2.0 registry.example.com/team/network:v1.2.0
  xpkg copy network.xpkg oci:packages.tar:registry.example.com/team/network:v1.2.0")]
pub struct CopyArgs {
    /// The package's location
    from: Location,
    /// Its new location
    to: Location,
    /// Overwrite a release tag that holds other content
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    project: ProjectArgs,
}

impl PullArgs {
    pub async fn run(self, context: &Context) -> Result {
        let options = CopyOptions { force: self.force };
        let outcome = ops::pull(&self.project.session(context), &self.from, self.output.as_ref(), &options).await?;
        context.out.answer(&outcome, [&outcome.target])
    }
}

impl CopyArgs {
    pub async fn run(self, context: &Context) -> Result {
        let options = CopyOptions { force: self.force };
        let outcome = ops::copy(&self.project.session(context), &self.from, &self.to, &options).await?;
        context.out.answer(&outcome, [&outcome.target])
    }
}
