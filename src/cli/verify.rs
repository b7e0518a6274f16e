use std::path::PathBuf;

use super::output::table;
use super::{Context, ProjectArgs, Result};
use crate::diagnostic::{counted, joined};
use crate::oci::Location;
use crate::ops::{self, VerifyOptions};
use crate::sign::{Authority, Format, KeySource, Matcher, Verdict};
use crate::{Reporter, Warning};

/// Check the signature of one package, or of every package in the lock
#[derive(clap::Args)]
#[command(
    after_help = "With no signer named, the `trust` rules of xpkg.yaml apply. Only the package's store is contacted.

Examples:
  xpkg verify
  xpkg verify registry.example.com/team/network:v1.2.0 --key cosign.pub
  xpkg verify registry.example.com/team/network:v1.2.0 \\
    --issuer https://token.actions.githubusercontent.com --subject-regexp '^https://github.com/team/'"
)]
pub struct Args {
    /// The package [default: the whole lock]
    location: Option<Location>,
    /// The public key: a file, or env://NAME
    #[arg(long, conflicts_with_all = ["issuer", "issuer_regexp", "subject", "subject_regexp"])]
    key: Option<KeySource>,
    /// The OIDC issuer of a keyless signer
    #[arg(long, alias = "certificate-oidc-issuer", value_name = "URL")]
    issuer: Option<String>,
    /// The same, as a regular expression
    #[arg(long, alias = "certificate-oidc-issuer-regexp", value_name = "REGEX")]
    issuer_regexp: Option<String>,
    /// The identity of a keyless signer
    #[arg(long, alias = "certificate-identity")]
    subject: Option<String>,
    /// The same, as a regular expression
    #[arg(long, alias = "certificate-identity-regexp", value_name = "REGEX")]
    subject_regexp: Option<String>,
    /// Require the signer's attestation of this predicate type; for one package, in place of a signature
    #[arg(long, alias = "type", value_name = "TYPE")]
    attestation: Vec<String>,
    /// A Sigstore trusted root to use in place of the built-in public one
    #[arg(long, env = "XPKG_TRUSTED_ROOT", value_name = "FILE")]
    trusted_root: Option<PathBuf>,
    #[command(flatten)]
    project: ProjectArgs,
}

impl Args {
    fn signer(&self) -> Result<Option<Authority>> {
        if [&self.issuer, &self.issuer_regexp, &self.subject, &self.subject_regexp].iter().all(|flag| flag.is_none()) {
            return Ok(self.key.clone().map(Authority::Key));
        }
        Ok(Some(Authority::Keyless {
            issuer: Matcher::either("issuer", self.issuer.clone(), self.issuer_regexp.clone())?,
            subject: Matcher::either("subject", self.subject.clone(), self.subject_regexp.clone())?,
        }))
    }

    pub async fn run(self, context: &Context) -> Result {
        let options =
            VerifyOptions { signer: self.signer()?, attestations: self.attestation, trusted_root: self.trusted_root };
        let verdicts = ops::verify(&self.project.session(context), self.location.as_ref(), &options).await?;
        context.out.answer(&verdicts, table(verdicts.iter().map(row)))?;
        let bundle_only = verdicts.iter().filter(|verdict| verdict.formats == [Format::Bundle]).count();
        if bundle_only > 0 {
            let packages = counted(bundle_only, "package");
            let message = format!("Crossplane looks for the legacy format, and would see no signature on {packages}");
            context.out.warning(&Warning::new(message).with_hint("`xpkg sign` writes both formats"));
        } else if verdicts.iter().any(|verdict| verdict.is_signed() && !verdict.cluster_accepts) {
            context.out.hint("Crossplane's own verifier, if it is turned on, also needs a transparency log entry, which `xpkg sign --tlog` makes");
        }
        Ok(())
    }
}

fn row(verdict: &Verdict) -> [String; 3] {
    let validity = if verdict.is_signed() {
        format!("valid ({}; {})", verdict.signer, joined(&verdict.formats, ", "))
    } else {
        verdict.signer.clone()
    };
    let acceptance =
        if verdict.cluster_accepts { "a cluster would accept it" } else { "a cluster would not accept it" };
    [verdict.package.to_string(), validity, acceptance.into()]
}
