//! Key files, interchangeable with cosign's.
//!
//! A private key is PKCS#8 in a NaCl secretbox whose key comes from scrypt, as JSON, in PEM.

use std::convert::Infallible;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use aws_lc_rs::rand::{self, SystemRandom};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use crypto_secretbox::aead::Aead;
use crypto_secretbox::{KeyInit, XSalsa20Poly1305};
use serde_json::{Value, json};
use sigstore_crypto::{KeyPair, VerificationKey};
use sigstore_types::{DerPublicKey, SignatureBytes};

use super::{Error, Result};
use crate::Cause;
use crate::files::{self, AtomicFile, Readers};

const PRIVATE_LABELS: [&str; 2] = ["ENCRYPTED SIGSTORE PRIVATE KEY", "ENCRYPTED COSIGN PRIVATE KEY"];
const COST: u64 = 1 << 16;

/// A key file, or `env://NAME` for a key in a variable.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum KeySource {
    /// A PEM file.
    File(PathBuf),
    /// The name of a variable that holds the PEM text.
    Variable(String),
    /// The PEM text of a public key that a release recorded, if it could be read at the time.
    Recorded(Option<String>),
}

impl FromStr for KeySource {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.strip_prefix("env://").map_or_else(|| Self::File(text.into()), |name| Self::Variable(name.into())))
    }
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) if is_pasted(path) => f.write_str("(text)"),
            Self::File(path) => path.display().fmt(f),
            Self::Variable(name) => write!(f, "env://{name}"),
            Self::Recorded(_) => f.write_str("(recorded in the cluster)"),
        }
    }
}

/// A key given in place of its path must not be echoed into a log.
fn is_pasted(path: &Path) -> bool {
    path.to_string_lossy().contains("-----BEGIN")
}

impl KeySource {
    fn unusable(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::Key { origin: self.to_string(), cause: Cause::new(cause) }
    }

    fn read(&self) -> Result<pem::Pem> {
        let bytes = match self {
            Self::File(path) if is_pasted(path) => {
                return Err(self.unusable("give a file or `env://NAME`, not the key itself"));
            }
            Self::File(path) if path.to_string_lossy().contains("://") => {
                return Err(self.unusable("keys in a KMS or a cluster are not supported; give a file or `env://NAME`"));
            }
            Self::File(path) => files::read(path, 1 << 20)?,
            Self::Variable(name) => std::env::var(name).map_err(|_| self.unusable("the variable is not set"))?.into(),
            Self::Recorded(pem) => {
                pem.clone().ok_or_else(|| self.unusable("it was not at hand when the release was made"))?.into()
            }
        };
        pem::parse(encoding_rs::UTF_8.decode(&bytes).0.as_bytes()).map_err(|_| self.unusable("it is not in PEM form"))
    }
}

/// A key that signs.
pub struct PrivateKey {
    pub(super) pair: KeyPair,
    public: PublicKey,
}

impl PrivateKey {
    /// Reads and decrypts a key. `password` is called only once the file has proved to be one.
    pub fn load(source: &KeySource, password: impl FnOnce() -> std::io::Result<String>) -> Result<Self> {
        let pem = source.read()?;
        if !PRIVATE_LABELS.contains(&pem.tag()) {
            return Err(source.unusable(format!(
                "it is a {}, not a private key from `xpkg keygen` or cosign",
                pem.tag().escape_debug()
            )));
        }
        let sealed: Value = serde_json::from_slice(pem.contents()).unwrap_or_default();
        let bytes = |value: &Value| BASE64_STANDARD.decode(value.as_str()?).ok();
        let parts = || {
            let nonce: [u8; 24] = bytes(&sealed["cipher"]["nonce"])?.try_into().ok()?;
            // cosign allows only these costs, and a greater one could exhaust memory.
            let cost =
                sealed["kdf"]["params"]["N"].as_u64().filter(|cost| [COST / 2, COST, COST * 2].contains(cost))?;
            Some((cost, bytes(&sealed["kdf"]["salt"])?, nonce, bytes(&sealed["ciphertext"])?))
        };
        let (cost, salt, nonce, ciphertext) = parts().ok_or_else(|| source.unusable("it is damaged"))?;
        let password = password().map_err(|error| Error::NoPassword { origin: source.to_string(), cause: error })?;
        let pkcs8 = secretbox(&password, &salt, cost)
            .decrypt(&nonce.into(), &ciphertext[..])
            .map_err(|_| Error::WrongPassword { origin: source.to_string() })?;
        KeyPair::from_pkcs8_der(&pkcs8).and_then(Self::new).map_err(|error| source.unusable(error))
    }

    pub(super) fn new(pair: KeyPair) -> sigstore_crypto::Result<Self> {
        Ok(Self { public: PublicKey::new(pair.public_key_der()?)?, pair })
    }

    /// The half that verifies.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }
}

fn secretbox(password: &str, salt: &[u8], cost: u64) -> XSalsa20Poly1305 {
    let mut key = [0; 32];
    let parameters = scrypt::Params::new(cost.ilog2() as u8, 8, 1).expect("cosign's costs are valid");
    scrypt::scrypt(password.as_bytes(), salt, &parameters, &mut key).expect("32 bytes is a valid length");
    XSalsa20Poly1305::new(&key.into())
}

/// Writes a new P-256 key as `<prefix>.key` and `<prefix>.pub`, and gives those paths.
pub fn generate_key_files(prefix: &Path, password: impl FnOnce() -> std::io::Result<String>) -> Result<[PathBuf; 2]> {
    let paths = ["key", "pub"].map(|extension| prefix.with_added_extension(extension));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::KeyExists(taken.clone()));
    }
    let source = KeySource::File(paths[0].clone());
    let password = password().map_err(|error| Error::NoPassword { origin: source.to_string(), cause: error })?;
    let (private, public) = generate(&password).ok_or_else(|| source.unusable("the system gave no random numbers"))?;
    let mut written = Vec::new();
    for (path, text, readers) in [(&paths[0], private, Readers::Owner), (&paths[1], public, Readers::Anyone)] {
        let file = written.push_mut(AtomicFile::new(path, readers)?);
        file.write_all(text.as_bytes())?;
        file.sync()?;
    }
    written.into_iter().try_for_each(AtomicFile::commit_new)?;
    Ok(paths)
}

fn generate(password: &str) -> Option<(String, String)> {
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new()).ok()?;
    let (mut salt, mut nonce) = ([0; 32], [0; 24]);
    rand::fill(&mut salt).and(rand::fill(&mut nonce)).ok()?;
    let ciphertext = secretbox(password, &salt, COST).encrypt(&nonce.into(), pkcs8.as_ref()).ok()?;
    let sealed = json!({
        "kdf": {"name": "scrypt", "params": {"N": COST, "r": 8, "p": 1}, "salt": BASE64_STANDARD.encode(salt)},
        "cipher": {"name": "nacl/secretbox", "nonce": BASE64_STANDARD.encode(nonce)},
        "ciphertext": BASE64_STANDARD.encode(ciphertext),
    });
    let public = KeyPair::from_pkcs8_der(pkcs8.as_ref()).ok()?.public_key_der().ok()?;
    Some((to_pem(PRIVATE_LABELS[0], sealed.to_string().as_bytes()), to_pem("PUBLIC KEY", public.as_bytes())))
}

pub(super) fn to_pem(label: &str, contents: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, contents), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

/// A key that verifies.
#[derive(Clone, Debug)]
pub struct PublicKey {
    pub(super) der: DerPublicKey,
}

impl PublicKey {
    /// Reads a key.
    pub fn load(source: &KeySource) -> Result<Self> {
        match source.read()? {
            pem if pem.tag() == "PUBLIC KEY" => {
                Self::new(DerPublicKey::from_bytes(pem.contents())).map_err(|error| source.unusable(error))
            }
            pem => Err(source.unusable(format!(
                "it is marked {}, where a public key such as `cosign.pub` is needed",
                pem.tag().escape_debug()
            ))),
        }
    }

    fn new(der: DerPublicKey) -> sigstore_crypto::Result<Self> {
        VerificationKey::from_spki(&der).map(|_| Self { der })
    }

    /// The key as PEM text.
    pub fn to_pem(&self) -> String {
        to_pem("PUBLIC KEY", self.der.as_bytes())
    }

    /// How a bundle names the key that signed it.
    pub(super) fn hint(&self) -> String {
        BASE64_STANDARD.encode(sigstore_crypto::sha256(self.der.as_bytes()).as_bytes())
    }

    pub(super) fn signed(&self, message: &[u8], signature: &SignatureBytes) -> bool {
        VerificationKey::from_spki(&self.der).and_then(|key| key.verify(message, signature)).is_ok()
    }
}
