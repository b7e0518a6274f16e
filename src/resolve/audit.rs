//! Compares a lock with the packages that it names.

use std::collections::HashMap;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Error, Result, candidate};
use crate::Warning;
use crate::oci::{Client, Identifier, Repository};
use crate::package::Meta;
use crate::project::{Lock, Locked, Project, Staleness};

const PACKAGES_AT_ONCE: usize = 64;

/// What the packages of a sound lock say about themselves.
#[derive(Debug)]
pub struct Audit {
    /// Each package's metadata.
    pub metas: HashMap<Repository, Meta>,
    /// One for each locked tag that now points elsewhere.
    pub warnings: Vec<Warning>,
}

/// Fails if an entry differs from its digest's metadata, as after an edit or a bad merge.
pub async fn audit(client: &Client, project: &Project, lock: &Lock) -> Result<Audit> {
    let checking: Vec<_> = lock.packages().iter().map(|locked| check(client, project, locked).boxed()).collect();
    let metas = stream::iter(checking).buffered(PACKAGES_AT_ONCE).try_collect();
    let (metas, warnings) = tokio::try_join!(metas, moved_tags(client, lock.packages().iter()).map(Ok))?;
    Ok(Audit { metas, warnings })
}

async fn check(client: &Client, project: &Project, locked: &Locked) -> Result<(Repository, Meta)> {
    let (release, meta) = candidate::read(client, &locked.reference(), project.target.as_ref()).await?;
    let runtime_agrees = match (&locked.runtime, release.runtime(project.target.as_ref()).and_then(Result::ok)) {
        (Some(pinned), Some(wanted)) => candidate::is_pin_of(pinned, &wanted),
        (pinned, wanted) => pinned.is_none() && wanted.is_none(),
    };
    let actual = &release.entry;
    let comparisons = [
        ("kind", actual.kind == locked.kind),
        ("dependencies", actual.depends_on == locked.depends_on),
        ("Crossplane constraint", actual.crossplane == locked.crossplane),
        ("family", actual.family == locked.family),
        ("runtime image", runtime_agrees),
    ];
    match comparisons.into_iter().find(|(_, agrees)| !agrees) {
        Some((what, _)) => {
            Err(Error::Project(project.stale(Staleness::Edited { package: locked.package.clone(), what })))
        }
        None => Ok((locked.package.clone(), meta)),
    }
}

/// Looks at each tag. The lock holds digests, so a tag that cannot be read stops nothing.
pub(super) async fn moved_tags<'a>(client: &'a Client, packages: impl Iterator<Item = &'a Locked>) -> Vec<Warning> {
    let look = |locked: &'a Locked| async move {
        let tag = locked.tag()?;
        let now = match async { client.repo(&locked.package)?.digest_of(&Identifier::Tag(tag.clone())).await }.await {
            Ok(now) => now.filter(|now| *now != locked.digest)?,
            Err(_) if client.is_offline() => return None,
            Err(error) => {
                return Some(Warning::new(format!(
                    "cannot tell whether `{}:{tag}` has moved: {error}",
                    locked.package
                )));
            }
        };
        let message = format!(
            "the tag `{}:{tag}` has moved: it now points at {}, and the lock keeps {}",
            locked.package,
            now.short(),
            locked.digest.short()
        );
        Some(
            Warning::new(message)
                .with_hint(format!("if you trust the new content, `xpkg lock --upgrade {}` takes it", locked.package)),
        )
    };
    let looking: Vec<_> = packages.map(|locked| look(locked).boxed()).collect();
    stream::iter(looking).buffered(PACKAGES_AT_ONCE).filter_map(std::future::ready).collect().await
}
