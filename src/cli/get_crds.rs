use std::path::PathBuf;
use std::time::Duration;

use super::{Context, Result, progress};
use crate::crds::{Extensions, Naming};
use crate::diagnostic::counted;
use crate::lint;
use crate::oci::Reference;
use crate::version::Target;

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
    /// The Crossplane version to choose packages for
    #[arg(long, env = "XPKG_CROSSPLANE_VERSION", value_name = "VERSION")]
    crossplane_version: Option<Target>,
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
        let sources = lint::read_manifests(&self.sources)?;
        let _spinner = progress::spinner(context.out, "Gathering");
        if let Some(cache) = context.cache.as_ref().filter(|_| self.clean_cache) {
            cache.prune(Duration::ZERO)?;
        }
        let client = &if self.no_cache { context.client.without_cache() } else { context.client.clone() };
        let mut extensions = Extensions::gather(client, sources, self.crossplane_version, !self.update_cache).await?;
        context.out.warn(&extensions.warnings);
        if let Some(image) = &self.crossplane_image {
            extensions.add_crossplane(client, image).await?;
        }
        let naming = Naming { is_flat: self.flat, is_json_schema: self.json_schema };
        let written: Vec<_> =
            extensions.write(&self.output_dir, naming)?.iter().map(|path| path.display().to_string()).collect();
        context.out.answer(&written, &written)?;
        let noun = if self.json_schema { "JSON Schema" } else { "CRD" };
        context.out.status("Wrote", format!("{} to `{}`", counted(written.len(), noun), self.output_dir.display()));
        Ok(())
    }
}
