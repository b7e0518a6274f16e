use std::path::PathBuf;

use super::{Context, ProjectArgs, Result};
use crate::diagnostic::counted;
use crate::oci::Reference;
use crate::ops::{self, CrdOptions};

/// Write out the CRDs of packages and XRDs, or JSON Schemas for an editor
#[derive(clap::Args)]
#[command(
    after_help = "The sources may hold CRDs, XRDs, package metadata, and Provider, Configuration and Function objects.

Examples:
  xpkg get-crds crossplane.yaml,apis -o crds
  xpkg get-crds providers.yaml --json-schema -o schemas
  kubectl get xrd databases.example.com -o yaml | xpkg get-crds - --flat"
)]
pub struct Args {
    /// Files, directories, or - for standard input, separated by commas
    #[arg(required = true, value_delimiter = ',')]
    sources: Vec<PathBuf>,
    /// The directory to write to
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output_dir: PathBuf,
    /// Write to one directory, not to GROUP/VERSION
    #[arg(long)]
    flat: bool,
    /// Write a JSON Schema for each version, in place of the CRD
    #[arg(long)]
    json_schema: bool,
    /// Also write Crossplane's own CRDs, from this image of it
    #[arg(long, value_name = "REF")]
    crossplane_image: Option<Reference>,
    #[command(flatten)]
    project: ProjectArgs,
    /// Empty the cache first
    #[arg(long)]
    clean_cache: bool,
    /// Neither read nor fill the cache
    #[arg(long)]
    no_cache: bool,
    /// Take the newest versions, even where an xpkg.lock has others
    #[arg(long)]
    update_cache: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let options = CrdOptions {
            sources: self.sources,
            output_directory: self.output_dir,
            flat: self.flat,
            json_schema: self.json_schema,
            crossplane_image: self.crossplane_image,
            ignore_lock: self.update_cache,
            clean_cache: self.clean_cache,
            skip_cache: self.no_cache,
        };
        let written = ops::get_crds(&self.project.session(context), &options).await?;
        let written: Vec<_> = written.iter().map(|path| path.display().to_string()).collect();
        context.out.answer(&written, &written)?;
        let files = counted(written.len(), if options.json_schema { "JSON Schema" } else { "CRD" });
        context.out.status("Wrote", format!("{files} to `{}`", options.output_directory.display()));
        Ok(())
    }
}
