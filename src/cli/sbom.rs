use std::path::PathBuf;

use super::{Context, ProjectArgs, Result};
use crate::project::sbom;
use crate::{files, resolve};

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
        let project = self.project.load()?;
        let lock = project.fresh_lock()?;
        let audit = resolve::audit(&project.through_mirrors(&context.client), &project, &lock).await?;
        context.out.warn(&audit.warnings);
        let document = sbom::cyclonedx(&project, &lock, &audit.metas);
        match self.output {
            Some(path) => Ok(files::write_derived(&path, format!("{document:#}\n").as_bytes())?),
            None => context.out.json(&document),
        }
    }
}
