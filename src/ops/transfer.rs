//! The operations that take one package somewhere: `pull`, `copy` and `extract`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::trust::{self, Role};
use super::{Error, Result, Session};
use crate::diagnostic::{byte_size, counted};
use crate::files::{self, AtPath};
use crate::oci::copy::{self, Job, Outcome};
use crate::oci::{self, Image, Location, Reference, Sink};
use crate::package::{self, Package};
use crate::{Reporter, Task};

/// Options for [`pull`] and [`copy()`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CopyOptions {
    /// Overwrite a release tag that holds other content.
    pub force: bool,
}

/// Fetches a package with all its platforms and signatures; by default to `NAME-TAG.xpkg`.
pub async fn pull(session: &Session, from: &Location, to: Option<&Location>, options: &CopyOptions) -> Result<Outcome> {
    let image = open_trusted(session, from).await?;
    let to = to.cloned().unwrap_or_else(|| default_file(&image));
    Ok(send(session, image, &to, options.force, "Pulled").await?.1)
}

fn default_file(image: &Image) -> Location {
    let version = match (&image.tag, image.identifier.digest()) {
        (Some(tag), _) => tag.to_string(),
        (None, digest) => digest.map(|digest| digest.hex()[..12].into()).unwrap_or_default(),
    };
    Location::File(format!("{}-{version}.xpkg", image.repo.upstream_name().base_name()).into())
}

/// Copies a package with all its platforms and signatures.
pub async fn copy(session: &Session, from: &Location, to: &Location, options: &CopyOptions) -> Result<Outcome> {
    let image = open_trusted(session, from).await?;
    Ok(send(session, image, to, options.force, "Copied").await?.1)
}

/// Where [`extract`] finds its package.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum PackageSource {
    /// In a registry, a layout or a file.
    Location(Location),
    /// In Docker, under this name.
    Docker(String),
    /// In the only `.xpkg` file of the working directory.
    OnlyFile,
}

/// Writes a package's `package.yaml`, gzipped, as Crossplane's cache holds it.
pub async fn extract(session: &Session, source: &PackageSource, output: &Path) -> Result<()> {
    let _task = session.reporter().task("Extracting");
    let saved;
    let location = match source {
        PackageSource::Location(location) => location.clone(),
        PackageSource::OnlyFile => Location::File(only_package_file(session)?),
        PackageSource::Docker(name) => {
            saved = package::docker_save(name)?;
            Location::File(saved.path().into())
        }
    };
    let package = Package::open(&open_trusted(session, &location).await?).await?;
    Ok(files::write_derived(output, &package.gzipped_stream().await?)?)
}

/// The only package file in the working directory. A failed build leaves the one before it there, so
/// this reports which file it is and when it was written.
pub(super) fn only_package_file(session: &Session) -> Result<PathBuf> {
    let here = Path::new(".");
    let names = here.read_dir().at("read", here)?.flatten().map(|entry| PathBuf::from(entry.file_name()));
    let mut found: Vec<_> =
        names.filter(|name| name.extension().is_some_and(|extension| extension == "xpkg")).collect();
    found.sort();
    let path = match &found[..] {
        [] => return Err(Error::NoPackageFile),
        [only] => only.clone(),
        _ => return Err(Error::SeveralPackageFiles(found)),
    };
    let written = path.metadata().and_then(|metadata| metadata.modified()).at("read", &path)?;
    let age = match written.elapsed().unwrap_or_default().as_secs() as usize {
        seconds @ ..120 => counted(seconds, "second"),
        seconds @ ..7_200 => counted(seconds / 60, "minute"),
        seconds @ ..172_800 => counted(seconds / 3_600, "hour"),
        seconds => counted(seconds / 86_400, "day"),
    };
    session.reporter().status("Using", &format!("{}, written {age} ago", path.display()));
    Ok(path)
}

/// Opens a package through the mirrors, and enforces the policy, of a project that is at hand.
async fn open_trusted(session: &Session, location: &Location) -> Result<Image> {
    let surroundings = session.surroundings()?;
    let image = package::open(surroundings.reader(remote_name(location)), location).await?;
    let policy = surroundings.policy();
    if policy.is_empty() {
        return Ok(image);
    }
    let image = trust::pin(image).await?;
    trust::enforce(&policy, &[(image.clone(), Role::Package)], surroundings.target(), session.reporter()).await?;
    Ok(image)
}

/// The name that a mirror could redirect. A layout or a file is read where it is.
pub(super) fn remote_name(location: &Location) -> Option<&oci::Repository> {
    location.reference().filter(|_| matches!(location, Location::Registry(_))).map(Reference::repository)
}

/// Copies one image. A digest in `to` is a promise about it, which must hold.
pub(super) async fn send(
    session: &Session,
    mut image: Image,
    to: &Location,
    force: bool,
    verb: &'static str,
) -> Result<(Sink, Outcome)> {
    if let Some(promised) = to.reference().and_then(|reference| reference.identifier().digest()) {
        let actual = image.manifest().await?.digest();
        if actual != promised {
            return Err(oci::Error::WrongDigest { reference: to.to_string(), actual }.into());
        }
        image.identifier = actual.into();
    }
    let (sink, tag) = session.direct_client().sink(to, &image)?;
    let job = Job { from: image, to: sink.clone(), tag };
    let options = copy::Options { force, ..copy::Options::default() };
    Ok((sink, copy::copy(job, options, progress(session, verb)).await?))
}

/// Passes a copy's progress to the session's reporter. `verb` starts the line for each image that was sent.
pub(super) fn progress(session: &Session, verb: &'static str) -> Arc<dyn copy::Progress> {
    let reporter = session.direct_client().reporter().clone();
    Arc::new(Transfer { task: reporter.task("Comparing"), reporter, verb })
}

struct Transfer {
    reporter: Arc<dyn Reporter>,
    task: Box<dyn Task>,
    verb: &'static str,
}

impl copy::Progress for Transfer {
    fn planned(&self, bytes: u64) {
        self.task.set_total(bytes);
    }

    fn advanced(&self, bytes: u64) {
        self.task.advance(bytes);
    }

    fn finished(&self, outcome: &Outcome) {
        let place = &outcome.target_without_digest;
        if outcome.missing.is_empty() {
            return self.reporter.status("Unchanged", &place);
        }
        let attachments = match outcome.attachments {
            0 => String::new(),
            count => format!(", with {}", counted(count, "attachment")),
        };
        self.reporter.status(self.verb, &format!("{place} ({}{attachments})", byte_size(outcome.bytes)));
    }
}
