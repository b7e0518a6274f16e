//! `push` and `sign`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use url::Url;

use super::{Error, Result, Session, transfer};
use crate::diagnostic::joined;
use crate::oci::{Digest, Location, Reference, Sink};
use crate::package;
use crate::sign::{self, DEFAULT_REKOR, Format, KeySource, Keyless, PrivateKey, Signer};

/// Asks for a key's password. It is called only once the file has proved to be a key.
pub type Password = Arc<dyn Fn() -> io::Result<String> + Send + Sync>;

/// Who signs.
#[derive(Clone)]
#[non_exhaustive]
pub enum Identity {
    /// The holder of a private key.
    Key(KeySource, Password),
    /// The OIDC identity of a CI job, which the transparency log makes public.
    Keyless(Keyless),
}

/// How to sign.
#[derive(Clone)]
#[non_exhaustive]
pub struct Signing {
    /// Who signs.
    pub identity: Identity,
    /// Which of cosign's formats to write; both by default.
    pub formats: Vec<Format>,
    /// Record a key's signature in the transparency log. A keyless one always is.
    pub tlog: bool,
    /// The transparency log; the public one by default.
    pub rekor: Url,
}

impl Signing {
    /// Signs in both formats, and contacts no log unless the identity is keyless.
    pub fn new(identity: Identity) -> Self {
        let rekor = DEFAULT_REKOR.parse().expect("the default is a URL");
        Self { identity, formats: vec![Format::Legacy, Format::Bundle], tlog: false, rekor }
    }

    async fn signer(&self, session: &Session) -> Result<Signer> {
        Ok(match &self.identity {
            Identity::Key(source, password) => {
                Signer::with_key(PrivateKey::load(source, || password())?, self.tlog.then(|| self.rekor.clone()))
            }
            Identity::Keyless(keyless) => Signer::keyless(session.direct_client(), keyless, self.rekor.clone()).await?,
        })
    }

    async fn sign(&self, session: &Session, signer: &Signer, sink: &Sink, digest: Digest) -> Result<Vec<Format>> {
        let reporter = session.reporter();
        let _task = reporter.task("Signing");
        let written = signer.sign(session.direct_client(), sink, digest, &self.formats).await?;
        if written.is_empty() {
            reporter.status("Unchanged", &format!("this key has already signed {}", digest.short()));
        } else {
            reporter.status("Signed", &format!("{}@{} ({})", sink.name(), digest.short(), joined(&written, ", ")));
        }
        Ok(written)
    }
}

/// Options for [`push`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct PushOptions {
    /// The package, or one file for each platform. By default, the only `.xpkg` file in the working directory.
    pub files: Vec<PathBuf>,
    /// Annotations for each manifest and the index, which change the digest.
    pub annotations: BTreeMap<String, String>,
    /// Overwrite a release tag that holds other content.
    pub force: bool,
    /// How to sign it, if at all.
    pub signing: Option<Signing>,
}

/// A package that was published.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// Its name, with its tag and digest.
    pub reference: Reference,
    /// Its digest.
    pub digest: Digest,
    /// Whether the store lacked any of it.
    pub changed: bool,
    /// The bytes of the blobs that were sent.
    pub bytes: u64,
    /// The formats in which a signature was added.
    pub signed: Vec<Format>,
}

/// Publishes a package file to a registry or a layout, and signs it if asked to.
pub async fn push(session: &Session, to: &Location, options: &PushOptions) -> Result<Pushed> {
    let reference = to.reference().ok_or_else(|| Error::UnnamedDestination(to.clone()))?;
    let mut files = options.files.clone();
    if files.is_empty() {
        files.push(transfer::only_package_file(session)?);
    }
    let mut images = Vec::new();
    for file in files {
        images.push(package::open(session.direct_client(), &Location::File(file)).await?);
    }
    let (image, warnings) = package::for_publishing(&images, &options.annotations).await?;
    session.reporter().warnings(&warnings);
    // A key that does not open must stop the push, not leave it unsigned.
    let signer = match &options.signing {
        Some(signing) => Some((signing, signing.signer(session).await?)),
        None => None,
    };
    let (sink, outcome) = transfer::send(session, image, to, options.force, "Pushed").await?;
    let signed = match signer {
        Some((signing, signer)) => signing.sign(session, &signer, &sink, outcome.digest).await?,
        None => Vec::new(),
    };
    Ok(Pushed {
        reference: reference.repository().pinned(reference.tag(), outcome.digest),
        digest: outcome.digest,
        changed: !outcome.missing.is_empty(),
        bytes: outcome.bytes,
        signed,
    })
}

/// A package that is signed.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Signed {
    /// Its name, with the digest that was signed.
    pub reference: Reference,
    /// The formats in which a signature was added; none if this key had already signed.
    pub signed: Vec<Format>,
}

/// Signs the digest of a package in a registry or a layout.
pub async fn sign(session: &Session, location: &Location, signing: &Signing) -> Result<Signed> {
    if let Location::File(path) = location {
        return Err(sign::Error::Unnamed { place: path.display().to_string() }.into());
    }
    // What is signed is what is at the location itself, never a mirror's or the cache's idea of it.
    let client = session.direct_client();
    let image = client.with_only_mirrors([]).without_cache().open(location)?;
    let (sink, _) = client.sink(location, &image)?;
    // Opening a key takes as long as several round trips, so the lookup runs on another thread meanwhile.
    let at_sink = sink.image(image.tag.clone(), image.identifier.clone());
    let (lookup, manifest) = async move { at_sink.manifest().await }.remote_handle();
    tokio::spawn(lookup);
    let signer = signing.signer(session).await?.reading_back();
    let digest = manifest.await?.digest();
    Ok(Signed { reference: image.reference(digest), signed: signing.sign(session, &signer, &sink, digest).await? })
}
