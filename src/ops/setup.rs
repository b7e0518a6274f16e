//! The operations that touch no package: `init`, `keygen`, `login`, `logout` and `cache`.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Error, Result, Session};
use crate::oci::{Freed, Host, Login};
use crate::package::init::{self, Started};
use crate::sign;

/// Fills an empty directory from a template: a built-in name or a git URL, at `git_ref` if one is given.
///
/// The template's script, if it has one, is not run.
pub fn init(session: &Session, name: &str, template: &str, git_ref: Option<&str>, directory: &Path) -> Result<Started> {
    Ok(init::start(name, template, git_ref, directory, session.direct_client().is_offline())?)
}

/// Writes a new key pair as `PREFIX.key` and `PREFIX.pub`, and gives those paths. Never overwrites a key.
pub fn keygen(prefix: &Path, password: impl FnOnce() -> io::Result<String>) -> Result<[PathBuf; 2]> {
    Ok(sign::generate_key_files(prefix, password)?)
}

/// Stores a login where Docker keeps them, once the registry has accepted it. Gives the name of that store.
pub async fn login(session: &Session, host: &Host, login: Login) -> Result<String> {
    session.direct_client().check_login(host, login.clone()).await?;
    Ok(login.save(host)?)
}

/// Removes the stored login for a registry, and says whether there was one.
pub fn logout(host: &Host) -> Result<bool> {
    Ok(Login::forget(host)?)
}

/// Removes the cache's entries that have not been used for this long. Zero removes them all.
pub fn prune_cache(session: &Session, unused_for: Duration) -> Result<Freed> {
    Ok(session.direct_client().cache().ok_or(Error::NoCache)?.prune(unused_for)?)
}
