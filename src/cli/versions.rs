use super::{Context, ProjectArgs, Result};
use crate::ops;
use crate::version::Constraint;

/// List a package's versions, oldest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg versions registry.example.com/team/network
  xpkg versions registry.example.com/team/network --matching '<2' --crossplane-version v1.20.0")]
pub struct Args {
    /// The repository
    #[arg(value_name = "REPO")]
    repository: String,
    /// List only the versions that meet this constraint, as --crossplane-version reads it
    #[arg(long, value_name = "CONSTRAINT")]
    matching: Option<Constraint>,
    #[command(flatten)]
    project: ProjectArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let tags = ops::versions(&self.project.session(context), &self.repository, self.matching.as_ref()).await?;
        context.out.answer(&tags, &tags)
    }
}
