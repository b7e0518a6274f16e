use super::{CliError, Context, ProjectArgs, Result, lock};
use crate::ops;
use crate::package::Requirement;

/// Add a package to the root file, or change its constraint, and lock
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg add registry.example.com/team/network
  xpkg add registry.example.com/team/network:v1.2.0
  xpkg add registry.example.com/team/network '>=v1.2.0, <v2.0.0'")]
pub struct AddArgs {
    /// REPO, REPO:CONSTRAINT or REPO@DIGEST
    package: String,
    /// The constraint or digest [default: from the newest version that fits, up to its next breaking one]
    constraint: Option<Requirement>,
    /// The same, as a flag
    #[arg(long, value_name = "CONSTRAINT", conflicts_with = "constraint")]
    version: Option<Requirement>,
    #[command(flatten)]
    project: ProjectArgs,
}

/// Remove packages from the root file, and lock
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg remove provider-aws-rds")]
pub struct RemoveArgs {
    /// Each package's name, or the end of it
    #[arg(value_name = "PACKAGE", required = true)]
    packages: Vec<String>,
    #[command(flatten)]
    project: ProjectArgs,
}

/// Splits at the first `:` or `@` after the host.
fn split_version(text: &str) -> (&str, Option<&str>) {
    let path_start = text.find('/').unwrap_or(0);
    match text[path_start..].find([':', '@']).filter(|_| !text.contains("://")) {
        Some(offset) => (&text[..path_start + offset], Some(&text[path_start + offset + 1..])),
        None => (text, None),
    }
}

impl AddArgs {
    pub async fn run(self, context: &Context) -> Result {
        let (package, attached) = split_version(&self.package);
        let version = match (attached, self.constraint.or(self.version)) {
            (Some(_), Some(_)) => return Err(CliError::VersionTwice.into()),
            (Some(text), None) => Some(text.parse().map_err(|reason| CliError::BadVersion { reason })?),
            (None, given) => given,
        };
        lock::print_saved(context, &ops::add(&self.project.session(context), package, version).await?)
    }
}

impl RemoveArgs {
    pub async fn run(self, context: &Context) -> Result {
        lock::print_saved(context, &ops::remove(&self.project.session(context), &self.packages).await?)
    }
}
