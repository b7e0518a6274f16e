use std::path::PathBuf;

use super::{Context, ProjectArgs, Result};
use crate::diagnostic::counted;
use crate::ops;

/// Describe the locked graph as CycloneDX
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg sbom -o platform.cdx.json")]
pub struct Args {
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    project: ProjectArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let sbom = ops::sbom(&self.project.session(context), self.output.as_deref()).await?;
        let Some(path) = self.output else { return context.out.json(&sbom.document) };
        context.out.status("Wrote", format!("{} ({})", path.display(), counted(sbom.packages, "package")));
        Ok(())
    }
}
