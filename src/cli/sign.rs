use std::sync::Arc;

use url::Url;

use super::{CliError, Context, Result, keygen};
use crate::oci::Location;
use crate::ops::{self, Identity, Signing};
use crate::sign::{DEFAULT_FULCIO, DEFAULT_REKOR, Format, KeySource, Keyless};

/// Sign a package's digest, as cosign would
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg sign registry.example.com/team/network:v1.2.0 --key cosign.key
  xpkg sign registry.example.com/team/network:v1.2.0 --key env://SIGNING_KEY --tlog
  xpkg sign registry.example.com/team/network:v1.2.0 --keyless")]
pub struct Args {
    /// The package, in a registry or a layout
    location: Location,
    #[command(flatten)]
    signing: SigningArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Formats {
    /// The `.sig` tag, which is all that Crossplane reads
    Legacy,
    /// The referrer that cosign 3 looks for first
    Bundle,
    /// Both
    Both,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Signing")]
pub struct SigningArgs {
    /// Sign with this private key: a file, or env://NAME
    #[arg(long, group = "signer")]
    key: Option<KeySource>,
    /// Sign as this CI job's OIDC identity, which the transparency log makes public
    #[arg(long, group = "signer")]
    keyless: bool,
    /// Which of cosign's formats to write
    #[arg(long, value_enum, default_value_t = Formats::Both, requires = "signer")]
    format: Formats,
    /// Record a key signature in the transparency log, as Crossplane's own verifier needs
    #[arg(long, requires = "signer")]
    tlog: bool,
    /// The transparency log
    #[arg(long, env = "XPKG_REKOR_URL", value_name = "URL", default_value = DEFAULT_REKOR, hide_short_help = true)]
    rekor_url: Url,
    /// The certificate authority for --keyless
    #[arg(long, env = "XPKG_FULCIO_URL", value_name = "URL", default_value = DEFAULT_FULCIO, hide_short_help = true)]
    fulcio_url: Url,
    /// The OIDC token for --keyless; GitHub Actions supplies one by itself
    #[arg(long, env = "SIGSTORE_ID_TOKEN", value_name = "JWT", hide_env_values = true, hide_short_help = true)]
    identity_token: Option<String>,
}

impl SigningArgs {
    /// `None` if no signing was asked for.
    pub fn signing(self) -> Option<Signing> {
        let identity = match self.key {
            Some(source) => Identity::Key(source, Arc::new(|| keygen::password(false))),
            None if self.keyless => Identity::Keyless(Keyless {
                fulcio: self.fulcio_url,
                token: self.identity_token.filter(|token| !token.is_empty()),
            }),
            None => return None,
        };
        let formats = match self.format {
            Formats::Legacy => vec![Format::Legacy],
            Formats::Bundle => vec![Format::Bundle],
            Formats::Both => vec![Format::Legacy, Format::Bundle],
        };
        Some(Signing { identity, formats, tlog: self.tlog, rekor: self.rekor_url })
    }
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let signing = self.signing.signing().ok_or(CliError::NoIdentity)?;
        let signed = ops::sign(&context.session(), &self.location, &signing).await?;
        context.out.answer(&signed, [&signed.reference])
    }
}
