//! Decides whether an image's signatures satisfy an authority. Nothing but its store is contacted.

use std::path::PathBuf;
use std::sync::OnceLock;

use serde::Serialize;
use sigstore_types::{Artifact, Sha256Hash, SignatureContent};
use sigstore_verify::trust_root::{self, SigstoreInstance};
use sigstore_verify::{
    CertificateError, PublicKeyVerificationPolicy, TransparencyLogError, VerificationPolicy, VerificationResult,
};

use super::payload::{self, SIGNATURE_PREDICATE};
use super::read::{self, StoredSignature};
use super::{Authority, Error, Format, Matcher, Policy, PublicKey, Rejection, Result};
use crate::oci::{Digest, Image, Reference, RepositoryReader};
use crate::{Cause, files};

/// That a package is trusted, and on what grounds.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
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

impl Verdict {
    /// Whether a signature was verified, as opposed to the package being allowed without one.
    pub fn is_signed(&self) -> bool {
        !self.formats.is_empty()
    }
}

/// The certificate authorities and logs of a Sigstore other than the public one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TrustedRoot {
    /// A `trusted_root.json`.
    File(PathBuf),
    /// The text of such a file, as a release recorded it.
    Recorded(String),
}

impl TrustedRoot {
    pub(super) fn text(&self) -> Result<String> {
        match self {
            Self::File(path) => Ok(encoding_rs::UTF_8.decode(&files::read(path, 16 << 20)?).0.into_owned()),
            Self::Recorded(text) => Ok(text.clone()),
        }
    }
}

/// Checks signatures against one Sigstore trusted root.
pub struct Verifier {
    root: Option<TrustedRoot>,
    /// Loaded on first use, since a key signature with no log entry needs none.
    sigstore: OnceLock<Result<sigstore_verify::Verifier, Cause>>,
}

/// One way to be trusted: this authority has signed statements of all these types.
struct Demand<'a> {
    authority: &'a Authority,
    predicate_types: Vec<&'a str>,
}

/// A signature that holds.
struct Valid {
    signer: String,
    is_logged: bool,
}

impl Verifier {
    /// Uses the public Sigstore root that is built in, unless another is given.
    ///
    /// # Errors
    ///
    /// If the given root cannot be read.
    pub fn new(root: Option<TrustedRoot>) -> Result<Self> {
        let verifier = Self { root, sigstore: OnceLock::new() };
        if verifier.root.is_some() {
            verifier.sigstore()?;
        }
        Ok(verifier)
    }

    fn sigstore(&self) -> Result<&sigstore_verify::Verifier> {
        let load = || {
            let root = match &self.root {
                Some(root) => trust_root::TrustedRoot::from_json(&root.text().map_err(Cause::new)?),
                None => trust_root::TrustedRoot::from_embedded(SigstoreInstance::PublicGood),
            };
            sigstore_verify::Verifier::new(&root.map_err(Cause::new)?).map_err(Cause::new)
        };
        self.sigstore.get_or_init(load).as_ref().map_err(|cause| {
            let origin = match &self.root {
                Some(TrustedRoot::File(path)) => path.display().to_string(),
                Some(TrustedRoot::Recorded(_)) => "recorded in the cluster".into(),
                None => "built in".into(),
            };
            Error::TrustedRoot { origin, cause: cause.clone() }
        })
    }

    /// Checks one image for a signature, or, if predicate types are given, for attestations of those instead.
    ///
    /// # Errors
    ///
    /// [`Error::Untrusted`] if the answer is no, and any other error if there is no answer.
    pub async fn verify(&self, image: &Image, authority: &Authority, attestations: &[String]) -> Result<Verdict> {
        let digest = image.manifest().await?.digest();
        let demand = Demand { authority, predicate_types: predicate_types(attestations.is_empty(), attestations) };
        self.check(&image.repo, &image.reference(digest), digest, &[demand]).await
    }

    /// Checks one image against the rules that cover its upstream name.
    ///
    /// # Errors
    ///
    /// As for [`Self::verify`].
    pub async fn verify_by_policy(&self, image: &Image, policy: &Policy) -> Result<Verdict> {
        let digest = match image.identifier.digest() {
            Some(digest) => digest,
            None => image.manifest().await?.digest(),
        };
        let package = image.reference(digest);
        let mut demands = Vec::new();
        for rule in policy.rules_for(package.repository()) {
            demands.push(Demand {
                authority: &rule.authority,
                predicate_types: predicate_types(true, &rule.attestations),
            });
        }
        self.check(&image.repo, &package, digest, &demands).await
    }

    /// Passes if any one demand is met.
    async fn check(
        &self,
        repo: &RepositoryReader,
        package: &Reference,
        digest: Digest,
        demands: &[Demand<'_>],
    ) -> Result<Verdict> {
        const MOST_REASONS: usize = 5;
        let untrusted = |reasons| Error::Untrusted { package: package.to_string(), reasons };
        if demands.is_empty() {
            return Err(untrusted(vec![Rejection::Uncovered]));
        }
        if demands.iter().any(|demand| matches!(demand.authority, Authority::Unsigned)) {
            let signer = Authority::Unsigned.to_string();
            return Ok(Verdict { package: package.clone(), signer, formats: Vec::new(), cluster_accepts: false });
        }
        let stored = read::read_all(repo, digest).await?;
        let mut reasons = Vec::new();
        for demand in demands {
            let rejections = match self.meet(demand, &stored, package, digest)? {
                Ok(verdict) => return Ok(verdict),
                Err(rejections) => rejections,
            };
            for rejection in rejections {
                if reasons.len() < MOST_REASONS && !reasons.contains(&rejection) {
                    reasons.push(rejection);
                }
            }
        }
        Err(untrusted(reasons))
    }

    /// Looks for a valid signature by the demand's authority on each of its predicate types.
    fn meet(
        &self,
        Demand { authority, predicate_types }: &Demand<'_>,
        stored: &[Result<StoredSignature, Rejection>],
        package: &Reference,
        digest: Digest,
    ) -> Result<Result<Verdict, Vec<Rejection>>> {
        let key = if let Authority::Key(source) = authority { Some(PublicKey::load(source)?) } else { None };
        let mut verdict =
            Verdict { package: package.clone(), signer: String::new(), formats: Vec::new(), cluster_accepts: false };
        // The signature is the first type. It is looked at last, so that the verdict describes it.
        for predicate_type in predicate_types.iter().rev() {
            verdict.formats.clear();
            verdict.cluster_accepts = false;
            let mut rejections: Vec<_> = stored.iter().filter_map(|found| found.as_ref().err().cloned()).collect();
            for found in stored.iter().flatten().filter(|found| found.claim.predicate_type == *predicate_type) {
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
                if rejections.is_empty() {
                    rejections.push(absence(predicate_type, stored));
                }
                return Ok(Err(rejections));
            }
        }
        verdict.formats.dedup();
        Ok(Ok(verdict))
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

fn predicate_types(signature: bool, attestations: &[String]) -> Vec<&str> {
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
