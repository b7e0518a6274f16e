use serde_json::json;

use super::output::table;
use super::{Context, Result};
use crate::diagnostic::{Excerpt, joined};
use crate::oci::Location;
use crate::package::{self, Package};
use crate::schema::Inventory;
use crate::sign;

/// Show a package's metadata, dependencies, platforms, APIs and signatures
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg inspect registry.example.com/team/network:v1.2.0
  xpkg inspect network.xpkg --json")]
pub struct Args {
    /// The package; its runtime layers are not fetched
    location: Location,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let image = package::open(&context.client, &self.location).await?;
        let package = Package::open(&image).await?;
        let reading = async {
            Ok::<_, super::Error>((
                package.meta().await?,
                Inventory::new(package.stream().await?)?,
                package::split_platforms(&image).await?,
            ))
        };
        let ((meta, inventory, platforms), signatures) =
            tokio::try_join!(reading, async { Ok(sign::list(&image.repo, package.digest()).await?) })?;
        let platforms: Vec<_> = platforms.into_iter().map(|(platform, _)| platform.to_string()).collect();
        let apis: Vec<_> = inventory.types().collect();
        let requires = meta
            .requires
            .inspect_err(|error| context.out.warn([&crate::Warning::new(error.to_string())]))
            .unwrap_or_default();

        let mut rows = vec![
            ["Kind".into(), meta.kind.to_string()],
            ["Name".into(), Excerpt(&meta.name).to_string()],
            ["Digest".into(), package.digest().to_string()],
        ];
        let mut section = |title: &str, lines: Vec<String>| {
            rows.extend(
                lines
                    .into_iter()
                    .enumerate()
                    .map(|(index, line)| [if index == 0 { title.into() } else { String::new() }, line]),
            )
        };
        for (title, key) in
            [("Description", "description"), ("Maintainer", "maintainer"), ("Source", "source"), ("License", "license")]
        {
            let text = meta
                .annotations
                .get(&format!("meta.crossplane.io/{key}"))
                .map(|text| joined(text.split_whitespace(), " "));
            section(title, text.iter().map(|text| Excerpt(text).to_string()).collect());
        }
        section("Family", meta.family.iter().map(|family| Excerpt(family).to_string()).collect());
        section("Crossplane", requires.crossplane.iter().map(ToString::to_string).collect());
        section("Platforms", vec![platforms.join(", ")]);
        section("Runtime", meta.runtime_image.iter().map(|image| Excerpt(image).to_string()).collect());
        section(
            "Depends on",
            requires
                .dependencies
                .iter()
                .map(|dependency| format!("{} {}", Excerpt(&dependency.package), dependency.version))
                .collect(),
        );
        section("APIs", apis.iter().map(|api| Excerpt(&format!("{}.{}", api.kind, api.group)).to_string()).collect());
        section(
            "Signatures",
            if signatures.is_empty() {
                vec!["none".into()]
            } else {
                signatures.iter().map(ToString::to_string).collect()
            },
        );
        let value = json!({
            "kind": meta.kind, "name": meta.name, "digest": package.digest(), "annotations": meta.annotations, "family": meta.family,
            "crossplane": requires.crossplane, "dependsOn": requires.dependencies, "platforms": platforms, "apis": apis, "signatures": signatures,
        });
        context.out.answer(&value, table(rows))
    }
}
