use serde_json::json;

use super::output::table;
use super::{Context, ProjectArgs, Result};
use crate::diagnostic::{Excerpt, joined};
use crate::oci::Location;
use crate::ops::{self, Inspection};

/// Show a package's metadata, dependencies, platforms, APIs and signatures
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg inspect registry.example.com/team/network:v1.2.0
  xpkg inspect network.xpkg --json")]
pub struct Args {
    /// The package; its runtime layers are not fetched
    location: Location,
    #[command(flatten)]
    project: ProjectArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let Inspection { digest, meta, requires, platforms, apis, signatures } =
            ops::inspect(&self.project.session(context), &self.location).await?;
        let platforms: Vec<_> = platforms.iter().map(ToString::to_string).collect();
        let annotation = |name| meta.annotation(name).map(|text| joined(text.split_whitespace(), " "));
        let dependencies = requires.dependencies.iter().map(|needed| format!("{} {}", needed.package, needed.version));
        let sections = [
            section("Kind", [meta.kind]),
            section("Name", [&meta.name]),
            section("Digest", [digest]),
            section("Description", annotation("description")),
            section("Maintainer", annotation("maintainer")),
            section("Source", annotation("source")),
            section("License", annotation("license")),
            section("Family", &meta.family),
            section("Crossplane", &requires.crossplane),
            section("Platforms", [platforms.join(", ")]),
            section("Runtime", &meta.runtime_image),
            section("Depends on", dependencies),
            section("APIs", apis.iter().map(|api| format!("{}.{}", api.kind, api.group))),
            if signatures.is_empty() { section("Signatures", ["none"]) } else { section("Signatures", &signatures) },
        ];
        let answer = json!({
            "kind": meta.kind,
            "name": meta.name,
            "digest": digest,
            "annotations": meta.annotations,
            "family": meta.family,
            "crossplane": requires.crossplane,
            "dependsOn": requires.dependencies,
            "platforms": platforms,
            "apis": apis,
            "signatures": signatures,
        });
        context.out.answer(&answer, table(sections.into_iter().flatten()))
    }
}

/// One row for each value, with the title beside the first.
fn section(title: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<[String; 2]> {
    let titles = std::iter::once(title).chain(std::iter::repeat(""));
    titles.zip(values).map(|(title, value)| [title.into(), Excerpt(&value.to_string()).to_string()]).collect()
}
