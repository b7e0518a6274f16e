//! `import`. It writes a new project, so there is no policy or mirror yet to obey.

use std::path::PathBuf;

use super::{Error, LockOutcome, Result, Session};
use crate::cluster::import::Installation;
use crate::cluster::{Access, Cluster};
use crate::diagnostic::counted;
use crate::files;
use crate::project::{LOCK_FILE, PLATFORM_FILES};

/// Where [`import`] finds the packages.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ImportSource {
    /// In a cluster.
    Cluster(Access),
    /// In package manifests and ImageConfigs, values for Crossplane's Helm chart, or a k3d config.
    Files(Vec<PathBuf>),
}

/// Options for [`import`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The project's name. By default the one on the packages, and then `default`.
    pub name: Option<String>,
    /// Replace an `xpkg.yaml` or a lock that exists.
    pub force: bool,
}

/// Writes the session's project and its lock from what is installed. Every package keeps its version and name.
pub async fn import(session: &Session, source: &ImportSource, options: &ImportOptions) -> Result<LockOutcome> {
    let named = session.project_path();
    let is_directory = named.is_dir() || !named.exists() && named.extension().is_none();
    let root_file = if is_directory { files::join(named, PLATFORM_FILES[0]) } else { named.into() };
    let lock_file = files::join(files::parent(&root_file), LOCK_FILE);
    if !options.force
        && let Some(existing) = [&root_file, &lock_file].into_iter().find(|file| file.exists())
    {
        return Err(Error::WouldOverwrite(existing.clone()));
    }
    let installation = match source {
        ImportSource::Cluster(access) => {
            Installation::in_cluster(&Cluster::connect(access).await?, session.target()).await?
        }
        ImportSource::Files(paths) => Installation::in_files(paths, session.target())?,
    };
    let imported = installation.solve(session.direct_client(), &root_file, options.name.as_deref()).await?;
    imported.write()?;
    session.reporter().warnings(&imported.warnings);
    let packages = counted(imported.lock.packages().len(), "package");
    session.reporter().status("Imported", &format!("{packages} into `{}`", root_file.display()));
    Ok(LockOutcome { path: lock_file, lock: imported.lock, is_changed: true })
}
