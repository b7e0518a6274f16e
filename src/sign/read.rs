//! Reads the signatures and attestations of an image, and gives both formats the shape of a bundle.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::future::try_join_all;
use serde_json::{Value, json};
use sigstore_types::{Bundle, SignatureBytes, SignatureContent, VerificationMaterialContent};

use super::payload::{self, Claim};
use super::{Format, Rejection, Result};
use crate::oci::attached::{ATTESTATIONS, Attachments, SIGNATURES};
use crate::oci::{Descriptor, Digest, Manifest, RepositoryReader};

/// One signature or attestation, not yet believed.
pub(super) struct StoredSignature {
    pub format: Format,
    pub bundle: Bundle,
    pub claim: Claim,
    /// The bytes that the signature is over.
    pub message: Bytes,
    pub signature: SignatureBytes,
}

impl StoredSignature {
    /// Which key a bundle says it was made with.
    pub fn key_hint(&self) -> Option<&str> {
        match &self.bundle.verification_material.content {
            VerificationMaterialContent::PublicKey(key) if self.format == Format::Bundle => Some(&key.hint),
            _ => None,
        }
    }

    pub fn is_logged(&self) -> bool {
        !self.bundle.verification_material.tlog_entries.is_empty()
    }

    fn new(format: Format, bundle: &[u8], legacy_payload: Option<Bytes>) -> Result<Self, Rejection> {
        let malformed = |reason: &str| Rejection::Malformed(reason.into());
        let bundle: Bundle = serde_json::from_slice(bundle).map_err(|error| malformed(&error.to_string()))?;
        let (claim, message, signature) = match (&bundle.content, legacy_payload) {
            (SignatureContent::MessageSignature(signed), Some(payload)) => {
                (Claim::of_legacy(&payload), payload, signed.signature.clone())
            }
            (SignatureContent::DsseEnvelope(envelope), _) if envelope.payload_type == payload::STATEMENT_TYPE => (
                Claim::of_statement(envelope.payload.as_bytes()),
                envelope.pae().into(),
                envelope.signature.sig.clone(),
            ),
            _ => return Err(malformed("it does not hold an in-toto statement")),
        };
        Ok(Self {
            format,
            claim: claim.ok_or_else(|| malformed("its payload names no image"))?,
            bundle,
            message,
            signature,
        })
    }
}

/// Everything that is attached to `digest`. One that cannot be read must not hide the others.
pub(super) async fn read_all(
    repo: &RepositoryReader,
    digest: Digest,
) -> Result<Vec<Result<StoredSignature, Rejection>>> {
    let attachments = &Attachments::of(repo);
    let legacy = |suffix| async move {
        let manifest = attachments.tagged(digest, suffix).await?;
        let layers: Vec<_> = manifest.iter().flat_map(Manifest::layers).collect();
        let payloads = read(repo, &layers).await?;
        Ok::<Vec<_>, super::Error>(
            layers.into_iter().zip(payloads).map(|(layer, payload)| from_legacy(layer, payload)).collect(),
        )
    };
    let bundles = async {
        // cosign lists its bundles in the fallback tag with the empty type, so only the layers tell.
        let referrers = attachments.read(digest, &attachments.referrers(digest).await?.descriptors).await?;
        let layers = referrers
            .iter()
            .flat_map(Manifest::layers)
            .filter(|layer| layer.media_type.starts_with("application/vnd.dev.sigstore.bundle"));
        let bundles = read(repo, &layers.collect::<Vec<_>>()).await?;
        Ok(bundles.into_iter().map(|bundle| StoredSignature::new(Format::Bundle, &bundle, None)))
    };
    let (signatures, attestations, bundles) = tokio::try_join!(legacy(SIGNATURES), legacy(ATTESTATIONS), bundles)?;
    Ok(signatures.into_iter().chain(attestations).chain(bundles).collect())
}

/// A signature or attestation as it presents itself. Nothing about it has been verified.
#[derive(Debug, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    /// How it is stored.
    pub format: Format,
    /// What an attestation attests; nothing for a signature.
    pub predicate_type: Option<String>,
    /// Whether it carries a certificate.
    pub keyless: bool,
    /// Whether it carries a transparency log entry.
    pub logged: bool,
}

impl std::fmt::Display for Listed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = self
            .predicate_type
            .as_ref()
            .map_or("signature".into(), |name| format!("attestation of `{}`", crate::diagnostic::Excerpt(name)));
        write!(
            f,
            "{} {what}, {}{} (not verified)",
            self.format,
            if self.keyless { "keyless" } else { "by key" },
            if self.logged { ", logged" } else { "" }
        )
    }
}

/// The signatures and attestations of an image that can be read.
pub async fn list(repo: &RepositoryReader, digest: Digest) -> Result<Vec<Listed>> {
    let describe = |found: StoredSignature| Listed {
        format: found.format,
        keyless: found.bundle.signing_certificate().is_some(),
        logged: found.is_logged(),
        predicate_type: Some(found.claim.predicate_type).filter(|name| name != payload::SIGNATURE_PREDICATE),
    };
    Ok(read_all(repo, digest).await?.into_iter().flatten().map(describe).collect())
}

/// An attestation can hold a large SBOM. Those past a limit, the largest first, read as empty and so as malformed.
async fn read(repo: &RepositoryReader, layers: &[&Descriptor]) -> Result<Vec<Bytes>> {
    const MAX_SIZE: u64 = 128 << 20;
    const MAX_TOTAL_SIZE: u64 = 512 << 20;
    let mut by_size: Vec<_> = layers.iter().map(|layer| layer.size).zip(0..).collect();
    by_size.sort_unstable();
    let mut total = 0;
    let first_refused = by_size.into_iter().find(|(size, _)| {
        total += size.min(&MAX_TOTAL_SIZE);
        *size > MAX_SIZE || total > MAX_TOTAL_SIZE
    });
    let reading = layers.iter().enumerate().map(|(index, layer)| async move {
        let is_refused = first_refused.is_some_and(|first| (layer.size, index) >= first);
        Ok(if is_refused { Bytes::new() } else { repo.fetch_blob(layer).await?.bytes(MAX_SIZE)? })
    });
    try_join_all(reading).await
}

/// A legacy signature has all that a version 0.1 bundle has, spread over annotations.
fn from_legacy(layer: &Descriptor, payload: Bytes) -> Result<StoredSignature, Rejection> {
    let annotation = |name| layer.annotations.get(name).map(String::as_str);
    let certificate = annotation(payload::CERTIFICATE_ANNOTATION).and_then(|text| pem::parse(text).ok());
    let mut material = match certificate {
        Some(leaf) => {
            json!({"x509CertificateChain": {"certificates": [{"rawBytes": BASE64_STANDARD.encode(leaf.contents())}]}})
        }
        None => json!({"publicKey": {"hint": ""}}),
    };
    let entry = annotation(payload::LOG_ANNOTATION)
        .map(|text| log_entry(text).ok_or(Rejection::LogEntry("it cannot be read".into())))
        .transpose()?;
    // The Sigstore library cannot check this retired kind of entry, so it counts as none.
    material["tlogEntries"] = entry
        .filter(|entry| entry["kindVersion"] != json!({"kind": "intoto", "version": "0.0.1"}))
        .into_iter()
        .collect();
    let mut bundle =
        json!({"mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1", "verificationMaterial": material});
    if layer.media_type == payload::LEGACY_TYPE {
        let digest = BASE64_STANDARD.encode(sigstore_crypto::sha256(&payload).as_bytes());
        bundle["messageSignature"] = json!({
            "messageDigest": {"algorithm": "SHA2_256", "digest": digest},
            "signature": annotation(payload::SIGNATURE_ANNOTATION),
        });
    } else {
        bundle["dsseEnvelope"] = serde_json::from_slice(&payload).unwrap_or_default();
    }
    StoredSignature::new(Format::Legacy, bundle.to_string().as_bytes(), Some(payload))
}

fn log_entry(annotation: &str) -> Option<Value> {
    let receipt: Value = serde_json::from_str(annotation).ok()?;
    let entry = &receipt["Payload"];
    let body: Value = serde_json::from_slice(&BASE64_STANDARD.decode(entry["body"].as_str()?).ok()?).ok()?;
    Some(json!({
        "logIndex": entry["logIndex"].as_u64()?.to_string(),
        "logId": {"keyId": BASE64_STANDARD.encode(hex::decode(entry["logID"].as_str()?).ok()?)},
        "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
        "integratedTime": entry["integratedTime"].as_u64()?.to_string(),
        "inclusionPromise": {"signedEntryTimestamp": receipt["SignedEntryTimestamp"]},
        "canonicalizedBody": entry["body"],
    }))
}
