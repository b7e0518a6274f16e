//! A certificate authority and a transparency log on loopback, written from the Sigstore specifications and RFC 6962.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::proxy::{Action, Answer, Proxy, mode};

pub const ISSUER: &str = "https://issuer.test";
pub const SUBJECT: &str = "https://ci.test/team/release";

pub struct Sigstore {
    pub server: Proxy,
    pub keys: Arc<Keys>,
}

pub struct Keys {
    authority: CertifiedIssuer<'static, KeyPair>,
    log: KeyPair,
    certificate_log: KeyPair,
    /// How many seconds before now each new certificate starts.
    pub certificate_age: AtomicU64,
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn id(key: &KeyPair) -> Vec<u8> {
    Sha256::digest(key.subject_public_key_info()).to_vec()
}

/// An OIDC token. The stand-in authority does not check its signature.
pub fn token() -> String {
    let claims = json!({"iss": ISSUER, "sub": SUBJECT, "aud": "sigstore", "iat": now(), "exp": now() + 600});
    [r#"{"alg":"RS256"}"#.into(), claims.to_string(), "unchecked".into()]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".")
}

impl Sigstore {
    pub fn start() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let [authority, log, certificate_log] =
            [(); 3].map(|()| KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
        let keys = Arc::new(Keys {
            authority: CertifiedIssuer::self_signed(parameters, authority).unwrap(),
            log,
            certificate_log,
            certificate_age: 5.into(),
        });
        let (server, shared) = (Proxy::plain("127.0.0.1:0"), keys.clone());
        server.set([mode(move |seen| {
            let (keys, seen) = (shared.clone(), seen.clone());
            Action::Serve(Box::new(move |body| match (seen.path(), serde_json::from_slice(&body)) {
                ("/api/v2/signingCert", Ok(request)) => Answer::new(200, keys.certify(&request)),
                ("/api/v1/log/entries", Ok(request)) => Answer::new(201, keys.record(request)),
                ("/github", _)
                    if seen.header("authorization") == "Bearer job-secret"
                        && seen.query("audience") == ["sigstore"] =>
                {
                    Answer::new(200, json!({"value": token()}))
                }
                _ => Answer::new(404, ""),
            }))
        })]);
        Self { server, keys }
    }

    pub fn trusted_root(&self) -> String {
        let (url, since) = (format!("http://{}", self.server.host), json!({"start": "2020-01-01T00:00:00Z"}));
        let log = |key: &KeyPair| {
            let public_key = json!({"rawBytes": encode(key.subject_public_key_info()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since});
            json!([{"baseUrl": url, "hashAlgorithm": "SHA2_256", "publicKey": public_key, "logId": {"keyId": encode(id(key))}}])
        };
        let chain = json!({"certificates": [{"rawBytes": encode(self.keys.authority.der())}]});
        let authority = json!({"subject": {"organization": "test", "commonName": "test"}, "uri": url, "certChain": chain, "validFor": since});
        let media_type = "application/vnd.dev.sigstore.trustedroot+json;version=0.1";
        json!({"mediaType": media_type, "tlogs": log(&self.keys.log), "ctlogs": log(&self.keys.certificate_log), "certificateAuthorities": [authority]}).to_string()
    }
}

struct Point(Vec<u8>);

impl PublicKeyData for Point {
    fn der_bytes(&self) -> &[u8] {
        &self.0
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

/// The bytes with their length in front, in `width` bytes.
fn counted(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&bytes.len().to_be_bytes()[size_of::<usize>() - width..], bytes].concat()
}

impl Keys {
    fn certify(&self, request: &Value) -> Value {
        let key =
            pem::parse(request["publicKeyRequest"]["publicKey"]["content"].as_str().unwrap()).unwrap().into_contents();
        let (key, start) = (Point(key[key.len() - 65..].into()), now() - self.certificate_age.load(Ordering::Relaxed));
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name = rcgen::DistinguishedName::new();
        parameters.not_before = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(start);
        parameters.not_after = parameters.not_before + Duration::from_secs(600);
        parameters.subject_alt_names = vec![SanType::URI(SUBJECT.try_into().unwrap())];
        (parameters.key_usages, parameters.extended_key_usages) =
            (vec![KeyUsagePurpose::DigitalSignature], vec![ExtendedKeyUsagePurpose::CodeSigning]);
        parameters
            .custom_extensions
            .push(CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, 1], ISSUER.into()));

        // The certificate log signs the certificate as it is before the log's own stamp goes in.
        let draft = parameters.signed_by(&key, &self.authority).unwrap();
        let signed_part = &draft.der()[4..8 + usize::from(u16::from_be_bytes([draft.der()[6], draft.der()[7]]))];
        let time = (start * 1000).to_be_bytes();
        let signature = self
            .certificate_log
            .sign(&[&[0, 0], &time[..], &[0, 1], &id(self.authority.key()), &counted(3, signed_part), &[0, 0]].concat())
            .unwrap();
        let stamp = [&[0], &id(&self.certificate_log)[..], &time, &[0, 0, 4, 3], &counted(2, &signature)].concat();
        parameters.custom_extensions.push(CustomExtension::from_oid_content(
            &[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2],
            [vec![4], counted(1, &counted(2, &counted(2, &stamp)))].concat(),
        ));
        json!({"signedCertificateEmbeddedSct": {"chain": {"certificates": [parameters.signed_by(&key, &self.authority).unwrap().pem(), self.authority.pem()]}}})
    }

    /// Each entry is the only leaf of its own tree.
    fn record(&self, mut entry: Value) -> Value {
        if let Some(text) = entry["spec"]["proposedContent"]["envelope"].as_str() {
            let (envelope, hash): (Value, _) = (
                serde_json::from_str(text).unwrap(),
                |bytes: &[u8]| json!({"algorithm": "sha256", "value": hex::encode(Sha256::digest(bytes))}),
            );
            let signatures = json!([{"signature": envelope["signatures"][0]["sig"], "verifier": entry["spec"]["proposedContent"]["verifiers"][0]}]);
            entry["spec"] = json!({"envelopeHash": hash(text.as_bytes()), "payloadHash": hash(&BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap()), "signatures": signatures});
        }
        let root = Sha256::digest(format!("\0{entry}"));
        let note = format!("log.test - 1\n1\n{}\n", encode(root));
        let checkpoint = format!(
            "{note}\n— log.test {}\n",
            encode([&id(&self.log)[..4], &self.log.sign(note.as_bytes()).unwrap()].concat())
        );
        let mut receipt = json!({"body": encode(entry.to_string()), "integratedTime": now(), "logID": hex::encode(id(&self.log)), "logIndex": 0});
        let proof = json!({"checkpoint": checkpoint, "hashes": [], "logIndex": 0, "rootHash": hex::encode(root), "treeSize": 1});
        receipt["verification"] = json!({"signedEntryTimestamp": encode(self.log.sign(receipt.to_string().as_bytes()).unwrap()), "inclusionProof": proof});
        json!({hex::encode(root): receipt})
    }
}
