//! Signs a digest, in either format, and adds the signature to those that are there.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use sigstore_types::KindVersion;
use url::Url;

use super::payload::{self, SIGNATURE_PREDICATE};
use super::read::{self, StoredSignature};
use super::{Error, Format, Keyless, PrivateKey, Result, services};
use crate::Cause;
use crate::oci::{Assembly, Attacher, Client, Digest, Manifest, Sink, media};

/// A key, with the certificate and the log that go with it.
pub struct Signer {
    key: PrivateKey,
    /// PEM, leaf first. Empty for a plain key.
    certificates: Vec<String>,
    rekor: Option<Url>,
    reads_back: bool,
}

impl Signer {
    /// Signs with a key, and tells a transparency log only if one is given.
    pub fn with_key(key: PrivateKey, rekor: Option<Url>) -> Self {
        Self { key, certificates: Vec::new(), rekor, reads_back: false }
    }

    /// Signs with a certificate that lasts minutes, so the log must record when it was used.
    pub async fn keyless(client: &Client, keyless: &Keyless, rekor: Url) -> Result<Self> {
        let (key, certificates) = keyless.certify(client).await?;
        Ok(Self { key, certificates, rekor: Some(rekor), reads_back: false })
    }

    /// Spends a round trip on seeing that no other signer overwrote the signature, and adds it again if one did.
    #[must_use]
    pub fn reading_back(self) -> Self {
        Self { reads_back: true, ..self }
    }

    /// Signs `digest` in each of `formats` that this key has not signed it in, and says which those were.
    pub async fn sign(&self, client: &Client, sink: &Sink, digest: Digest, formats: &[Format]) -> Result<Vec<Format>> {
        if sink.name().is_unnamed() {
            return Err(Error::Unnamed { place: sink.place() });
        }
        let (subject, existing) =
            tokio::try_join!(async { Ok(sink.manifest(&digest.into()).await?) }, read::read_all(sink, digest))?;
        let is_ours = |found: &&StoredSignature| {
            let is_signature =
                found.claim.predicate_type == SIGNATURE_PREDICATE && found.claim.digests.contains(&digest.to_string());
            is_signature
                && (found.is_logged() || self.rekor.is_none())
                && self.key.public().signed(&found.message, &found.signature)
        };
        let missing: Vec<_> = formats
            .iter()
            .copied()
            .filter(|format| !existing.iter().flatten().filter(is_ours).any(|found| found.format == *format))
            .collect();
        let add = |format| match format {
            Format::Legacy => self.add_legacy(client, sink, digest).boxed(),
            Format::Bundle => self.add_bundle(client, sink, &subject).boxed(),
        };
        // A layout commits all that it has been given, so it takes one format at a time.
        let adding: Vec<_> = missing.iter().copied().map(add).collect();
        stream::iter(adding).buffered(if sink.is_remote() { 2 } else { 1 }).try_collect::<()>().await?;
        Ok(missing)
    }

    fn signature(&self, message: &[u8]) -> Result<String> {
        self.key
            .pair
            .sign(message)
            .map(|signature| signature.to_base64())
            .map_err(|error| Error::Key { origin: "given".into(), cause: Cause::new(error) })
    }

    fn public_pem(&self) -> String {
        self.certificates.first().cloned().unwrap_or_else(|| self.key.public().to_pem())
    }

    async fn add_legacy(&self, client: &Client, sink: &Sink, digest: Digest) -> Result<()> {
        let (mut parts, message) = (Assembly::new("the signature"), payload::legacy(sink.name(), digest));
        let (signature, mut layer) =
            (self.signature(message.as_bytes())?, parts.add_bytes(payload::LEGACY_TYPE, message.clone()));
        if let Some((leaf, chain)) = self.certificates.split_first() {
            layer.annotations.extend([
                (payload::CERTIFICATE_ANNOTATION.into(), leaf.clone()),
                (payload::CHAIN_ANNOTATION.into(), chain.concat()),
            ]);
        }
        if let Some(rekor) = &self.rekor {
            let logged =
                services::log_message(client, rekor, message.as_bytes(), &signature, &self.public_pem()).await?;
            let mut entry = json!(logged);
            // The library writes the index as a string, and the log signed it as a number.
            entry["logIndex"] = logged.log_index.get().into();
            let logged: Value = ["body", "integratedTime", "logIndex", "logID"]
                .into_iter()
                .map(|field| (field, entry[field].clone()))
                .collect();
            let receipt =
                json!({"SignedEntryTimestamp": entry["verification"]["signedEntryTimestamp"], "Payload": logged});
            layer.annotations.insert(payload::LOG_ANNOTATION.into(), receipt.to_string());
        }
        layer.annotations.insert(payload::SIGNATURE_ANNOTATION.into(), signature);

        Ok(Attacher { sink, subject: digest, reads_back: self.reads_back }.add_signature(parts, layer).await?)
    }

    async fn add_bundle(&self, client: &Client, sink: &Sink, subject: &Manifest) -> Result<()> {
        let statement = payload::statement(subject.digest());
        let signature = self.signature(&sigstore_types::dsse::pae(payload::STATEMENT_TYPE, statement.as_bytes()))?;
        let envelope = json!({
            "payload": BASE64_STANDARD.encode(statement),
            "payloadType": payload::STATEMENT_TYPE,
            "signatures": [{"sig": signature}],
        });
        let mut material = match self.certificates.first().and_then(|leaf| pem::parse(leaf).ok()) {
            Some(leaf) => json!({"certificate": {"rawBytes": BASE64_STANDARD.encode(leaf.contents())}}),
            None => json!({"publicKey": {"hint": self.key.public().hint()}}),
        };
        if let Some(rekor) = &self.rekor {
            let entry = services::log_envelope(client, rekor, &envelope, &self.public_pem())
                .await?
                .to_bundle_entry(KindVersion::DsseV001);
            material["tlogEntries"] =
                json!(
                    [entry.map_err(|error| Error::Service { service: rekor.to_string(), cause: Cause::new(error) })?]
                );
        }
        let bundle =
            json!({"mediaType": payload::BUNDLE_TYPE, "verificationMaterial": material, "dsseEnvelope": envelope});
        let mut parts = Assembly::new("the signature");
        let (config, layer) =
            (parts.add_bytes(media::EMPTY, "{}"), parts.add_bytes(payload::BUNDLE_TYPE, bundle.to_string()));
        let annotations = json!({
            "dev.sigstore.bundle.content": "dsse-envelope",
            "dev.sigstore.bundle.predicateType": SIGNATURE_PREDICATE,
        });
        let referrer = Manifest::image(media::IMAGE, &config, &[layer])
            .with("artifactType", payload::BUNDLE_TYPE)
            .with("subject", subject.descriptor())
            .with("annotations", annotations);
        Ok(Attacher { sink, subject: subject.digest(), reads_back: self.reads_back }
            .add_referrer(parts, &referrer)
            .await?)
    }
}
