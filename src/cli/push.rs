use std::path::PathBuf;

use super::sign::SigningArgs;
use super::{Context, Result, key_value};
use crate::oci::Location;
use crate::ops::{self, PushOptions};

/// Publish a package, and print its reference with the digest
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg push registry.example.com/team/network:v1.2.0 --key cosign.key
  xpkg push registry.example.com/team/provider-x:v0.3.0 -f amd64.xpkg,arm64.xpkg
  xpkg push oci:registry:registry.example.com/team/network:v1.2.0")]
pub struct Args {
    /// Where to publish
    location: Location,
    /// The package, or one file for each platform [default: the only .xpkg file here]
    #[arg(short = 'f', long, value_name = "FILE", value_delimiter = ',')]
    package_files: Vec<PathBuf>,
    /// An annotation for each manifest and the index, which changes the digest
    #[arg(short = 'a', long, value_name = "KEY=VALUE", value_parser = key_value)]
    oci_annotation: Vec<(String, String)>,
    /// Overwrite a release tag that holds other content
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    signing: SigningArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let options = PushOptions {
            files: self.package_files,
            annotations: self.oci_annotation.into_iter().collect(),
            force: self.force,
            signing: self.signing.signing(),
        };
        let pushed = ops::push(&context.session(), &self.location, &options).await?;
        context.out.answer(&pushed, [&pushed.reference])
    }
}
