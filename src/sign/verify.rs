//! Decides whether an image's signatures satisfy an authority. Nothing but its store is contacted.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use futures::{FutureExt, StreamExt, stream};
use serde::Serialize;
use sigstore_types::{Artifact, Sha256Hash, SignatureContent};
use sigstore_verify::trust_root::{SigstoreInstance, TrustedRoot};
use sigstore_verify::{
    CertificateError, PublicKeyVerificationPolicy, TransparencyLogError, VerificationPolicy, VerificationResult,
};

use super::payload::{self, SIGNATURE_PREDICATE};
use super::read::{self, StoredSignature};
use super::{Authority, Error, Format, Matcher, Policy, PublicKey, Rejection, Result};
use crate::files;
use crate::oci::{Client, Digest, Image, Reference, RepositoryReader};

/// That a package is trusted, and on what grounds.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    /// The package, by digest.
    pub package: Reference,
    /// The key or the identity that signed.
    pub signer: String,
    /// The formats in which its signature is valid; none where unsigned packages are allowed.
    pub formats: Vec<Format>,
    /// Whether Crossplane's own verifier would accept it, which takes the legacy format and a log entry.
    pub cluster_accepts: bool,
}

/// Checks signatures against one Sigstore trusted root.
pub struct Verifier {
    root_file: Option<PathBuf>,
    /// Loaded on first use, since a key signature with no log entry needs none.
    sigstore: OnceLock<Result<sigstore_verify::Verifier, String>>,
}

/// A signature that holds.
struct Valid {
    signer: String,
    is_logged: bool,
}

impl Verifier {
    /// Uses the public Sigstore root that is built in, unless a file is given.
    pub fn new(trusted_root: Option<&Path>) -> Result<Self> {
        let verifier = Self { root_file: trusted_root.map(Into::into), sigstore: OnceLock::new() };
        if trusted_root.is_some() {
            verifier.sigstore()?;
        }
        Ok(verifier)
    }

    fn sigstore(&self) -> Result<&sigstore_verify::Verifier> {
        let load = || {
            let root = match &self.root_file {
                Some(path) => TrustedRoot::from_json(
                    &encoding_rs::UTF_8.decode(&files::read(path, 16 << 20).map_err(|error| error.to_string())?).0,
                ),
                None => TrustedRoot::from_embedded(SigstoreInstance::PublicGood),
            };
            sigstore_verify::Verifier::new(&root.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
        };
        let origin = || self.root_file.as_ref().map_or("built in".into(), |path| path.display().to_string());
        self.sigstore
            .get_or_init(load)
            .as_ref()
            .map_err(|reason| Error::TrustedRoot { origin: origin(), reason: reason.clone() })
    }

    /// Checks every package against `policy`, and reports all that fail.
    pub async fn enforce(
        &self,
        client: &Client,
        policy: &Policy,
        packages: &[(Reference, Digest)],
    ) -> Result<Vec<Verdict>> {
        let check = async |(package, digest): &(Reference, Digest)| {
            self.check(&client.repo(package.repository())?, package, *digest, &demands(policy, package)).await
        };
        let checking: Vec<_> = packages.iter().map(|package| check(package).boxed()).collect();
        let (mut results, mut verdicts, mut untrusted) = (stream::iter(checking).buffered(64), Vec::new(), Vec::new());
        while let Some(result) = results.next().await {
            match result {
                Ok(verdict) => verdicts.push(verdict),
                Err(error @ Error::Untrusted { .. }) => untrusted.push(error),
                Err(error) => return Err(error),
            }
        }
        if untrusted.is_empty() { Ok(verdicts) } else { Err(Error::Several(untrusted)) }
    }

    /// Checks one image for a signature, or, if predicate types are given, for attestations of those instead.
    pub async fn verify(&self, image: &Image, authority: &Authority, attestations: &[String]) -> Result<Verdict> {
        let digest = image.manifest().await?.digest();
        self.check(
            &image.repo,
            &image.reference(digest),
            digest,
            &[(authority, demanded(attestations.is_empty(), attestations))],
        )
        .await
    }

    /// Checks one image against the rules that cover its name.
    pub async fn verify_by_policy(&self, image: &Image, policy: &Policy) -> Result<Verdict> {
        let digest = image.manifest().await?.digest();
        self.check(&image.repo, &image.reference(digest), digest, &demands(policy, &image.reference(digest))).await
    }

    /// Passes if any one authority vouches for all of its predicate types.
    async fn check(
        &self,
        repo: &RepositoryReader,
        package: &Reference,
        digest: Digest,
        demands: &[(&Authority, Vec<&str>)],
    ) -> Result<Verdict> {
        let mut verdict = Verdict {
            package: package.clone(),
            signer: Authority::Unsigned.to_string(),
            formats: Vec::new(),
            cluster_accepts: false,
        };
        if demands.iter().any(|(authority, _)| matches!(authority, Authority::Unsigned)) {
            return Ok(verdict);
        }
        let (found, mut reasons) = if demands.is_empty() {
            (Vec::new(), vec![Rejection::Uncovered])
        } else {
            (read::read_all(repo, digest).await?, Vec::new())
        };
        'authorities: for (authority, predicate_types) in demands {
            let key = if let Authority::Key(source) = authority { Some(PublicKey::load(source)?) } else { None };
            // In reverse, so that the verdict ends up describing the signature.
            for predicate_type in predicate_types.iter().rev() {
                (verdict.formats, verdict.cluster_accepts) = (Vec::new(), false);
                let mut rejections: Vec<_> = found.iter().filter_map(|found| found.as_ref().err().cloned()).collect();
                for found in found.iter().flatten().filter(|found| found.claim.predicate_type == *predicate_type) {
                    match self.judge(found, authority, key.as_ref(), package, digest)? {
                        Ok(valid) => {
                            verdict.cluster_accepts |= valid.is_logged && found.format == Format::Legacy;
                            verdict.signer = valid.signer;
                            verdict.formats.push(found.format);
                        }
                        Err(rejection) => rejections.push(rejection),
                    }
                }
                if verdict.formats.is_empty() {
                    reasons.extend(if rejections.is_empty() {
                        vec![absence(predicate_type, &found)]
                    } else {
                        rejections
                    });
                    continue 'authorities;
                }
            }
            verdict.formats.dedup();
            return Ok(verdict);
        }
        let reasons = reasons
            .iter()
            .enumerate()
            .filter(|(index, reason)| !reasons[..*index].contains(reason))
            .map(|(_, reason)| reason.clone())
            .take(5)
            .collect();
        Err(Error::Untrusted { package: package.to_string(), reasons })
    }

    fn judge(
        &self,
        found: &StoredSignature,
        authority: &Authority,
        key: Option<&PublicKey>,
        package: &Reference,
        digest: Digest,
    ) -> Result<Result<Valid, Rejection>> {
        if !found.claim.digests.contains(&digest.to_string()) {
            return Ok(Err(Rejection::OtherImage(found.claim.digests.join(", "))));
        }
        Ok(match (authority, key) {
            (Authority::Keyless { .. }, _) if found.bundle.signing_certificate().is_none() => {
                Err(Rejection::NotKeyless)
            }
            (Authority::Keyless { issuer, subject }, _) => {
                match self.consult_sigstore(found, digest, &VerificationPolicy::any_identity())? {
                    Ok(result) => check_identity(&result, issuer, subject),
                    Err(error) => Err(explain(&error)),
                }
            }
            (_, Some(key)) if key.signed(&found.message, &found.signature) => {
                let valid = |is_logged| Ok(Valid { signer: authority.to_string(), is_logged });
                match found
                    .is_logged()
                    .then(|| self.consult_sigstore(found, digest, &PublicKeyVerificationPolicy::new(key.der.clone())))
                    .transpose()?
                {
                    Some(Ok(_)) => valid(true),
                    // The key alone proves the signature; a log or a clock that we do not know adds nothing to it.
                    None
                    | Some(Err(
                        sigstore_verify::Error::TransparencyLog(TransparencyLogError::UnknownLog { .. })
                        | sigstore_verify::Error::Timestamp(_),
                    )) => valid(false),
                    Some(Err(error)) => Err(explain(&error)),
                }
            }
            // The signature may be this key's for what the payload ought to say.
            (_, Some(key))
                if found.key_hint() == Some(&key.hint())
                    || key.signed(payload::legacy(package.repository(), digest).as_bytes(), &found.signature) =>
            {
                Err(Rejection::Altered)
            }
            _ => Err(Rejection::WrongKey),
        })
    }

    fn consult_sigstore(
        &self,
        found: &StoredSignature,
        digest: Digest,
        policy: &impl sigstore_verify::Policy,
    ) -> Result<sigstore_verify::Result<VerificationResult>> {
        let image = Sha256Hash::new(digest.into_bytes());
        let artifact: Artifact<'_> = if matches!(found.bundle.content, SignatureContent::DsseEnvelope(_)) {
            image.into()
        } else {
            found.message[..].into()
        };
        Ok(self.sigstore()?.verify(artifact, &found.bundle, policy))
    }
}

fn demands<'a>(policy: &'a Policy, package: &Reference) -> Vec<(&'a Authority, Vec<&'a str>)> {
    policy
        .rules_for(package.repository())
        .into_iter()
        .map(|rule| (&rule.authority, demanded(true, &rule.attestations)))
        .collect()
}

fn demanded(signature: bool, attestations: &[String]) -> Vec<&str> {
    signature
        .then_some(SIGNATURE_PREDICATE)
        .into_iter()
        .chain(attestations.iter().map(|name| predicate_uri(name)))
        .collect()
}

/// The predicate types for which cosign has short names.
fn predicate_uri(name: &str) -> &str {
    match name {
        "slsaprovenance" | "slsaprovenance02" => "https://slsa.dev/provenance/v0.2",
        "slsaprovenance1" => "https://slsa.dev/provenance/v1",
        "spdx" | "spdxjson" => "https://spdx.dev/Document",
        "cyclonedx" => "https://cyclonedx.org/bom",
        "vuln" => "https://cosign.sigstore.dev/attestation/vuln/v1",
        "openvex" => "https://openvex.dev/ns",
        "custom" => "https://cosign.sigstore.dev/attestation/v1",
        uri => uri,
    }
}

fn absence(predicate_type: &str, found: &[Result<StoredSignature, Rejection>]) -> Rejection {
    match found.iter().flatten().next() {
        _ if predicate_type != SIGNATURE_PREDICATE => Rejection::NoAttestation(predicate_type.into()),
        Some(attestation) => Rejection::OnlyAttested(attestation.claim.predicate_type.clone()),
        None => Rejection::Unsigned,
    }
}

fn check_identity(result: &VerificationResult, issuer: &Matcher, subject: &Matcher) -> Result<Valid, Rejection> {
    let (Some(actual_issuer), Some(actual_subject)) = (result.issuer(), result.identity().map(ToString::to_string))
    else {
        return Err(Rejection::Certificate("it names no issuer or no subject".into()));
    };
    match (issuer.matches(actual_issuer), subject.matches(&actual_subject)) {
        (false, _) => Err(Rejection::WrongIssuer(actual_issuer.into())),
        (_, false) => Err(Rejection::WrongSubject(actual_subject)),
        _ => Ok(Valid {
            signer: format!("{} of {}", actual_subject.escape_debug(), actual_issuer.escape_debug()),
            is_logged: true,
        }),
    }
}

fn explain(error: &sigstore_verify::Error) -> Rejection {
    use sigstore_verify::Error::{ArtifactMismatch, Certificate, SignatureInvalid, Timestamp, TransparencyLog};
    match error {
        SignatureInvalid { .. } | ArtifactMismatch { .. } => Rejection::Altered,
        Certificate(CertificateError::Expired { .. } | CertificateError::NotYetValid { .. })
        | TransparencyLog(TransparencyLogError::IntegratedTimeOutsideCertificate { .. }) => Rejection::OutsideValidity,
        Certificate(CertificateError::ChainInvalid(reason))
            if reason.contains("Expired") || reason.contains("NotValidYet") =>
        {
            Rejection::OutsideValidity
        }
        Certificate(cause) => Rejection::Certificate(cause.to_string()),
        TransparencyLog(cause) => Rejection::LogEntry(cause.to_string()),
        Timestamp(cause) => Rejection::LogEntry(cause.to_string()),
        other => Rejection::Malformed(other.to_string()),
    }
}
